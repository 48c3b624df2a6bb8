"""Run a program of transforms over a day store."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from nextrow.datasets.steps import Step, each_run, labels_of
from nextrow.datasets.store import DayStore, release
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.program import Program
from nextrow.features.matrices import new_matrix

_CHUNK_CELLS = 1 << 22


def transformed(program: Program, store: DayStore, rows: np.ndarray) -> np.ndarray:
    """The program's outputs for ascending `rows`. Every earlier row passes through its state."""
    out, n_done = new_matrix(len(rows), program.d_out), 0
    for part in each_part(program, store, rows):
        out[n_done : n_done + len(part)] = part
        release(out[n_done : n_done + len(part)])
        n_done += len(part)
    return out


def each_part(program: Program, store: DayStore, rows: np.ndarray) -> Iterator[np.ndarray]:
    """The same, some rows at a time."""
    n_rows = max(_CHUNK_CELLS // max(program.d_in, program.d_out), 1)
    if not any(node.is_stateful or node.needs_keys for node in program.nodes):
        compute = Machine(Tables(program)).answer if program.output else np.asarray
        for part in np.split(rows, range(n_rows, len(rows), n_rows)) if len(rows) else ():
            yield compute(store.features[part]).astype(np.float32, copy=False)
            release(store.features[part[0] : part[-1] + 1])
        return
    machine, end = Machine(Tables(program)), rows[-1] + 1 if len(rows) else 0
    for chunk, revealed in _runs(store, end, n_rows, machine.reads_labels):
        inputs: list[Any] = [store.features[chunk], store.date[chunk]]
        if revealed is not None:
            machine.show_labels(*labels_of(store, revealed)[:3])
        if store.schema.in_steps:
            inputs += store.keys(chunk)
        first, last = np.searchsorted(rows, [chunk.start, chunk.stop])
        if first == last:
            machine.observe(*inputs)
        else:
            values = machine.answer(*inputs)
            yield values if last - first == len(values) else values[rows[first:last] - chunk.start]
        release(inputs[0])


def _runs(store: DayStore, end: int, n_rows: int, is_labelled: bool) -> Iterator[Step]:
    """Whole steps up to row `end`, about `n_rows` at a time, and cut where labels are revealed."""
    starts = store.step_starts if store.schema.in_steps else None
    whole = slice(0, end if starts is None else int(starts[starts.searchsorted(end)]))
    for run, revealed in each_run(store, whole) if is_labelled else [Step(whole, None)]:
        cuts = np.arange(run.start, run.stop, n_rows)
        cuts = cuts if starts is None else np.unique(starts[starts.searchsorted(cuts, "right") - 1])
        for start, stop in pairwise([*cuts.tolist(), run.stop]):
            yield Step(slice(start, stop), revealed if start == run.start else None)
