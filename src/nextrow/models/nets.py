"""What training a net means in any framework: epochs, the schedule, and early stopping."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field
from scipy.special import expit

from nextrow.engine.errors import DivergedError, NextrowError, UnsupportedModelError
from nextrow.engine.program import Program
from nextrow.features.fills import PastDayMean
from nextrow.features.matrices import MOST_BYTES_IN_MEMORY
from nextrow.features.pipeline import AnyTransform
from nextrow.features.scaling import Standardize
from nextrow.features.spikes import SpikeCodes
from nextrow.features.targets import Task
from nextrow.models.epoch_record import EpochRecord
from nextrow.models.fine_tuning import FineTuning
from nextrow.models.int8_weights import is_unharmed, rounded_weights
from nextrow.models.learner import Examples, Fitted, Learner, RowKeys, Training
from nextrow.models.library_programs import library_program
from nextrow.models.memory_budget import MemoryBudget

Dropout = Annotated[float, Field(ge=0, lt=1)]
# No clipping is kept as 0, since TOML has no none.
ClipNorm = Annotated[float, Field(ge=0), BeforeValidator(lambda norm: norm or 0)]
WITH_SPIKE_CODES = (SpikeCodes(), PastDayMean(), Standardize())

_PREDICT_ROWS = 2048
_SNAPSHOTS_AN_EPOCH = 20
_PART_ROWS, _PART_BYTES, _RUN_ROWS = 1 << 20, 1 << 29, 256


class Trainer(ABC):
    """One net and its optimiser, in one framework."""

    net: Any

    @abstractmethod
    def step(self, batch: Examples, learning_rate: float, gains: np.ndarray | None = None) -> float:
        """Make one update, and return its loss. With `gains`, it is the fine-tuner's."""

    @abstractmethod
    def outputs(self, features: np.ndarray) -> np.ndarray:
        """The net's float32 outputs at inference: logits, or standardised values."""

    @abstractmethod
    def snapshot(self) -> list[np.ndarray]:
        """A copy of all weights and running statistics."""

    @abstractmethod
    def restore(self, snapshot: list[np.ndarray]) -> None: ...

    @abstractmethod
    def progress(self) -> list[np.ndarray]:
        """All that the next step depends on: the weights, the optimiser and the random state."""

    @abstractmethod
    def resume(self, progress: list[np.ndarray]) -> None: ...

    @abstractmethod
    def export(self) -> Program:
        """The program for `outputs`."""

    def batches(
        self, train: Examples, size: int, rng: np.random.Generator
    ) -> Iterator[tuple[float, Examples]]:
        """One epoch's batches for `step`, each with the share of the epoch that comes before it."""
        return _batches(train, size, rng)

    def all_outputs(self, features: np.ndarray, keys: RowKeys | None) -> np.ndarray:
        """`outputs` for any number of rows."""
        parts = np.array_split(features, max(1, math.ceil(len(features) / _PREDICT_ROWS)))
        return np.concatenate([self.outputs(_as_floats(part)) for part in parts])


class NetLearner(Learner):
    """Settings that all nets share.

    Attributes
    ----------
    epochs, patience : int
        Training stops after `patience` epochs without a better loss on the stopping days.
    batch_size, learning_rate, weight_decay
        Torch uses AdamW, and Keras rectified Adam.
    label_smoothing : float
        The share by which a classifier's labels are moved towards a half.
    clip_norm : float
        The longest gradient. With 0, none is clipped.
    fine_tuning : dict, optional
        Passes over whole days that maximise profit, such as ``{"every": 3}``.
    restart_epochs : int, optional
        The learning rate falls along a cosine, and starts again after this many epochs.
        By default it falls once, over all `epochs`.
    averaging : bool
        Judge and keep an average of the weights along the way, in which later ones count more.
    round_weights : bool
        If rows come one at a time, round a net of over 100,000 weights to 8 bits, which serves
        faster. It is left as it is if that would move its outputs by over 2% of their spread.
    """

    uses_auxiliary_targets = True

    transforms: tuple[AnyTransform, ...] = (PastDayMean(), Standardize())
    epochs: int = Field(default=20, ge=1)
    patience: int = Field(default=3, ge=1)
    batch_size: int = Field(default=8192, ge=2)
    learning_rate: float = Field(default=1e-3, gt=0)
    restart_epochs: int | None = Field(default=None, ge=1)
    weight_decay: float = Field(default=0.0, ge=0)
    label_smoothing: float = Field(default=0.005, ge=0, lt=1)
    clip_norm: ClipNorm = 0.0
    averaging: bool = False
    fine_tuning: FineTuning | None = None
    round_weights: bool = True

    @abstractmethod
    def build(self, training: Training) -> Any: ...

    @abstractmethod
    def loss(self, net: Any, features: Any, targets: Any, task: Task) -> Any: ...

    @abstractmethod
    def trainer(self, training: Training) -> Trainer: ...

    def memory_budget(self, training: Training) -> MemoryBudget:
        return MemoryBudget(min(self.batch_size, len(training.train.features)))

    def learning_rate_at(self, epoch: float) -> float:
        period = self.restart_epochs or self.epochs
        return self.learning_rate * (1 + math.cos(math.pi * (epoch % period) / period)) / 2

    def fit(self, training: Training) -> Fitted:
        train, stop, classify = training.train, training.stop, training.task == "classification"
        _require_finite(train.features)
        if classify:
            targets = train.targets + np.float32(self.label_smoothing) * (0.5 - train.targets)
        else:
            centre, scale = training.target_moments
            targets = (train.targets - centre) / scale
        train, trainer = train._replace(targets=targets), self.trainer(training)

        def predict(features: np.ndarray, keys: RowKeys | None = None) -> np.ndarray:
            outputs = trainer.all_outputs(features, keys)
            if outputs.shape != (len(features), training.n_targets):
                raise NextrowError(
                    f"the net gives {outputs.shape[1:]} for a row, and there are "
                    f"{training.n_targets} targets"
                )
            return expit(outputs) if classify else outputs * scale + centre

        def export() -> Program:
            try:
                program = trainer.export()
            except UnsupportedModelError:
                sizes = training.n_features, training.n_targets
                program = library_program(trainer.net, *sizes, self.framework)
            if classify:
                program.activation(program.output, "sigmoid")
            else:
                program.affine(program.output, scale, centre)
            return program

        def stop_loss() -> float | None:
            return training.stop_loss(predict(stop.features, stop.keys)) if stop else None

        record = self._train(trainer, train, training, stop_loss)
        with_keys = None if self.context(train.keys) == "row" else predict
        if self.round_weights and train.step is None and not with_keys:
            self._round(trainer, train.features[:: 1 + len(train.features) // _PREDICT_ROWS])
        return Fitted(
            predict, export, record.best_epoch, None, trainer.net, record.curves, with_keys
        )

    def _round(self, trainer: Trainer, sample: np.ndarray) -> None:
        exact = trainer.snapshot()
        if rounded := rounded_weights(exact, outputs_first=self.framework == "torch"):
            before = trainer.all_outputs(sample, None)
            trainer.restore(rounded)
            if not is_unharmed(before, trainer.all_outputs(sample, None)):
                trainer.restore(exact)

    def _train(
        self,
        trainer: Trainer,
        train: Examples,
        training: Training,
        stop_loss: Callable[[], float | None],
    ) -> EpochRecord:
        """Leave the trainer with the best epoch's weights."""
        record = EpochRecord(np.random.default_rng(training.seed))
        if saved := training.checkpoint.load():
            record = EpochRecord.from_arrays(saved)
            trainer.resume(saved["trainer"])
            print(f"Resuming after epoch {record.n_epochs}")
        n_epochs = training.rounds or self.epochs
        while record.n_epochs < min(n_epochs, record.best_epoch + self.patience):
            train_loss = self._epoch(
                trainer, train, record, lambda e: training.report(e / n_epochs)
            )
            latest = trainer.snapshot()
            weights = record.add_to_average(latest) if self.averaging else latest
            trainer.restore(weights)
            record.add_epoch(train_loss, stop_loss(), weights)
            trainer.restore(latest)
            training.checkpoint.save(lambda: record.to_arrays() | {"trainer": trainer.progress()})
        trainer.restore(record.best_weights)
        return record

    def _epoch(
        self,
        trainer: Trainer,
        train: Examples,
        record: EpochRecord,
        report: Callable[[float], None],
    ) -> float:
        """Train for one more epoch, and return its mean loss. `report` takes the epochs done."""
        epoch, tuning, losses = record.n_epochs, self.fine_tuning, []
        for share, batch in trainer.batches(train, self.batch_size, record.rng):
            losses.append(trainer.step(batch, self.learning_rate_at(epoch + share)))
            if not math.isfinite(losses[-1]):
                raise DivergedError(
                    f"the training loss is {losses[-1]} in epoch {epoch + 1}; try a lower "
                    "learning_rate, or look in a net or loss() of your own for a division by "
                    "zero, or a log or root of a negative number"
                )
            if self.averaging and epoch + share >= record.n_averaged / _SNAPSHOTS_AN_EPOCH:
                record.add_to_average(trainer.snapshot())
            report(epoch + share)
        if tuning and (epoch + 1) % tuning.every == 0:
            for batch, gains in tuning.batches(train, record.rng):
                trainer.step(
                    _widened(batch), tuning.learning_rate_share * self.learning_rate, gains
                )
        return float(np.mean(losses))


def _batches(
    examples: Examples, size: int, rng: np.random.Generator
) -> Iterator[tuple[float, Examples]]:
    """Shuffled batches, each with the share of the epoch that comes before it.

    All have one size, so the few rows that are left over wait for the next shuffle.
    """
    n_rows = len(examples.features)
    n_batches = max(1, round(n_rows / size))
    size, n_done = n_rows // n_batches, 0
    for part in _parts(examples, size, rng):
        order = rng.permutation(len(part.features))
        for rows in order[: min(len(order) // size, n_batches) * size].reshape(-1, size):
            yield n_done / n_batches, _widened(part.take(rows))
            n_done += 1


def _parts(examples: Examples, size: int, rng: np.random.Generator) -> Iterator[Examples]:
    """All rows at once, unless they lie on disk, where single rows would be slow to reach.

    Then each part is thousands of short runs of rows, drawn from all over the days.
    """
    if examples.features.nbytes <= MOST_BYTES_IN_MEMORY:
        yield examples
        return
    n_rows, most = len(examples.features), _PART_BYTES // examples.features[0].nbytes
    # A part is whole batches, so that an epoch has just one that is short.
    n_whole = size // math.gcd(size, _RUN_ROWS)
    n_runs = n_whole * max(1, min(_PART_ROWS, most) // (n_whole * _RUN_ROWS))
    starts = rng.permutation(np.arange(0, n_rows, _RUN_ROWS))
    for first in range(0, len(starts), n_runs):
        rows = (np.sort(starts[first : first + n_runs])[:, None] + np.arange(_RUN_ROWS)).ravel()
        yield examples.take(rows[rows < n_rows])


def _widened(batch: Examples) -> Examples:
    return batch._replace(features=_as_floats(batch.features))


def _as_floats(features: np.ndarray) -> np.ndarray:
    """Features that are small integers are kept so, and widened only a batch at a time."""
    return features.astype(np.float32, copy=False)


def _require_finite(features: np.ndarray) -> None:
    if features.dtype.kind == "f" and not np.isfinite(features.sum(dtype=np.float64)):
        raise NextrowError("a net cannot take missing values; add a fill, such as past_day_mean")
