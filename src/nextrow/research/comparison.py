"""List runs, and compare them day by day."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nextrow.engine.errors import NextrowError
from nextrow.experiment.runs import HOLDOUT, OUT_OF_FOLD, Run, find_runs
from nextrow.io.files import PathLike
from nextrow.metrics.skill import mean_test
from nextrow.report.page import show

_GAINS = ("gain", "gain_low", "gain_high")


def compare_runs(
    folders: Sequence[PathLike | Run] | PathLike = "models",
    *,
    against: str | None = None,
    holdout: bool = False,
) -> pd.DataFrame:
    """A row for each run, paired day by day with another run of the same data and metric.

    `score` and `holdout_score` are of that metric. `gain` is how much better the run does on the
    days that both have, in what `gain_in` names. `gain_low` and `gain_high` are its 95% interval.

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
    groups: dict[tuple[str, str], list[str]] = {}
    for name in sorted(finished, key=lambda name: -_merit(finished[name])):
        record = finished[name].record
        groups.setdefault((record.data.fingerprint, record.out_of_fold.metric), []).append(name)
    rows = []
    for names in groups.values():
        base = against if against in names else names[0]
        for name in names:
            paired = _paired(finished[name], finished[base], holdout)
            rows.append({"run": name, **_figures(finished[name]), "against": base, **paired})
    rows += [{"run": name, "data": "unfinished"} for name in found if name not in finished]
    return pd.DataFrame(rows).set_index("run")


def comparison_text(table: pd.DataFrame, holdout: bool) -> str:
    def paired(name: Any, row: Any) -> str:
        if name == row.get("against") or row["data"] == "unfinished":
            return ""
        if pd.isna(row["gain"]):
            return "too few shared days"
        interval = f"({row['gain_low']:+.3g} to {row['gain_high']:+.3g})"
        return f"{row['gain']:+.3g} {interval} {row['gain_in']} vs {row['against']}"

    def line(name: Any, row: Any) -> dict[str, str]:
        return {
            "data": row["data"],
            "metric": show(row.get("metric")),
            "folds": show(row.get("score")),
            **({"AUC": show(row["auc"], ".4f")} if "auc" in table else {}),
            "hold-out": show(row.get("holdout_score")),
            "µs": show(row.get("microseconds"), ",.0f"),
            "gain (95% interval)": paired(name, row),
        }

    lines = pd.DataFrame([line(*entry) for entry in table.iterrows()], list(table.index))
    days = "hold-out" if holdout else "out-of-fold"
    return f"{lines.to_string()}\nGains are on {days} days, and above zero is better."


def _merit(run: Run) -> float:
    card = run.record.out_of_fold
    return -np.inf if card.score is None else card.score if card.higher_is_better else -card.score


def _figures(run: Run) -> dict[str, Any]:
    record, card = run.record, run.record.out_of_fold
    held_out = record.holdout and record.holdout.score
    return {
        "data": record.data.name + " (synthetic)" * record.data.synthetic,
        "metric": card.metric,
        **dict.fromkeys(("score", card.metric), card.score),
        **({} if card.auc is None else {"auc": card.auc}),
        **dict.fromkeys(("holdout_score", f"holdout_{card.metric}"), held_out),
        "microseconds": record.latency and record.latency.mean_us,
    }


def _paired(run: Run, base: Run, holdout: bool) -> dict[str, Any]:
    if run is base or (holdout and not (run.record.holdout and base.record.holdout)):
        return dict.fromkeys(_GAINS, np.nan)
    ours, theirs = (each.daily(HOLDOUT if holdout else OUT_OF_FOLD) for each in (run, base))
    gains = pd.Series(ours.merits, ours.days, float) - pd.Series(theirs.merits, theirs.days, float)
    shared = gains.dropna().to_numpy()
    test = mean_test(shared, run.record.out_of_fold.horizon) if len(shared) else None
    return dict(zip(_GAINS, test or [np.nan] * 3, strict=False)) | {"gain_in": ours.title}
