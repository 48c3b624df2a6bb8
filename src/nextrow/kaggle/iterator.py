"""Kaggle's older API: `make_env()`, `iter_test()` and `predict(frame)`."""

import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from nextrow.competitions.api import IteratorApi
from nextrow.competitions.opening import open_dataset
from nextrow.competitions.registry import CompetitionSource
from nextrow.datasets.schema import DataOptions
from nextrow.engine.errors import SettingsError
from nextrow.kaggle.answers import ApiError, check_shape
from nextrow.kaggle.day_ranges import Days, rows_of_days
from nextrow.kaggle.outcome import Outcome
from nextrow.kaggle.simulator import Out, Simulator


class Env:
    """Hands out steps, and takes the answers to each. `outcome` has the figures at the end."""

    def __init__(self, simulator: Simulator, *, quiet: bool = False) -> None:
        if not isinstance(simulator.rules.api, IteratorApi):
            raise SettingsError(
                f"{simulator.store.name}: it is played through the API of {simulator.rules.slug}, "
                "which has no make_env(); use nextrow.replay_predict, or give protocol='rows'"
            )
        self._simulator, self._quiet = simulator, quiet
        self._used_frames: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._started = self._is_waiting = self._is_one_column = False
        self._own_seconds = 0.0
        self._given: tuple[Any, list[float]] | None = None
        # The sample submission's labels and keys, from before the kernel could change them.
        self._index, self._columns = pd.Index([]), pd.Index([])
        self._keys: dict[str, np.ndarray] = {}

    @property
    def outcome(self) -> Outcome | None:
        return self._simulator.outcome

    def iter_test(self) -> Iterator[tuple[pd.DataFrame, ...]]:
        """Yield each step's frames, the sample submission last. `predict` must follow each."""
        if self._started:
            raise ApiError("iter_test() may be called only once; make a new env to start again")
        self._started = True
        return self._play()

    def predict(self, prediction_df: pd.DataFrame) -> None:
        """Take the answers to the latest step."""
        simulator, frame = self._simulator, prediction_df
        began = simulator.clock()
        if not self._is_waiting:
            raise ApiError(f"predict() was called {self._when()}")
        try:
            if not isinstance(frame, pd.DataFrame):
                raise ApiError(f"predict() takes a DataFrame, and got {type(frame).__name__}")
            if id(frame) in self._used_frames:
                raise ApiError(
                    "this frame was given for an earlier row; Kaggle keeps each frame, so changing "
                    "one again would spoil the submission"
                )
            order = self._order_of(frame)
            values = self._values(frame)
            simulator.keep(values if order is None else values[order])
        except ApiError as error:
            raise simulator.fault(error) from None
        self._used_frames[id(frame)], self._given = frame, (frame, values.tolist())
        self._is_waiting, self._own_seconds = False, simulator.clock() - began

    def _values(self, frame: pd.DataFrame) -> np.ndarray:
        if self._is_one_column:
            return frame.to_numpy().ravel()
        return frame[self._simulator.answer_name].to_numpy()

    def _order_of(self, frame: pd.DataFrame) -> np.ndarray | None:
        """Where each of the step's rows is in the frame. None if they are in order."""
        # The frame that was handed out needs no second look at its labels.
        index = frame.index
        if frame.columns is not self._columns or index is not self._index:
            check_shape(frame, list(self._columns), len(self._index))
        if not self._keys and index is not self._index and not index.equals(self._index):
            wanted = list(self._index[:3])
            raise ApiError(f"the frame's index is {list(index[:3])}, and must be {wanted}")
        if not self._keys or all(np.array_equal(frame[k], v) for k, v in self._keys.items()):
            return None
        places = {key: i for i, key in enumerate(zip(*map(frame.get, self._keys), strict=True))}
        try:
            return np.array([places[key] for key in zip(*self._keys.values(), strict=True)])
        except KeyError as error:
            which = ", ".join(f"{k} {v}" for k, v in zip(self._keys, error.args[0], strict=True))
            raise ApiError(f"the answer has no row for {which}") from None

    def _play(self) -> Iterator[tuple[pd.DataFrame, ...]]:
        simulator, names = self._simulator, None
        for frames in simulator.calls():
            sample = frames[-1]
            self._index, self._columns = sample.index, sample.columns
            if names is None:
                names = [name for name in simulator.form.keys if name in sample]
                self._is_one_column = len(sample.columns) == 1
            if names:
                self._keys = {name: sample[name].to_numpy(copy=True) for name in names}
            self._is_waiting, began = True, simulator.clock()
            yield frames
            simulator.keep_time(simulator.clock() - began - self._own_seconds)
            if self._is_waiting or self._given is None:
                raise simulator.fault("the next row was asked for before predict() was called")
            if self._values(self._given[0]).tolist() != self._given[1]:
                raise simulator.fault(
                    "the frame was changed after predict(); Kaggle keeps it, so that would change "
                    "the submission"
                )
        outcome = simulator.finish()
        if not self._quiet:
            print(outcome, *([f"Wrote {outcome.file}"] if outcome.file else []), sep="\n")

    def _when(self) -> str:
        if self.outcome:
            return "after the last row"
        if self._given is None:
            return "before iter_test() gave a row"
        return f"twice for {self._simulator.place()}"


def make_env(
    data: Any,
    days: Days = None,
    *,
    out: Out = True,
    warm_days: int = 0,
    competition: CompetitionSource = None,
    **options: Any,
) -> Env:
    """Start a local replay of Kaggle's API. When the rows run out, it writes `out` and reports.

    Parameters
    ----------
    data : path, data frame or DayStore
        With or without labels. The loop sees none before the competition would show it.
    days : str, int, range or (first, last), optional
        Play only these, such as "490-499".
    out : path, optional
        By default, `submission.csv`. None writes nothing.
    warm_days : int
        Play this many earlier days first, to warm the loop's state. They are not scored.
    competition : slug, .py file or Competition, optional
        By default it is recognised from the data. Any other table is played as Jane Street's was.
    **options
        How to read the data; see `DataOptions`.

    Examples
    --------
    >>> data = pd.DataFrame({"date": [0, 0], "weight": 1, "feature_0": [2, -1], "resp": 0.01})
    >>> env = make_env(data, out=None)
    >>> for test_df, pred_df in env.iter_test():  # doctest: +ELLIPSIS
    ...     env.predict(pred_df.assign(action=int(test_df["feature_0"].item() > 0)))
    2 rows, 1 trades...
    """
    dataset = open_dataset(data, DataOptions.parse(options, "the data options"), competition)
    return Env(Simulator(dataset, rows_of_days(dataset.store, days), out, warm_days))
