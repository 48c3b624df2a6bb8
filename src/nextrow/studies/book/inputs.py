"""Which columns of the bars a model may learn from."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from nextrow.datasets.label_columns import find_twins, is_named_like_a_label
from nextrow.engine.columns import some_of
from nextrow.engine.errors import DataError
from nextrow.io.table import is_saved_index
from nextrow.studies.book.bars import Bars
from nextrow.studies.book.features import NOT_INPUTS, Features
from nextrow.studies.book.labels import MID, TARGETS
from nextrow.studies.book.settings import StudySettings

_CHECKED_BARS, _LEAST_MOVES, _MOST_HORIZONS = 4000, 100, 20
# A move over any number of bars is then nearly the same as one over a number that is tried.
# Those are many, so a column must be closer to one of them than to the label itself.
_HORIZON_STEP, _TOO_GOOD_OF_MANY = 1.1, 0.96


class ModelInputs(NamedTuple):
    names: list[str]
    left_out: list[str]  # since their names say that they look ahead


def choose_inputs(bars: Bars, settings: StudySettings) -> ModelInputs:
    """Every column of numbers but the prices and labels. One that knows the future is refused."""
    numbers = [
        name
        for name, kind in bars.file.schema.items()
        if kind.is_numeric()
        and name not in (*NOT_INPUTS, *TARGETS, "index")
        and not is_saved_index(name)
    ]
    if unknown := [name for name in settings.trusted_features if name not in numbers]:
        raise DataError(
            f"{bars.name}: trusted_features has {some_of(unknown)}, which is no feature"
        )
    doubted = [name for name in numbers if name not in settings.trusted_features]
    left_out = [n for n in doubted if is_named_like_a_label(n) or n.lower().startswith("target")]
    if not (names := [name for name in numbers if name not in left_out]):
        raise DataError("the bars have prices, but no features to learn from")
    # Bars may have been built with other windows, or to another depth.
    built = {re.sub(r"\d+", "N", name) for name in Features.names(settings)}
    if added := [n for n in doubted if n not in left_out and re.sub(r"\d+", "N", n) not in built]:
        _refuse_future_moves(bars, added, settings)
    return ModelInputs(names, left_out)


def _refuse_future_moves(bars: Bars, names: list[str], settings: StudySettings) -> None:
    """A column may be a later move of the mid, its sign, or the later price itself."""
    mid = bars.quotes.select(MID.cast(pl.Float64)).to_series().to_numpy()
    rows = np.unique(np.linspace(0, len(mid) - 1, _CHECKED_BARS).astype(int))
    powers = np.arange(np.log(_MOST_HORIZONS * settings.horizon) / np.log(_HORIZON_STEP))
    horizons = np.union1d((_HORIZON_STEP**powers).round().astype(int), [settings.horizon])
    now, later = mid[rows, None], rows[:, None] + horizons
    moves = np.where(later < len(mid), mid.take(later, mode="clip") / now - 1, np.nan)
    values = np.concatenate(list(bars.file.matrices(names, rows)))
    values = np.hstack([values, values / now - 1])
    # Among a handful of moves or trades, one can look like foresight.
    for columns in (values, moves):
        known = np.nan_to_num(columns)
        columns[:, (known != np.median(known, axis=0)).sum(axis=0) < _LEAST_MOVES] = 0
    spans = [f"the mid's move over the next {n * settings.bar_ms / 1000:g} s" for n in horizons]
    label = spans[horizons.searchsorted(settings.horizon)]
    twins = find_twins(values, names * 2, moves, spans)
    for twin in [t for t in twins if t.label == label or t.agreement >= _TOO_GOOD_OF_MANY][:1]:
        raise DataError(
            f"{bars.name}, column {twin.feature!r}: it ranks the bars as {twin.label} does, to "
            f"{twin.agreement:.1%}, so it seems to know the future; remove it, or if it truly is "
            f"known at its bar, give --set 'trusted_features=[\"{twin.feature}\"]'"
        )
