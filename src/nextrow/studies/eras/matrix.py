"""Gather blocks of features into one array, as int8 if they are today's codes from 0 to 4."""

import numpy as np

from nextrow.io.table import Table
from nextrow.studies.eras.panel import chunks

MIDDLE_CODE, _TOP_CODE, _MISSING_CODE = 2, 4, -1
_GROWTH = 1.25


class Matrix:
    """It grows in place. Joining a list of blocks would leave as much again on the heap."""

    def __init__(self, width: int) -> None:
        self._values: np.ndarray = np.empty((0, width), np.int8)
        self._n_rows = self._n_missing = 0
        self._is_coded: dict[Table, bool] = {}

    def append(self, block: np.ndarray, table: Table) -> None:
        is_missing = np.isnan(block)
        self._n_missing += int(np.count_nonzero(is_missing))
        codes = _as_codes(block, is_missing) if self._is_coded.get(table, True) else None
        self._is_coded[table] = codes is not None
        if self._values.dtype == np.int8:
            if codes is None:
                held = self._values[: self._n_rows]
                self._values = np.where(held == _MISSING_CODE, np.float32("nan"), held)
            else:
                block = codes
        start, self._n_rows = self._n_rows, self._n_rows + len(block)
        if self._n_rows > len(self._values):
            self._resize(int(_GROWTH * self._n_rows))
        self._values[start : self._n_rows] = block

    def finish(self, notes: list[str]) -> np.ndarray:
        example = {is_coded: table for table, is_coded in self._is_coded.items()}
        if len(example) > 1:
            raise example[False].error(
                f"its features are not whole numbers from 0 to {_TOP_CODE}, as those of "
                f"{example[True].name} are; use files of one kind"
            )
        self._resize(self._n_rows)
        if self._n_missing:
            fill = "the training mean"
            if self._values.dtype == np.int8:
                fill = f"the middle value, {MIDDLE_CODE}"
                for rows in map(self._values.__getitem__, chunks(*self._values.shape)):
                    rows[rows == _MISSING_CODE] = MIDDLE_CODE
            notes.append(f"{self._n_missing:,} missing feature values count as {fill}.")
        return self._values

    def _resize(self, n_rows: int) -> None:
        self._values.resize((n_rows, self._values.shape[1]), refcheck=False)


def _as_codes(block: np.ndarray, is_missing: np.ndarray) -> np.ndarray | None:
    with np.errstate(invalid="ignore"):
        codes = block.astype(np.int8)
    if not ((codes == block) & (codes.view(np.uint8) <= _TOP_CODE) | is_missing).all():
        return None
    codes[is_missing] = _MISSING_CODE
    return codes
