"""The loop of training and early stopping that every strategy that learns goes through."""

import copy
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nextrow.engine.errors import NextrowError
from nextrow.progress import Report
from nextrow.studies.trader.config import Schedule
from nextrow.studies.trader.simulator import Venue
from nextrow.studies.trader.stretches import Stretch, TapeSplit

_CAUTION = 2.0  # standard errors


class Learned(NamedTuple):
    test_actions: np.ndarray
    weights: dict[str, np.ndarray]
    log: list[dict[str, float]]  # a row an iteration
    best_iteration: int
    validation_score: float
    cpu_seconds: float
    attention: np.ndarray | None = None  # the agent's, over the test stretch


def cautious_profit(market: Venue, actions: np.ndarray) -> tuple[float, float]:
    """The profit after costs, and that profit less two standard errors.

    Out of many checkpoints, some earn by luck. The second figure ranks those below staying flat.
    """
    gains = market.gains(market.play(actions))
    return float(gains.sum()), float(gains.sum() - _CAUTION * np.sqrt(np.sum(gains**2)))


def learn(
    split: TapeSplit,
    schedule: Schedule,
    module: Any,
    iterate: Callable[[float], dict[str, float]],
    act: Callable[[Stretch], np.ndarray],
    report: Report,
) -> Learned:
    """Train `module`, and leave it at its best cautious profit on the validation stretch.

    `iterate` takes the share of the schedule that is done, and gives figures to log. `act` gives
    the module's actions. It meets the test stretch once, after the weights are chosen.
    """
    began, log = time.process_time(), []
    best_score, best_iteration, best_weights, n_idle_checks = -np.inf, 0, {}, 0
    for iteration in range(1, schedule.n_iterations + 1):
        log.append({"iteration": iteration, **iterate((iteration - 1) / schedule.n_iterations)})
        report(iteration / schedule.n_iterations)
        if not np.isfinite(list(log[-1].values())).all():
            raise NextrowError(f"it diverged in iteration {iteration}; lower its learning_rate")
        if iteration % schedule.check_every and iteration < schedule.n_iterations:
            continue
        profit, score = cautious_profit(split.validation.market, act(split.validation))
        log[-1] |= {"validation_pnl": profit, "validation_score": score}
        n_idle_checks = 0 if score > best_score else n_idle_checks + 1
        if score >= best_score:  # of equals, the one that has learned for longest
            best_score, best_iteration = score, iteration
            best_weights = copy.deepcopy(module.state_dict())
        if n_idle_checks >= schedule.patience:
            break
    module.load_state_dict(best_weights)
    seconds = time.process_time() - began
    weights = {name: tensor.numpy() for name, tensor in best_weights.items()}
    return Learned(act(split.test), weights, log, best_iteration, best_score, seconds)
