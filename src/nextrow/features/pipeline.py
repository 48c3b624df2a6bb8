"""Fit a list of transforms on training rows, and run it over a day store."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Annotated

import numpy as np
from pydantic import SerializeAsAny

from nextrow.datasets.schema import Schema
from nextrow.datasets.store import DayStore
from nextrow.engine.columns import column_key
from nextrow.engine.errors import NextrowError
from nextrow.engine.program import INPUT, Program
from nextrow.features.categories import Categories
from nextrow.features.derived import Apply, Lag, Ratio, Sum
from nextrow.features.fills import ForwardFill, PastDayMean, SideMedian, SpikeFill, TrainingMean
from nextrow.features.formulas import Formulas
from nextrow.features.offsets import Offsets
from nextrow.features.own_features import OwnFeatures
from nextrow.features.own_step import OwnStep
from nextrow.features.panel import Ids, Market, PastLabels, Rolling
from nextrow.features.passes import transformed as transformed
from nextrow.features.scaling import RankGauss, Standardize
from nextrow.features.spikes import SpikeCodes
from nextrow.features.transform import Column, FittedTransform, Inputs, Transform
from nextrow.settings import by_kind

TRANSFORMS: dict[str, type[Transform]] = {
    transform.kind: transform
    for transform in (
        PastDayMean, ForwardFill, TrainingMean, SpikeFill, SideMedian,
        Sum, Ratio, Lag, Apply, SpikeCodes, Standardize, RankGauss, Categories,
        Market, Rolling, Ids, PastLabels, Formulas,
    )
}  # fmt: skip
AnyTransform = Annotated[SerializeAsAny[Transform], by_kind(lambda: TRANSFORMS)]

Pass = Callable[[Program, DayStore, np.ndarray], np.ndarray]

_SAMPLE_ROWS = 50_000


def fit_pipeline(
    transforms: Sequence[Transform], store: DayStore, rows: np.ndarray, run: Pass = transformed
) -> FittedTransform:
    """Fit each transform on what the ones before it make of the training `rows`."""
    return _fit(_with_the_datas_own(transforms, store.schema), store, rows, run)


def columns_at_the_front(
    formulas: Sequence[Transform], store: DayStore, rows: np.ndarray
) -> list[Column]:
    """What a run's formulas leave, before any column is dropped or coded."""
    return _fit(formulas, store, rows, transformed).columns


def _fit(
    transforms: Sequence[Transform], store: DayStore, rows: np.ndarray, run: Pass
) -> FittedTransform:
    sample = np.sort(np.random.default_rng(0).permutation(rows)[:_SAMPLE_ROWS])
    program, columns = Program(len(store.schema.features)), [*map(Column, store.schema.features)]
    n_own = len(columns)
    for transform in transforms:
        if transform.needs_batches and not store.schema.in_steps:
            raise NextrowError(
                f"the transform {transform.kind!r} needs batches, and {store.name} is read as "
                "single rows; give --protocol batches"
            )
        values = partial(run, program, store, sample)
        inputs = Inputs(columns, values, store, rows, n_own, is_raw=program.output == INPUT)
        step, columns = transform.fit(inputs)
        if isinstance(transform, Formulas | OwnFeatures | _Drop) and n_own == len(inputs.columns):
            n_own = len(columns)
        program.attach(step, program.output)
    return FittedTransform(program, columns)


def _with_the_datas_own(transforms: Sequence[Transform], schema: Schema) -> list[Transform]:
    """Add what the data itself needs. Formulas that come first stay first, to read it as it is."""
    first = [*takewhile(lambda t: isinstance(t, Formulas | OwnFeatures), transforms)]
    rest, own = transforms[len(first) :], list[Transform]()
    match first:
        case [Formulas(drop=()) as a, Formulas() as b, *more] if not a.formulas.keys() & b.formulas:
            first = [Formulas(formulas=a.formulas | b.formulas, drop=b.drop), *more]
    written = [(*t.formulas, *t.drop) for t in first if isinstance(t, Formulas)]
    replaced = {column_key(name) for names in written for name in names}
    gone = replaced | {*map(column_key, schema.inputs_only)}
    hidden = (name for name in schema.inputs_only if name in schema.features)
    if unwanted := tuple(name for name in hidden if column_key(name) not in replaced):
        own.append(_Drop(columns=unwanted))
    if far := tuple(name for name in schema.offsets if column_key(name) not in gone):
        sized = [t.columns or () for t in rest if isinstance(t, Sum | Ratio | Apply | OwnStep)]
        named = {column_key(name) for columns in sized for name in columns}
        own.append(Offsets(columns=far, kept=tuple(n for n in far if column_key(n) in named)))
    if texts := tuple(name for name in schema.categories if column_key(name) not in gone):
        own.append(Categories(columns=texts))
    return [*first, *own, *rest]


class _Drop(Transform):
    """Leave out the columns that were stored only for formulas to read."""

    columns: tuple[str, ...]

    def fit(self, inputs: Inputs) -> FittedTransform:
        program, gone = Program(len(inputs.columns)), inputs.places(self.columns)
        kept = [j for j in range(len(inputs.columns)) if j not in gone]
        if not kept:
            raise NextrowError("the data has no features but formulas, and no formulas are given")
        program.take(kept)
        return FittedTransform(program, [inputs.columns[j] for j in kept])
