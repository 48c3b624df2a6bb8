"""Submissions: writing one, scoring one, and saying what the figures mean."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextrow.data.opportunities import refuse_repeats
from nextrow.data.prepare import load_data, require_returns
from nextrow.data.sources import open_table
from nextrow.data.store import DayStore
from nextrow.files import replacing
from nextrow.kaggle.timing import describe_latency
from nextrow.validation.scorecard import scorecard, verdict


@dataclass(frozen=True, repr=False)
class Outcome:
    """The actions of a replay or a submission, and their figures.

    Attributes
    ----------
    metrics : dict
        `all_days` is the scorecard of every row, or None if the data has no returns. A bundle's
        replay adds `out_of_sample`, for the days after `last_day_seen`. A replay adds `latency`.
    """

    ts_id: np.ndarray
    action: np.ndarray
    metrics: dict[str, Any]

    @property
    def utility(self) -> float | None:
        return self.metrics["all_days"] and self.metrics["all_days"]["utility"]

    def __repr__(self) -> str:
        card, seen = self.metrics["all_days"], self.metrics.get("last_day_seen")
        lines = [f"{len(self.action):,} rows, {int(self.action.sum()):,} trades."]
        if card is None:
            lines.append("The data has no returns, so there is no utility.")
        elif seen is not None and card["first_day"] <= seen:
            lines.append(f"In sample, as the bundle has seen days up to {seen}. {_figures(card)}")
            if fresh := self.metrics["out_of_sample"]:
                lines.append(f"Out of sample. {_figures(fresh)} {verdict(fresh)}")
        else:
            lines.append(
                f"{'' if seen is None else 'Out of sample. '}{_figures(card)} {verdict(card)}"
            )
        if "latency" in self.metrics:
            lines.append(f"Latency: {describe_latency(self.metrics['latency'])}")
        return "\n".join(lines)


def judge(store: DayStore, rows: np.ndarray, action: np.ndarray) -> dict[str, Any] | None:
    """The scorecard of these rows, if there are any and they have returns."""
    if not store.schema.returns or len(rows) == 0:
        return None
    return scorecard(store.date[rows], store.weight[rows], store.resp[rows], action)


def write_submission(path: Path, ts_id: np.ndarray, action: np.ndarray) -> None:
    with replacing(path) as draft:
        pl.DataFrame({"ts_id": ts_id, "action": action}).write_csv(draft)


def score(submission: Any, data: Any, **options: Any) -> Outcome:
    """Score a table of `ts_id, action`. It may cover some of the data's days, but each in full."""
    table = open_table(submission, ".")
    id_column, action_column = table.require(["ts_id", "action"])
    frame, lines, *_ = table.read({id_column: None, action_column: pl.Float64})
    ts_id, action = table.whole_numbers(frame[id_column], lines), frame[action_column].to_numpy()
    table.refuse(~np.isin(action, [0, 1]), lines, action_column, "an action must be 0 or 1")
    refuse_repeats(table, ts_id, lines, id_column)

    store = load_data(data, **options)
    require_returns(store, "a score")
    by_id = np.argsort(store.ts_id, kind="stable")
    rows = by_id[np.searchsorted(store.ts_id, ts_id, sorter=by_id).clip(max=len(store) - 1)]
    table.refuse(store.ts_id[rows] != ts_id, lines, id_column, f"{store.name} has no such id")
    unanswered = np.isin(store.date, np.unique(store.date[rows]))
    unanswered[rows] = False
    for row in np.flatnonzero(unanswered)[:1]:
        raise table.error(
            f"it has no action for ts_id {store.ts_id[row]}, though it covers day "
            f"{store.date[row]}; is the file cut short?"
        )
    action = action.astype(np.int8)
    return Outcome(ts_id, action, {"all_days": judge(store, rows, action)})


def _figures(card: dict[str, Any]) -> str:
    return (
        f"Days {card['first_day']}-{card['last_day']}: utility {card['utility']:,.2f}, profit "
        f"{card['profit']:,.2f} (taking every trade: {card['profit_of_all_trades']:,.2f})."
    )
