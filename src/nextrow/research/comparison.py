"""List runs, and compare them day by day."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nextrow.engine.errors import NextrowError
from nextrow.experiment.runs import Run, find_runs
from nextrow.io.files import PathLike
from nextrow.metrics.r2 import daily_explained, share_test
from nextrow.metrics.skill import MeanTest
from nextrow.metrics.utility import daily_profit
from nextrow.report.page import show


def compare_runs(
    folders: Sequence[PathLike | Run] | PathLike = "models",
    *,
    against: str | None = None,
    holdout: bool = False,
) -> pd.DataFrame:
    """A row for each run, paired day by day with another run on the same data.

    `gain` is the mean difference in profit a day, or for batches the difference in R², on the
    days that both have. `gain_low` and `gain_high` are its 95% interval.

    Parameters
    ----------
    folders : runs, their folders, or folders that hold them
    against : str, optional
        The name of the run to pair with. By default, the best one out of fold.
    holdout : bool
        Pair the hold-outs, and not the folds. A hold-out that decides a choice is spent.
    """
    found = find_runs(folders)
    finished = {name: run for name, run in found.items() if run}
    if against is not None and against not in finished:
        raise NextrowError(f"no finished run {against!r}; there are {', '.join(finished)}")
    by_data: dict[str, list[str]] = {}
    figures = {name: _figures(run) for name, run in finished.items()}
    for name in sorted(finished, key=lambda name: -(_scores(figures[name])[0] or 0)):
        by_data.setdefault(finished[name].metrics["data"]["fingerprint"], []).append(name)
    rows = []
    for names in by_data.values():
        days = {name: _days(finished[name], holdout) for name in names}
        base = against if against in days else names[0]
        for name in names:
            test = None if name == base else _paired_test(days[name], days[base])
            paired = dict(zip(("gain", "gain_low", "gain_high"), test or [None] * 3, strict=False))
            rows.append({"run": name, **figures[name], "against": base, **paired})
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

    def line(name: Any, row: Any) -> dict[str, str]:
        form = ".4f" if pd.notna(row.get("r2")) else ",.2f"
        folds, held_out = (show(score, form) for score in _scores(row.dropna()))
        return {
            "data": row["data"],
            "folds": folds,
            "AUC": show(row.get("auc"), ".4f"),
            "hold-out": held_out,
            "µs": show(row.get("microseconds"), ",.0f"),
            "gain (95% interval)": paired(name, row),
        }

    lines = pd.DataFrame([line(*entry) for entry in table.iterrows()], list(table.index))
    days = "hold-out" if holdout else "out-of-fold"
    legend = f"Folds and hold-out are utilities. The gain is in profit a day, on {days} days."
    if "r2" in table:
        legend += " For batches, all three are R²."
    return f"{lines.to_string()}\n{legend}"


def _figures(run: Run) -> dict[str, Any]:
    metrics, score = run.metrics, "r2" if run.is_batched else "utility"
    return {
        "data": metrics["data"]["name"] + " (synthetic)" * metrics["data"]["synthetic"],
        score: metrics["out_of_fold"][score],
        "auc": metrics["out_of_fold"]["auc"],
        f"holdout_{score}": (metrics["holdout"] or {}).get(score),
        "microseconds": (metrics["latency"] or {}).get("mean_us"),
    }


def _scores(figures: Any) -> tuple[float | None, float | None]:
    """What a run is judged by, out of fold and on the hold-out."""
    score = "r2" if "r2" in figures else "utility"
    return figures.get(score), figures.get(f"holdout_{score}")


def _days(run: Run, holdout: bool) -> pd.DataFrame:
    """A run's score is the sum of `part` over that of `whole`, which for a profit counts days."""
    if holdout and not run.metrics["holdout"]:
        return pd.DataFrame(columns=["part", "whole"], dtype=float)
    rows = run.holdout if holdout else run.out_of_fold
    known = rows["date"], rows["weight"], rows["resp"]
    if run.is_batched:
        part, whole = (daily_explained(*known, rows[name]) for name in ("score", "resp"))
    else:
        part, whole = daily_profit(*known, rows["action"]), np.ones(rows["date"].nunique())
    return pd.DataFrame({"part": part, "whole": whole}, rows["date"].unique())


def _paired_test(days: pd.DataFrame, base: pd.DataFrame) -> MeanTest | None:
    shared = days.assign(part=days["part"] - base["part"]).dropna()
    return share_test(*shared.to_numpy().T) if shared["whole"].any() else None
