"""The utility fine-tuner: now and then, a gentle pass that maximises a smooth utility."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nextrow.models.learner import Examples
from nextrow.settings import Settings

# Memory grows with a batch's rows, and five of the competition's days can hold 50,000.
_MOST_ROWS = 8192


class FineTuning(Settings):
    """After each `every` epochs, one pass over batches of `n_days` whole days, fewer if large.

    The action is sigmoid(`sharpness` x the first target's logit), and p is a day's profit.

    Attributes
    ----------
    objective : {"profit", "ratio"}
        "profit" maximises `strength` x Σp x max(Σp, 0) / days, and keeps the usual loss.
        "ratio" maximises Σp x max(Σp, 0) / Σp² alone.
    """

    every: int = Field(default=10, ge=1)
    objective: Literal["profit", "ratio"] = "profit"
    learning_rate_share: float = Field(default=1e-3, gt=0)
    sharpness: float = Field(default=12.0, gt=0)
    strength: float = Field(default=0.05, gt=0)
    n_days: int = Field(default=5, ge=2)

    def batches(
        self, examples: Examples, rng: np.random.Generator
    ) -> Iterator[tuple[Examples, np.ndarray]]:
        """Each batch, with the (n_days, n_rows) matrix from its actions to daily profits."""
        _, starts = np.unique(examples.day, return_index=True)
        days = np.split(np.arange(len(examples.day)), starts[1:])
        for chosen in np.array_split(rng.permutation(len(days)), max(1, len(days) // self.n_days)):
            for rows in _packed([days[day] for day in chosen]):
                batch = examples.take(rows)
                yield batch, (np.unique(batch.day)[:, None] == batch.day) * batch.gain

    def loss(self, ops: Any, logits: Any, gains: Any, usual_loss: Any) -> Any:
        """`ops` is `torch` or `keras.ops`, which agree on the names used here."""
        profit = ops.matmul(gains, ops.sigmoid(self.sharpness * logits[:, :1]))
        total = ops.sum(profit)
        if self.objective == "ratio":
            return -total * ops.relu(total) / (ops.sum(profit * profit) + 1e-12)
        return usual_loss - self.strength * ops.mean(profit) * ops.relu(total)


def _packed(days: list[np.ndarray]) -> list[np.ndarray]:
    """Join days' rows into batches within the limit. A larger day is a batch of its own."""
    batches = days[:1]
    for rows in days[1:]:
        if len(batches[-1]) + len(rows) <= _MOST_ROWS:
            batches[-1] = np.append(batches[-1], rows)
        else:
            batches.append(rows)
    return batches
