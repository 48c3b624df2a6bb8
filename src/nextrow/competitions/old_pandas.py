"""Frames that behave as they did in the pandas of Kaggle's 2020 image.

Kernels of that time write into `frame.values` and `pred_df.action[...]`, which pandas 3 refuses
or silently drops. So the frame that is handed out, and its rows and columns, are plain views of one
array. Whatever is derived from them gives a copy that can be written to.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd


class _OldHabits:
    _is_view = False

    @property
    def values(self) -> np.ndarray:
        return self.to_numpy()

    def to_numpy(self, *args: Any, **kwargs: Any) -> np.ndarray:
        array = super().to_numpy(*args, **kwargs)  # type: ignore[misc]
        if not self._is_view:
            return array.copy()
        array.flags.writeable = True
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.to_numpy(dtype, copy=bool(copy))

    def fillna(self, value: Any = None, *, method: str | None = None, **options: Any) -> Any:
        if method is None:
            return super().fillna(value, **options)  # type: ignore[misc]
        return getattr(self, {"pad": "ffill", "backfill": "bfill"}.get(method, method))(**options)


class _Series(_OldHabits, pd.Series):
    @property
    def _constructor(self) -> type:
        return _Series

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())


class _ViewSeries(_Series):
    _is_view = True


class _Frame(_OldHabits, pd.DataFrame):
    _constructor_sliced = _Series

    @property
    def _constructor(self) -> type:
        return _Frame


class RowFrame(_Frame):
    _is_view = True

    def each_row(self) -> Iterator["RowFrame"]:
        """Views of one row each. `iloc` and the constructor both take several times as long."""
        columns = self.columns
        for i in range(len(self)):
            blocks = self._mgr.get_slice(slice(i, i + 1), axis=1)
            blocks.axes[0] = columns  # a stream knows the same object again without reading it
            yield RowFrame._from_mgr(blocks, blocks.axes)

    def _ixs(self, i: int, axis: int = 0) -> pd.Series:
        """pandas takes every single row and column through this."""
        part = super()._ixs(i, axis)
        if not isinstance(part.dtype, np.dtype):
            return part
        array = pd.Series.to_numpy(part)
        array.flags.writeable = True
        # A series over the bare array is unknown to copy-on-write, so writes reach the frame.
        return _ViewSeries(array, index=part.index, name=part.name, copy=False)
