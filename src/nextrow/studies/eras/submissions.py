"""Files of predictions or neutralisers, and the rows of a tournament that they speak of."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import xxhash

from nextrow.engine.columns import column_key, some_of
from nextrow.io.table import Table, is_saved_index
from nextrow.io.writing import write_table
from nextrow.studies.eras import keys
from nextrow.studies.eras.calendar import HIDDEN_ERA
from nextrow.studies.eras.panel import PARTS, EraTable


class KeyedRows(NamedTuple):
    """`keys` has each row's `id`, and its `era` if the file has tickers and dates."""

    table: Table
    keys: pl.DataFrame

    @classmethod
    def read(cls, table: Table) -> "KeyedRows":
        id_column = table.find(keys.TICKER) or table.require(["id"])[0]
        date_column = table.find(keys.DATE) if keys.is_dated(table) else None
        frame, lines, *_ = table.read(dict.fromkeys(filter(None, (id_column, date_column))))
        found = keys.read_ids(table, frame[id_column], lines).str.strip_chars().to_frame()
        if date_column:
            found = found.with_columns(era=keys.read_eras(table, frame[date_column], lines))
        is_repeat = ~found.to_struct().is_first_distinct().to_numpy()
        table.refuse(is_repeat, lines, id_column, "an earlier row has this id")
        return cls(table, found)

    def places(self, panel: EraTable) -> np.ndarray:
        """Each row's place in the panel, or -1. Tickers with no date are the latest live rows'."""
        on = self.keys.columns if panel.is_dated else ["id"]
        rows = panel.latest_live if panel.is_dated and "era" not in on else panel.tournament
        ids = panel.ids.gather(rows).str.strip_chars()
        theirs = pl.DataFrame({"id": ids, "era": panel.era[rows], "place": rows})
        places = self.keys.join(theirs, on, "left", maintain_order="left")["place"]
        if places.is_null().all():
            raise self.table.error(
                f"it answers none of the tournament's ids (it has "
                f"{some_of(self.keys['id'][:2].to_list())}, and the tournament has "
                f"{some_of(ids[:2].to_list()) or 'no live rows'})"
            )
        return places.fill_null(-1).to_numpy()


class KeyedPredictions(NamedTuple):
    rows: KeyedRows
    values: np.ndarray

    @property
    def table(self) -> Table:
        return self.rows.table

    def aligned(self, panel: EraTable) -> np.ndarray:
        """A prediction for each row of the panel, and NaN where it has none."""
        places, predictions = self.rows.places(panel), np.full(len(panel), np.nan)
        predictions[places[places >= 0]] = self.values[places >= 0]
        return predictions

    def require_whole_eras(self, panel: EraTable, predictions: np.ndarray) -> None:
        """It may leave out whole eras, as a live submission does, but not some rows of one."""
        group, is_missing = panel.era * len(PARTS) + panel.part, np.isnan(predictions)
        lacking = np.flatnonzero(is_missing & np.isin(group, np.unique(group[~is_missing])))
        for row in lacking[:1].tolist():
            era = f" of era {panel.calendar.name(panel.era[row])}" * bool(
                panel.era[row] != HIDDEN_ERA
            )
            raise self.table.error(
                f"it lacks the id {panel.ids[row]!r} ({len(lacking):,} in all), though it has "
                f"other {PARTS[panel.part[row]]} rows{era}; is the file cut short?"
            )


class Neutralizers(NamedTuple):
    """`values` has a row for each of `rows`, which are places in the panel, in order."""

    rows: np.ndarray
    values: np.ndarray

    @classmethod
    def read(cls, table: Table, panel: EraTable, rows: np.ndarray) -> "Neutralizers":
        """Only these rows are kept. One that the file lacks is NaN."""
        if not (columns := [c for c in table.columns if column_key(c).startswith("neutralizer")]):
            raise table.error(f"no column is called neutralizer* (it has {some_of(table.columns)})")
        places, first = KeyedRows.read(table).places(panel), 0
        is_kept, values = np.isin(places, rows), np.full((len(rows), len(columns)), np.nan, "f4")
        for batch in table.batches({}, columns):
            assert batch.matrix is not None
            part, first = slice(first, first + len(batch.lines)), first + len(batch.lines)
            values[rows.searchsorted(places[part][is_kept[part]])] = batch.matrix[is_kept[part]]
        return cls(rows, values)

    def of(self, rows: np.ndarray) -> np.ndarray:
        return self.values[self.rows.searchsorted(rows)]


def prediction_columns(table: Table) -> list[str]:
    if named := table.find("probability", "prediction"):
        return [named]
    return [c for c in table.columns if column_key(c) not in keys.KEYS and not is_saved_index(c)]


def read_submission(
    table: Table, column: str | None = None, *, is_judged: bool = False
) -> KeyedPredictions:
    """Keys and one prediction. Only one that is judged must be whole, and from 0 to 1."""
    rows, columns = (
        KeyedRows.read(table),
        table.require([column]) if column else prediction_columns(table),
    )
    if len(columns) != 1:
        raise table.error(
            f"no column 'probability' or 'prediction' (it has {some_of(table.columns)})"
        )
    frame, lines, *_ = table.read({(column := columns[0]): pl.Float64})
    values = frame[column].to_numpy()
    table.refuse(np.isinf(values), lines, column, "the prediction is infinite")
    if is_judged:
        table.refuse(np.isnan(values), lines, column, "the prediction is missing")
        table.refuse((values < 0) | (values > 1), lines, column, "a prediction must be from 0 to 1")
    return KeyedPredictions(rows, values)


def submission_frame(panel: EraTable, predictions: np.ndarray) -> pl.DataFrame:
    """All of the tournament's rows. Where tickers repeat, Numerai takes only the live ones."""
    if panel.is_dated:
        return _ranked(panel, panel.latest_live, predictions).drop(keys.DATE)
    rows = panel.tournament
    column = (
        "probability" if panel.calendar.layout == "months" and panel.is_binary else "prediction"
    )
    return pl.DataFrame({"id": panel.ids.gather(rows), column: predictions[rows]})


def diagnostics_frame(panel: EraTable, predictions: np.ndarray) -> pl.DataFrame:
    return _ranked(panel, np.setdiff1d(panel.tournament, panel.latest_live), predictions)


def _ranked(panel: EraTable, rows: np.ndarray, predictions: np.ndarray) -> pl.DataFrame:
    dates = pl.Series(panel.era[rows], dtype=pl.Int32).cast(pl.Date)
    frame = pl.DataFrame(
        {keys.TICKER: panel.ids.gather(rows), keys.DATE: dates, "prediction": predictions[rows]}
    )
    return frame.with_columns(((pl.col("prediction").rank() - 0.5) / pl.len()).over(keys.DATE))


def write_frame(frame: pl.DataFrame, path: Path) -> None:
    write_table(path, [frame])


def fingerprint(values: np.ndarray) -> str:
    """Tells a run's own submission from another, in whatever order or format it is saved."""
    return xxhash.xxh3_128_hexdigest(np.sort(values).tobytes())
