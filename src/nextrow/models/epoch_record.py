"""What a net's training loop remembers from one epoch to the next."""

import json
from dataclasses import dataclass, field

import numpy as np

from nextrow.models.checkpoint import SavedArrays
from nextrow.models.learner import Curves

Weights = list[np.ndarray]


@dataclass
class EpochRecord:
    """The losses so far, the best epoch's weights, and the running average of the weights."""

    rng: np.random.Generator
    train_losses: list[float] = field(default_factory=list)
    stop_losses: list[float] = field(default_factory=list)
    best_epoch: int = 0
    n_averaged: int = 0
    best_weights: Weights = field(default_factory=list)
    average: Weights = field(default_factory=list)

    @property
    def n_epochs(self) -> int:
        return len(self.train_losses)

    @property
    def curves(self) -> Curves:
        return Curves(self.train_losses, self.stop_losses)

    def add_epoch(self, train_loss: float, stop_loss: float | None, weights: Weights) -> None:
        """With no stopping loss, the latest epoch is the best."""
        self.train_losses.append(train_loss)
        self.stop_losses += [] if stop_loss is None else [stop_loss]
        # A score that is not a number, as for constant answers, loses to any that is.
        ranked = np.nan_to_num(self.stop_losses, nan=np.inf)
        if stop_loss is None or ranked[-1] == ranked.min():
            self.best_epoch, self.best_weights = self.n_epochs, weights

    def add_to_average(self, weights: Weights) -> Weights:
        """The k-th snapshot counts as about k squared, so there is no time scale to tune."""
        self.n_averaged += 1
        share = 3 / (self.n_averaged + 2)
        self.average = [
            old + share * (new - old) if new.dtype.kind == "f" else new
            for old, new in zip(self.average or weights, weights, strict=True)
        ]
        return self.average

    def to_arrays(self) -> SavedArrays:
        numbers = self.train_losses, self.stop_losses, self.best_epoch, self.n_averaged
        text = np.array(json.dumps([self.rng.bit_generator.state, *numbers]))
        return {"numbers": [text], "best": self.best_weights, "average": self.average}

    @classmethod
    def from_arrays(cls, saved: SavedArrays) -> "EpochRecord":
        rng = np.random.default_rng()
        rng.bit_generator.state, *numbers = json.loads(saved["numbers"][0].item())
        record = cls(rng, *numbers)
        record.best_weights, record.average = saved["best"], saved["average"]
        return record
