"""Log loss, and how consistently it beats a coin."""

import math
from typing import Any

import numpy as np
from scipy.special import bdtrc

from nextrow.models.losses import row_losses
from nextrow.studies.eras.panel import EraTable, by_era

COIN_LOSS = math.log(2)
LEAST_CONSISTENCY = 0.75


def log_loss(target: np.ndarray, predictions: np.ndarray) -> float:
    return float(row_losses("log", predictions[:, None], target[:, None].astype(float)).mean())


def beats_coin(loss: float) -> bool:
    """Strictly: a mean of many ln 2 can round to a hair below it."""
    return loss < COIN_LOSS - 1e-12


def chance_of_passing(n_passed: int, n_eras: int, overlap: int = 1) -> float:
    """That a coin passes at least as many. Eras whose targets overlap share one toss.

    >>> round(chance_of_passing(9, 12), 3), chance_of_passing(9, 12, overlap=4)
    (0.073, 0.5)
    """
    n_tosses = max(n_eras // overlap, 1)
    return float(bdtrc(n_tosses * n_passed // n_eras - 1, n_tosses, 0.5))


def loss_card(panel: EraTable, predictions: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    """Log loss and consistency over these rows, with each era's own loss under `eras`."""
    target, calendar = panel.target, panel.calendar
    eras: list[dict[str, Any]] = [
        {
            "era": calendar.name(number),
            "n_rows": len(own),
            "log_loss": log_loss(target[own], predictions[own]),
        }
        for number, own in by_era(panel.era, rows).items()
    ]
    n_eras, n_passed = len(eras), sum(beats_coin(figures["log_loss"]) for figures in eras)
    n_needed, overlap = math.ceil(LEAST_CONSISTENCY * n_eras), calendar.overlap(panel.era[rows])
    return {
        "n_rows": len(rows),
        "n_eras": n_eras,
        "overlap": overlap,
        "log_loss": log_loss(target[rows], predictions[rows]),
        "consistency": n_passed / n_eras,
        "n_eras_passed": n_passed,
        "n_eras_needed": n_needed,
        "coin_does_as_well": chance_of_passing(n_passed, n_eras, overlap),
        "coin_is_consistent": chance_of_passing(n_needed, n_eras, overlap),
        "eras": eras,
    }
