"""Serve a bundle the rows of a day store, as they would come in life."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nextrow.datasets.steps import Step, each_run, each_step, labels_of
from nextrow.datasets.store import DayStore, release
from nextrow.engine.batch_stream import BatchStream
from nextrow.engine.bundle import Bundle
from nextrow.engine.columns import Codes, category_codes, column_key, some_of
from nextrow.engine.errors import DataError
from nextrow.engine.stream import Stream
from nextrow.progress import progress


class Played(NamedTuple):
    """What a bundle made of some rows.

    Attributes
    ----------
    score, answer : (n,) arrays
        The prediction, and the decision's answer.
    frozen : (n,) array
        The prediction without updates.
    seconds : array
        Of each step, or each single row that has weight. Empty if it was not timed.
    """

    score: np.ndarray
    answer: np.ndarray
    frozen: np.ndarray
    seconds: np.ndarray


class Feeder:
    """Gives a store's rows in a bundle's terms: its order of features, its codes and its labels."""

    def __init__(self, bundle: Bundle, store: DayStore) -> None:
        _check_fit(bundle, store)
        self._bundle, self._store = bundle, store
        self._places = store.feature_places(bundle.features)
        self._is_whole = self._places == list(range(store.features.shape[1]))
        # Each file numbers its own texts, so their codes are matched by name.
        self._recoded = {}
        for name, codes in category_codes(bundle.schema).items():
            j = bundle.features.index(name)
            texts = store.schema.categories.get(store.schema.features[self._places[j]], ())
            self._recoded[j] = np.append(codes(np.array(texts, object)), np.nan)
        names, self._symbols = bundle.schema.get("symbols"), None
        if names and store.symbols:
            self._symbols = Codes(names, grows=True)(store.symbols).astype(np.int64)

    def features(self, rows: slice) -> np.ndarray:
        values = self._store.features[rows]
        if self._recoded or not self._is_whole:
            values = values.take(self._places, axis=1)
        for j, codes in self._recoded.items():
            values[:, j] = codes[np.nan_to_num(values[:, j], nan=-1).astype(int)]
        return values

    def symbols(self, codes: np.ndarray) -> np.ndarray:
        return codes if self._symbols is None else self._symbols[codes]

    def inputs(self, rows: slice) -> tuple[Any, ...]:
        """The leading arguments of a stream's `warm`, `step` or `scores`."""
        if not self._bundle.in_steps:
            return self.features(rows), self._store.date[rows]
        times, symbols = self._store.keys(rows)
        return self.features(rows), self._store.date[rows.start], times, self.symbols(symbols)

    def step_inputs(self, step: slice) -> tuple[Any, ...]:
        """The arguments of a stream's `step`, but for the weight."""
        inputs = self.inputs(step)
        return inputs if self._bundle.in_steps else tuple(values[0] for values in inputs)

    def reveal(self, stream: Any, step: Step) -> None:
        """Show a stream the labels that come before this step, if any do."""
        if step.revealed is not None:
            times, symbols, values, date = labels_of(
                self._store, step.revealed, self._bundle.labels
            )
            stream.learn(times, self.symbols(symbols), values, date)


def warmed(bundle: Bundle, store: DayStore, first_row: int) -> Any:
    """The bundle's stream, with every row before `first_row` seen and nothing learned."""
    feeder, stream = Feeder(bundle, store), bundle.new_stream()
    with progress("Warming up on earlier days") as report:
        for run in each_run(store, slice(0, first_row), stream.reads_labels):
            feeder.reveal(stream, run)
            is_past = store.date[run.rows.start] < store.date[min(first_row, len(store) - 1)]
            stream.warm(*feeder.inputs(run.rows), *[bool(is_past)] * bundle.in_steps)
            release(store.features[run.rows])
            report(run.rows.stop / first_row)
    return stream


def play(
    bundle: Bundle,
    store: DayStore,
    rows: slice,
    *,
    timed: bool = True,
    learn_from: float = -np.inf,
    with_frozen: bool = True,
) -> Played:
    """Answer whole steps, after warming on all earlier ones.

    Parameters
    ----------
    timed : bool
        Whether to make one call for each step or row, as a kernel does. Otherwise they are joined,
        which gives the same answers sooner.
    learn_from : day, optional
        Updates learn nothing from the rows of earlier days.
    with_frozen : bool
        Where whole models are updated, `frozen` takes a second pass. Without it, it is NaN there.
    """
    feeder, stream = Feeder(bundle, store), warmed(bundle, store, rows.start)
    is_twice = with_frozen and getattr(stream, "tutor", None)
    unlearned = bundle.frozen().new_stream(after=stream) if is_twice else None
    if bundle.in_steps:
        parts = _steps(feeder, stream, store, rows, timed, learn_from)
    else:
        acting = bundle.stream(after=stream) if timed else None
        parts = _single_rows(feeder, stream, acting, store, rows)
    done, n_done = [Played(*np.zeros((4, 0)))], 0
    with progress("Serving the rows") as report:
        for part in parts:
            done.append(part)
            n_done += len(part.score)
            report(n_done / (rows.stop - rows.start))
    score, answer, frozen, seconds = map(np.concatenate, zip(*done, strict=True))
    if unlearned:
        parts = _steps(feeder, unlearned, store, rows, False, learn_from)
        frozen = np.concatenate([score[:0], *(part.score for part in parts)])
    steps = store.step_of(rows)
    decided = bundle.decision.answers(score, store.weight[rows], steps - steps[:1])
    is_acted = len(answer) and bundle.decision.kind == "trade"
    return Played(score, answer.astype(decided.dtype) if is_acted else decided, frozen, seconds)


def _steps(
    feeder: Feeder,
    stream: BatchStream,
    store: DayStore,
    rows: slice,
    timed: bool,
    learn_from: float,
) -> Iterator[Played]:
    for step in each_step(store, rows) if timed else each_run(store, rows, stream.reads_labels):
        (features, date, times, symbols), weight = feeder.inputs(step.rows), store.weight[step.rows]
        stream.is_learning, began = bool(date >= learn_from), time.perf_counter()
        feeder.reveal(stream, step)
        score = stream.step(features, date, times, symbols, weight)
        seconds = np.full(int(timed), time.perf_counter() - began)
        yield Played(score, score[:0], stream.frozen, seconds)
        if not timed or step.revealed is not None:
            release(store.features[rows.start : step.rows.stop])


def _single_rows(
    feeder: Feeder, scoring: Stream, acting: Stream | None, store: DayStore, rows: slice
) -> Iterator[Played]:
    """`acting` may skip members once a trade is settled, so the scores take a pass of their own."""
    clock = time.perf_counter
    for run in each_run(store, rows):
        (features, dates), weights = feeder.inputs(run.rows), store.weight[run.rows]
        score, answer, seconds = scoring.scores(features, dates), [], []
        if acting:
            for row, date, weight in zip(features, dates, weights, strict=True):
                began = clock()
                answer.append(acting.step(row, date, weight))
                if weight > 0:
                    seconds.append(clock() - began)
        yield Played(score, np.array(answer), score, np.array(seconds))
        release(store.features[run.rows])


def _check_fit(bundle: Bundle, store: DayStore) -> None:
    if bundle.in_steps != store.schema.in_steps:
        kinds = ("single rows", "batches")
        raise DataError(
            f"{store.name}: it holds {kinds[store.schema.in_steps]}, and the bundle serves "
            f"{kinds[bundle.in_steps]}"
        )
    if not (bundle.in_steps and store.schema.returns):
        return
    wanted, found = ([*map(column_key, names)] for names in (bundle.labels, store.schema.labels))
    if found[0] != wanted[0] or not set(wanted) <= set(found):
        raise DataError(
            f"{store.name}: its labels are read as {some_of(found)}, but the bundle predicts "
            f"{wanted[0]!r} and is shown {some_of(wanted)}; give the file with those column names, "
            "and no --returns"
        )
    if bundle.reveal != store.schema.reveal:
        raise DataError(
            f"{store.name}: its labels' reveal is {store.schema.reveal or 'never'}, and the "
            f"bundle's is {bundle.reveal or 'never'}; give the original file"
        )
