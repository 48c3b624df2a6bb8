"""Submissions as files, and as one prediction for each row of a panel."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import xxhash

from nextrow.engine.columns import column_key, some_of
from nextrow.io.sources import open_table
from nextrow.io.table import Decimal, Table
from nextrow.io.writing import write_table
from nextrow.studies.eras.panel import HIDDEN_ERA, PARTS, EraTable
from nextrow.studies.eras.reading import read_ids


class Submission(NamedTuple):
    table: Table
    ids: pl.Series
    values: np.ndarray

    def aligned(self, panel: EraTable) -> np.ndarray:
        """A prediction for each row of the panel, and NaN where it has none."""
        rows, predictions = panel.tournament, np.full(len(panel), np.nan)
        ids = panel.ids.gather(rows).str.strip_chars().to_frame()
        own = pl.DataFrame({"id": self.ids, "value": self.values})
        predictions[rows] = ids.join(own, "id", "left", maintain_order="left")["value"].to_numpy()
        if np.isnan(predictions).all():
            raise self.table.error(
                f"it answers none of the tournament's ids (it has {some_of(self.ids[:2].to_list())}"
                f", and the tournament has {some_of(ids['id'][:2].to_list())})"
            )
        return predictions

    def require_whole_eras(self, panel: EraTable, predictions: np.ndarray) -> None:
        """It may leave out whole eras, as a live submission does, but not some rows of one."""
        group, is_missing = panel.era * len(PARTS) + panel.part, np.isnan(predictions)
        lacking = np.flatnonzero(is_missing & np.isin(group, np.unique(group[~is_missing])))
        for row in lacking[:1].tolist():
            era = "" if panel.era[row] == HIDDEN_ERA else f" of era {panel.era[row]}"
            raise self.table.error(
                f"it lacks the id {panel.ids[row]!r} ({len(lacking):,} in all), though it has "
                f"other {PARTS[panel.part[row]]} rows{era}; is the file cut short?"
            )


def read_submission(source: Any, decimal: Decimal | None, *, is_judged: bool = False) -> Submission:
    """A table of `id` and one prediction. Only one that is judged must be whole, from 0 to 1."""
    table = open_table(source, decimal)
    (id_column,) = table.require(["id"])
    others = [
        column
        for column in table.columns
        if column_key(column) not in ("id", "era", "data_type") and not column.startswith("Unnamed")
    ]
    column = table.find("probability", "prediction") or (others[0] if len(others) == 1 else None)
    if column is None:
        raise table.error(
            f"no column 'probability' or 'prediction' (it has {some_of(table.columns)})"
        )
    frame, lines, *_ = table.read({id_column: None, column: pl.Float64})
    ids = read_ids(table, frame[id_column], lines).str.strip_chars()
    values = frame[column].to_numpy()
    table.refuse(
        ~ids.is_first_distinct().to_numpy(), lines, id_column, "an earlier row has this id"
    )
    table.refuse(np.isinf(values), lines, column, "the prediction is infinite")
    if is_judged:
        table.refuse(np.isnan(values), lines, column, "the prediction is missing")
        table.refuse((values < 0) | (values > 1), lines, column, "a prediction must be from 0 to 1")
    return Submission(table, ids, values)


def write_submission(path: Path, panel: EraTable, predictions: np.ndarray) -> None:
    rows = panel.tournament
    column = "probability" if panel.is_early_layout and panel.is_binary else "prediction"
    write_table(path, [pl.DataFrame({"id": panel.ids.gather(rows), column: predictions[rows]})])


def fingerprint(values: np.ndarray) -> str:
    """Tells a run's own submission from another, in whatever order or format it is saved."""
    return xxhash.xxh3_128_hexdigest(np.sort(values).tobytes())
