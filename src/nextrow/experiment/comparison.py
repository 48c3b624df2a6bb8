"""List runs, and compare them day by day."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from nextrow.engine.errors import NextrowError
from nextrow.experiment.runs import Run, find_runs
from nextrow.files import PathLike
from nextrow.report.page import show
from nextrow.validation.metrics import daily_profit
from nextrow.validation.skill import mean_test


def compare_runs(
    folders: Sequence[PathLike | Run] | PathLike = "models",
    *,
    against: str | None = None,
    holdout: bool = False,
) -> pd.DataFrame:
    """A row for each run, with its daily profit paired against another run's on the same data.

    `gain` is the mean difference a day on the days that both have, and `gain_low` and
    `gain_high` are its 95% interval.

    Parameters
    ----------
    folders : runs, their folders, or folders that hold them
    against : str, optional
        The name of the run to pair with. By default, the one with the most out-of-fold utility.
    holdout : bool
        Pair the hold-outs, and not the folds. A hold-out that decides a choice is spent.
    """
    found = find_runs(folders)
    finished = {name: run for name, run in found.items() if run}
    if against is not None and against not in finished:
        raise NextrowError(f"no finished run {against!r}; there are {', '.join(finished)}")
    by_data: dict[str, list[str]] = {}
    for name in sorted(
        finished, key=lambda name: -finished[name].metrics["out_of_fold"]["utility"]
    ):
        by_data.setdefault(finished[name].metrics["data"]["fingerprint"], []).append(name)
    rows = []
    for names in by_data.values():
        profits = {name: _profits(finished[name], holdout) for name in names}
        base = against if against in profits else names[0]
        for name in names:
            difference = (profits[name] - profits[base]).dropna()
            test = mean_test(difference.to_numpy()) if name != base and len(difference) else None
            paired = dict(zip(("gain", "gain_low", "gain_high"), test or [None] * 3, strict=False))
            rows.append(
                {"run": name, **_figures(finished[name].metrics), "against": base, **paired}
            )
    rows += [{"run": name, "data": "unfinished"} for name in found if name not in finished]
    return pd.DataFrame(rows).set_index("run")


def comparison_text(table: pd.DataFrame, holdout: bool) -> str:
    def paired(name: Any, row: Any) -> str:
        if name == row.get("against") or row["data"] == "unfinished":
            return ""
        if pd.isna(row["gain"]):
            return "too few shared days"
        interval = f"({row['gain_low']:+.3g} to {row['gain_high']:+.3g})"
        return f"{row['gain']:+.3g} {interval} vs {row['against']}"

    lines = [
        {
            "data": row["data"],
            "folds": show(row.get("utility"), ",.2f"),
            "AUC": show(row.get("auc"), ".4f"),
            "hold-out": show(row.get("holdout_utility"), ",.2f"),
            "µs": show(row.get("microseconds"), ",.0f"),
            "profit a day (95% interval)": paired(name, row),
        }
        for name, row in table.iterrows()
    ]
    days = "hold-out" if holdout else "out-of-fold"
    legend = f"Folds and hold-out are utilities. Profits are paired on {days} days."
    return f"{pd.DataFrame(lines, list(table.index)).to_string()}\n{legend}"


def _figures(metrics: dict[str, Any]) -> dict[str, Any]:
    data = metrics["data"]
    return {
        "data": data["name"] + " (synthetic)" * data["synthetic"],
        "utility": metrics["out_of_fold"]["utility"],
        "auc": metrics["out_of_fold"]["auc"],
        "holdout_utility": (metrics["holdout"] or {}).get("utility"),
        "microseconds": (metrics["latency"] or {}).get("mean_us"),
    }


def _profits(run: Run, holdout: bool) -> pd.Series:
    if holdout and not run.metrics["holdout"]:
        return pd.Series(dtype=float)
    rows = run.holdout if holdout else run.out_of_fold
    profit = daily_profit(rows["date"], rows["weight"], rows["resp"], rows["action"])
    return pd.Series(profit, rows["date"].unique())
