"""What training a sequence net means in any framework."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from nextrow.engine.errors import NextrowError, UnsupportedModelError
from nextrow.engine.program import Program
from nextrow.models.learner import Examples, RowKeys, Training
from nextrow.models.nets import Trainer
from nextrow.models.sequence.windows import Reach, Window, grid_window, windows

_PREDICT_ROWS, _PREDICT_STEPS = 16_384, 256
_PROBE_SYMBOLS, _PROBE_STEPS = 3, 5


class SequenceTrainer(Trainer):
    """The net is given rows as sequences of one step, of shape (n_rows, 1, n_features).

    Its recurrent and attention layers are stood in for by functions that link those rows as
    `window` says. So no other layer can see another row, in training or in serving.
    """

    window: Window

    def prepare(self, training: Training, reach: Reach, n_steps: int) -> None:
        self._reach, self._n_steps = reach, n_steps
        shape = _PROBE_STEPS, _PROBE_SYMBOLS, training.n_features
        self._probe = np.resize(training.train.features[:100], shape).astype(np.float32)
        self._require_own_meaning()

    @abstractmethod
    def own_outputs(self, sequences: np.ndarray) -> np.ndarray:
        """What the net itself gives for (n_symbols, n_steps, n_features), with no stand-ins."""

    @abstractmethod
    def trace(self) -> Program: ...

    def batches(
        self, train: Examples, size: int, rng: np.random.Generator
    ) -> Iterator[tuple[float, Examples]]:
        n_done = most_rows = 0
        for window in windows(train.keys, self._reach, size, self._n_steps, rng):
            self.window = window
            batch, n_rows = train.take(window.rows), len(window.rows)
            features, most_rows = batch.features.astype(np.float32), max(most_rows, n_rows)
            if n_rows > 1 and batch.weights.any():
                # A row counts no more for being among the few that end an epoch.
                weights = batch.weights * np.float32(n_rows / most_rows)
                yield n_done / len(train.day), batch._replace(features=features, weights=weights)
            else:
                self.outputs(features)
            n_done += n_rows

    def all_outputs(self, features: np.ndarray, keys: RowKeys | None) -> np.ndarray:
        keys = keys or RowKeys.of_one_series(np.zeros(len(features)))
        rng, outputs = np.random.default_rng(0), None
        for window in windows(keys, self._reach, _PREDICT_ROWS, _PREDICT_STEPS, rng):
            self.window = window
            part = self.outputs(features[window.rows].astype(np.float32, copy=False))
            if outputs is None:
                outputs = np.empty((len(features), part.shape[1]), np.float32)
            outputs[window.rows] = part
        assert outputs is not None
        return outputs

    def export(self) -> Program:
        self._require_own_meaning()
        try:
            return self.trace()
        except UnsupportedModelError as error:
            # Its library could not serve it either, as that would not know each row's symbol.
            raise NextrowError(f"a sequence net must run in the engine, and {error}") from None

    def _require_own_meaning(self) -> None:
        own = self.own_outputs(self._probe.transpose(1, 0, 2).copy())
        self.window = grid_window(_PROBE_SYMBOLS, _PROBE_STEPS)
        ours = self.outputs(self._probe.reshape(_PROBE_STEPS * _PROBE_SYMBOLS, -1))
        ours = ours.reshape(_PROBE_STEPS, _PROBE_SYMBOLS, -1).transpose(1, 0, 2)
        # A net may give every step's outputs, or only the last step's.
        ours = ours if own.ndim == 3 else ours[:, -1]
        if own.shape != ours.shape or not np.allclose(own, ours, 1e-3, 1e-4, equal_nan=True):
            raise NextrowError(
                "the net cannot be run a step at a time. It must take (symbols, steps, features), "
                "and only GRU and LSTM layers that start from zeros may look along the steps, and "
                "only AcrossSymbols across the symbols. Look for a missing batch_first=True, or a "
                "convolution, attention or mean over the steps"
            )
