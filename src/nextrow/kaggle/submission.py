"""Submissions: writing one, scoring one, and saying what the figures mean."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextrow.datasets.market_tables import refuse_repeats
from nextrow.datasets.prepare import load_data, require_returns
from nextrow.datasets.store import DayStore
from nextrow.engine.columns import ROW_ID
from nextrow.io.files import PathLike, check_replaceable, replacing
from nextrow.io.sources import open_table
from nextrow.io.table import PARQUET_SUFFIXES
from nextrow.kaggle.timing import describe_latency
from nextrow.metrics.r2 import describe_r2, r2_card
from nextrow.metrics.scorecard import scorecard, verdict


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
        counts = f"{len(self.action):,} rows, {int(self.action.sum()):,} trades."
        return "\n".join([counts, *_described(self.metrics, "utility")])


@dataclass(frozen=True, repr=False)
class Forecast:
    """The predictions of a replay of batches or of a submission, and their figures.

    Attributes
    ----------
    metrics : dict
        As in `Outcome`. Each card has `r2` and `r2_interval`; with updates, also `frozen_r2`
        and `gain`.
    frozen : array or None
        In a bundle's replay, its predictions without updates.
    seconds : array or None
        In a replay, the time of each scored step.
    """

    row_id: np.ndarray
    prediction: np.ndarray
    metrics: dict[str, Any]
    frozen: np.ndarray | None = None
    seconds: np.ndarray | None = None

    @property
    def r2(self) -> float | None:
        return self.metrics["all_days"] and self.metrics["all_days"]["r2"]

    def __repr__(self) -> str:
        counts = f"{len(self.prediction):,} rows."
        if self.metrics.get("updates", True) is None:
            counts += " The bundle is frozen: its run did not choose daily updates."
        return "\n".join([counts, *_described(self.metrics, "R²")])


def judge(store: DayStore, rows: np.ndarray, action: np.ndarray) -> dict[str, Any] | None:
    """The scorecard of these rows, if there are any and they have returns."""
    if not store.schema.returns or len(rows) == 0:
        return None
    return scorecard(store.date[rows], store.weight[rows], store.resp[rows], action)


def judge_forecast(
    store: DayStore, rows: np.ndarray, prediction: np.ndarray, frozen: np.ndarray | None = None
) -> dict[str, Any] | None:
    """The same, for predictions."""
    if not store.schema.returns or len(rows) == 0:
        return None
    columns = store.date[rows], store.weight[rows], store.resp[rows]
    return r2_card(*columns, prediction, frozen=frozen)


def checked_output(out: PathLike | None) -> Path | None:
    """Raise now if a submission could not be written there. A script may change the folder."""
    if out is None:
        return None
    check_replaceable(Path(out).absolute())
    return Path(out).absolute()


def write_submission(path: Path, columns: dict[str, np.ndarray]) -> None:
    """As parquet if its name says so, and else as CSV."""
    frame = pl.DataFrame(columns)
    with replacing(path) as draft:
        (frame.write_parquet if path.suffix.lower() in PARQUET_SUFFIXES else frame.write_csv)(draft)


def score(submission: Any, data: Any, **options: Any) -> Any:
    """Score a table of `ts_id, action`, or for batches of `row_id` and the predicted label.

    It may cover some of the data's days, but each in full.

    Returns
    -------
    Outcome, or for batches Forecast
    """
    table, store = open_table(submission, "."), load_data(data, **options)
    require_returns(store, "a score")
    is_batched = store.schema.is_batched
    names = [ROW_ID, store.schema.returns[0]] if is_batched else ["ts_id", "action"]
    id_column, column = table.require(names)
    frame, lines, *_ = table.read({id_column: None, column: pl.Float64})
    ids, values = table.whole_numbers(frame[id_column], lines), frame[column].to_numpy()
    if is_batched:
        table.refuse(~np.isfinite(values), lines, column, "the prediction is missing or infinite")
    else:
        table.refuse(~np.isin(values, [0, 1]), lines, column, "an action must be 0 or 1")
    refuse_repeats(table, ids, lines, id_column)

    by_id = np.argsort(store.ts_id, kind="stable")
    rows = by_id[np.searchsorted(store.ts_id, ids, sorter=by_id).clip(max=len(store) - 1)]
    table.refuse(store.ts_id[rows] != ids, lines, id_column, f"{store.name} has no such id")
    unanswered = np.isin(store.date, np.unique(store.date[rows]))
    unanswered[rows] = False
    for row in np.flatnonzero(unanswered)[:1]:
        raise table.error(
            f"it has no {names[1]} for {names[0]} {store.ts_id[row]}, though it covers day "
            f"{store.date[row]}; is the file cut short?"
        )
    if is_batched:
        return Forecast(ids, values, {"all_days": judge_forecast(store, rows, values)})
    action = values.astype(np.int8)
    return Outcome(ids, action, {"all_days": judge(store, rows, action)})


def _described(metrics: dict[str, Any], figure: str) -> Iterator[str]:
    card, seen = metrics["all_days"], metrics.get("last_day_seen")
    if card is None:
        yield f"The data has no returns, so there is no {figure}."
    elif seen is not None and card["first_day"] <= seen:
        yield f"In sample, as the bundle has seen days up to {seen}. {_figures(card)}"
        if fresh := metrics["out_of_sample"]:
            yield f"Out of sample. {_figures(fresh)} {verdict(fresh)}"
    else:
        yield f"{'' if seen is None else 'Out of sample. '}{_figures(card)} {verdict(card)}"
    if "latency" in metrics:
        yield f"Latency: {describe_latency(metrics['latency'])}"


def _figures(card: dict[str, Any]) -> str:
    days = f"Days {card['first_day']}-{card['last_day']}"
    if "r2" in card:
        return f"{days}: {describe_r2(card)}."
    return (
        f"{days}: utility {card['utility']:,.2f}, profit {card['profit']:,.2f} (taking every "
        f"trade: {card['profit_of_all_trades']:,.2f})."
    )
