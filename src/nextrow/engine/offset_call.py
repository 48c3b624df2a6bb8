"""Taking a large constant off a feature, before float32 can blur what is left."""

from __future__ import annotations

from typing import Any

import numpy as np

from .calls import Block, Call


class OffsetCall(Call):
    """Gives some `columns` of the program's own input, each less its offset."""

    ARRAYS = {"columns": np.int32, "offsets": np.float64}  # noqa: RUF012

    def __init__(self, d_in: int, columns: np.ndarray, offsets: np.ndarray) -> None:
        self._columns, self._offsets = columns, offsets

    @staticmethod
    def width(d_in: int, values: dict[str, Any]) -> int:
        return len(values["columns"]) * (values["columns"].shape == values["offsets"].shape)

    def __call__(self, block: Block) -> np.ndarray:
        return block.rows.take(self._columns, axis=1) - self._offsets
