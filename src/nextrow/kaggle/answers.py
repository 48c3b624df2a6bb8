"""Checking what a kernel answers for one step. It is stricter than Kaggle, on purpose."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from nextrow.engine.columns import some_of
from nextrow.engine.decision import Decision
from nextrow.engine.errors import NextrowError


class ApiError(NextrowError):
    """The API was used in a way that would fail, or spoil the submission, on Kaggle."""


def allowed(decision: Decision, values: np.ndarray, n_in_step: Any) -> tuple[np.ndarray, str]:
    """Which of these numbers are answers of this kind, and the rule in words."""
    if decision.kind == "trade":
        return (values == 0) | (values == 1), "0 or 1"
    if decision.kind == "position":
        low, high = decision.low, decision.high
        return (values >= low) & (values <= high), f"from {low:g} to {high:g}"
    if decision.kind == "rank":
        is_place = (values >= 0) & (values < n_in_step) & (values == np.floor(values))
        return is_place, "a whole number from 0 to one less than the step's rows"
    return np.isfinite(values), "a number, and not missing or infinite"


def check_step(decision: Decision, values: np.ndarray, name: str, must_vary: bool) -> np.ndarray:
    """A step's answers, as numbers."""
    if values.dtype.kind not in "fiub":
        for value in values:
            if not isinstance(value, Real | np.bool_):
                raise ApiError(f"{name} holds {value!r}, and must hold numbers")
    if decision.kind == "trade" and set(values.tolist()) <= {0, 1}:  # the quick way, for one row
        return values
    values = np.asarray(values, np.float64)
    is_allowed, rule = allowed(decision, values, len(values))
    if not is_allowed.all():
        raise ApiError(f"the {name} is {values[is_allowed.argmin()]:g}, and must be {rule}")
    if decision.kind == "rank" and len(np.unique(values)) < len(values):
        raise ApiError(f"two rows have the same {name}; each must have its own")
    if must_vary and np.ptp(values) == 0:
        raise ApiError("all of its answers are equal, which the competition cannot score")
    return values


def column_of(answer: Any, keys: Mapping[str, np.ndarray], name: str, n_rows: int) -> np.ndarray:
    """The answers in a frame of the step's keys and the column `name`, in the step's order."""
    if n_rows == 1 and not keys and not isinstance(answer, pl.DataFrame | pd.DataFrame):
        values = np.ravel(np.asarray(answer, object))
        if len(values) == 1 and isinstance(answer, Real | pl.Series | pd.Series):
            return values
        raise ApiError(f"predict must return one number, not {type(answer).__name__}")
    check_shape(answer, [*keys, name], n_rows)
    for key, wanted in keys.items():
        if not np.array_equal(answer[key].to_numpy(), wanted):
            raise ApiError(f"the answer's {key} must be the step's, in the same order")
    return answer[name].to_numpy()


def line_of(answer: Any, symbols: Sequence[str]) -> np.ndarray:
    """The answers in a frame of one row, with a column for each symbol."""
    check_shape(answer, symbols, 1)
    return answer[list(symbols)].to_numpy()[0]


def check_shape(answer: Any, columns: Sequence[str], n_rows: int) -> None:
    if not isinstance(answer, pl.DataFrame | pd.DataFrame):
        kind = type(answer).__name__
        raise ApiError(f"predict must return a Polars or pandas DataFrame, not {kind}")
    found = list(answer.columns)
    if len(found) != len(columns) or set(found) != set(columns):
        raise ApiError(
            f"the answer's columns are [{some_of(found, 4)}], and must be [{some_of(columns, 4)}]"
        )
    if len(answer) != n_rows:
        raise ApiError(f"the answer has {len(answer)} rows, and must have {n_rows}")
