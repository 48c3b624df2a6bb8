"""Fit a list of transforms on training rows, and run it over a day store."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import SerializeAsAny

from nextrow.datasets.schema import Schema
from nextrow.datasets.steps import each_run, labels_of
from nextrow.datasets.store import DayStore, release
from nextrow.engine.columns import column_key
from nextrow.engine.errors import NextrowError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.program import INPUT, Program
from nextrow.features.categories import Categories
from nextrow.features.derived import Apply, Lag, Ratio, Sum
from nextrow.features.fills import ForwardFill, PastDayMean, SideMedian, SpikeFill, TrainingMean
from nextrow.features.formulas import Formulas
from nextrow.features.matrices import new_matrix
from nextrow.features.offsets import Offsets
from nextrow.features.own_step import OwnStep
from nextrow.features.panel import Ids, Market, PastLabels, Rolling
from nextrow.features.scaling import RankGauss, Standardize
from nextrow.features.spikes import SpikeCodes
from nextrow.features.transform import Column, Inputs, Step, Transform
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

_SAMPLE_ROWS = 50_000


def fit_pipeline(transforms: Sequence[Transform], store: DayStore, rows: np.ndarray) -> Step:
    """Fit each transform on what the ones before it make of the training `rows`."""
    sample = np.sort(np.random.default_rng(0).permutation(rows)[:_SAMPLE_ROWS])
    program, columns = Program(len(store.schema.features)), [*map(Column, store.schema.features)]
    n_own = len(columns)
    for transform in _with_the_datas_own(transforms, store.schema):
        if transform.needs_batches and not store.schema.in_steps:
            raise NextrowError(
                f"the transform {transform.kind!r} needs batches, and {store.name} is read as "
                "single rows; give --protocol batches"
            )
        values = partial(transformed, program, store, sample)
        inputs = Inputs(columns, values, store.schema, n_own, is_raw=program.output == INPUT)
        step, columns = transform.fit(inputs)
        n_own = len(columns) if inputs.is_raw and isinstance(transform, Formulas) else n_own
        program.attach(step, program.output)
    return Step(program, columns)


def _with_the_datas_own(transforms: Sequence[Transform], schema: Schema) -> list[Transform]:
    """Add what the data itself needs. Formulas that come first stay first, to read it as it is."""
    first = [transform for transform in transforms[:1] if isinstance(transform, Formulas)]
    gone = {column_key(name) for formulas in first for name in (*formulas.drop, *formulas.formulas)}
    texts = tuple(name for name in schema.categories if column_key(name) not in gone)
    own: list[Transform] = [Categories(columns=texts)] if texts else []
    rest = transforms[len(first) :]
    if far := tuple(name for name in schema.offsets if column_key(name) not in gone):
        sized = [t.columns or () for t in rest if isinstance(t, Sum | Ratio | Apply | OwnStep)]
        named = {column_key(name) for columns in sized for name in columns}
        own.append(Offsets(columns=far, kept=tuple(n for n in far if column_key(n) in named)))
    return [*first, *own, *rest]


def transformed(program: Program, store: DayStore, rows: np.ndarray) -> np.ndarray:
    """The program's outputs for ascending `rows`. Every earlier row passes through its state."""
    machine, out = Machine(Tables(program)), new_matrix(len(rows), program.d_out)
    span = slice(0, rows[-1] + 1 if len(rows) else 0)
    for chunk, revealed in each_run(store, span, machine.reads_labels):
        inputs = [store.features[chunk], store.date[chunk]]
        if revealed is not None:
            machine.show_labels(*labels_of(store, revealed)[:3])
        if store.schema.in_steps:
            inputs += store.keys(chunk)
        first, last = np.searchsorted(rows, [chunk.start, chunk.stop])
        if first == last:
            machine.observe(*inputs)
        else:
            out[first:last] = machine.answer(*inputs)[rows[first:last] - chunk.start]
        release(inputs[0])
    return out
