"""Frames that behave as they did in the pandas of Kaggle's 2020 image.

Kernels of that time write into `frame.values`, and into `pred_df.action[...]`. pandas 3 refuses
the first, and silently drops the second.
"""

from typing import Any

import numpy as np
import pandas as pd


class _Writable:
    @property
    def values(self) -> np.ndarray:
        return self.to_numpy()

    def to_numpy(self, *args: Any, **kwargs: Any) -> np.ndarray:
        array = super().to_numpy(*args, **kwargs)  # type: ignore[misc]
        array.flags.writeable = True
        return array


class RowSeries(_Writable, pd.Series):
    @property
    def _constructor(self) -> type:
        return RowSeries


class RowFrame(_Writable, pd.DataFrame):
    _constructor_sliced = RowSeries

    @property
    def _constructor(self) -> type:
        return RowFrame


class ActionFrame(RowFrame):
    def __getitem__(self, key: Any) -> Any:
        column = super().__getitem__(key)
        if not isinstance(column, pd.Series):
            return column
        # A series over the bare array is unknown to copy-on-write, so writes reach the frame.
        return RowSeries(column.to_numpy(), index=self.index, name=key, copy=False)
