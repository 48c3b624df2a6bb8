"""Allocate by a forecast, and score the whole method and its baselines on hidden labels."""

from typing import Any

import numpy as np

from nextrow.progress import Report, ignore
from nextrow.studies.allocation import baselines
from nextrow.studies.allocation.allocator import (
    Limits,
    best_allocation,
    mean_allocation,
    ramp_allocation,
)
from nextrow.studies.allocation.gain import Gain
from nextrow.studies.allocation.masking import HiddenLabels, describe_pattern
from nextrow.studies.allocation.options import Options, Rule
from nextrow.studies.allocation.panel import EntityPanel
from nextrow.studies.allocation.refill import FilledPanel, forecast

_RAMP_WIDTHS = np.geomspace(0.01, 2, 20).tolist()
_N_GAIN_DRAWS = 500


def forecast_with(
    panel: EntityPanel, options: Options, n_threads: int = 1, report: Report = ignore
) -> FilledPanel:
    return forecast(
        panel, options.learner, look_ahead=options.look_ahead, n_rounds=options.rounds,
        seed=options.seed, report=report,
    )  # fmt: skip


def allocate(
    filled: FilledPanel, panel: EntityPanel, gain: Gain, limits: Limits, options: Options
) -> dict[Rule, np.ndarray]:
    """What each of the panel's test rows gets, under each rule."""
    # Drawing in the panel's order keeps the file's order of rows from moving the answer.
    order, rng = np.lexsort(panel.test), np.random.default_rng(options.seed)
    rows, back = (panel.test[0][order], panel.test[1][order]), np.argsort(order)
    draws = (gain(filled.draw(rows, rng))[back] for _ in range(_N_GAIN_DRAWS))
    mean, gains = mean_allocation(draws, limits), gain(filled.values[panel.test])
    # The ramp that is nearest to the mean is the one with the least expected error.
    widths = [options.ramp_width] if options.ramp_width else _RAMP_WIDTHS
    ramp = min((ramp_allocation(gains, limits, w) for w in widths), key=lambda r: rmse(r, mean))
    return {"mean": mean, "ramp": ramp, "hard": best_allocation(gains, limits)}


def score_trial(
    trial: HiddenLabels,
    options: Options,
    gain: Gain,
    limits: Limits,
    n_threads: int = 1,
    report: Report = ignore,
) -> dict[str, Any]:
    """The errors of each rule, baseline and round. `limits` are the real test's."""
    panel, truth = trial
    limits, true_gains = limits.scaled_to(panel.protected[panel.test]), gain(truth)
    best = best_allocation(true_gains, limits)

    def card(predicted: np.ndarray, allocation: np.ndarray | None = None) -> dict[str, float]:
        allocation = best_allocation(gain(predicted), limits) if allocation is None else allocation
        error, allocation_error = rmse(predicted, truth), rmse(allocation, best)
        return {
            "rmse": error,
            "allocation_rmse": allocation_error,
            "score": 0.8 * error + 0.2 * options.error_weight * allocation_error,
            "gain_lost": float((best - allocation) @ true_gains),
            "gain_possible": float(best @ true_gains),
        }

    filled = forecast_with(panel, options, report=report)
    predicted = filled.values[panel.test]
    allocations = allocate(filled, panel, gain, limits, options)
    simple = {
        "peers_alone": forecast(panel, None, look_ahead=options.look_ahead).values[panel.test],
        "nearest_paths": baselines.nearest_paths(panel),
        "interpolation": baselines.interpolation(panel),
        "last_known": baselines.last_known(panel),
        "raw_columns": baselines.raw_columns(panel, options.learner, options.seed),
    }
    return {
        "n_rows": len(truth),
        "pattern": describe_pattern(panel),
        "rules": {rule: card(predicted, units) for rule, units in allocations.items()},
        "baselines": {name: card(values) for name, values in simple.items()},
        "round_rmse": [rmse(values[panel.test], truth) for values in filled.rounds],
        "rows": {"truth": truth, "predicted": predicted},
    }


def mean_of(figures: list[Any]) -> Any:
    """The mean of several like trees of figures.

    >>> mean_of([{"a": [1, 2]}, {"a": [3, 2]}])
    {'a': [2.0, 2.0]}
    """
    if isinstance(figures[0], dict):
        return {key: mean_of([tree[key] for tree in figures]) for key in figures[0]}
    return np.mean(figures, axis=0).tolist()


def rmse(values: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean((values - truth) ** 2)))
