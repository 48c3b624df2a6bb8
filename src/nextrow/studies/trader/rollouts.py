"""Play and judge a policy, given what every action brings from every position.

Prices do not depend on the agent, so the simulator can try them all. Its `rewards` and the orders
held `after`, and the policy's `odds`, are (segments, steps, actions, positions).
"""

import numpy as np

from nextrow.engine.jit import entry_kernel
from nextrow.studies.trader.simulator import BUY, HOLD, SELL


def roll_out(
    after: np.ndarray, odds: np.ndarray, n_rollouts: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The orders held and the actions drawn, (segments, steps, rollouts), from random positions."""
    n_segments, n_steps, _, n_positions = after.shape
    draws = random.random((n_segments, n_steps, n_rollouts))
    orders, actions = np.empty((2, *draws.shape), np.int64)
    orders[:, 0] = random.integers(n_positions, size=(n_segments, n_rollouts))
    _roll_out(after, odds, draws, orders, actions)
    return orders, actions


def gae(
    rewards: np.ndarray,
    after: np.ndarray,
    odds: np.ndarray,
    values: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Generalised advantage estimates for every action, and returns for every position.

    An action moves one order in twenty, so a sampled estimate is mostly luck on the other shares.
    Here the later actions are averaged over, and an action is set against the policy's mean on
    the same prices. That mean does not depend on the action, so it biases nothing.

    `values` and the returns are (segments, steps + 1, positions). The tape goes on after a
    segment, so the last value stands for all that follows.
    """
    action_values, returns = np.empty_like(rewards), values.copy()
    _work_backwards(rewards, after, odds, values, gamma, gae_lambda, action_values, returns)
    return action_values - returns[:, :-1, None], returns


@entry_kernel
def _roll_out(
    after: np.ndarray, odds: np.ndarray, draws: np.ndarray, orders: np.ndarray, actions: np.ndarray
) -> None:
    for s, t, r in np.ndindex(draws.shape):
        if t:
            orders[s, t, r] = after[s, t - 1, actions[s, t - 1, r], orders[s, t - 1, r]]
        # Rounding is left to holding, which is never ruled out.
        draw, p = draws[s, t, r], odds[s, t, :, orders[s, t, r]]
        actions[s, t, r] = BUY if draw < p[BUY] else SELL if draw < p[BUY] + p[SELL] else HOLD


@entry_kernel
def _work_backwards(
    rewards: np.ndarray,
    after: np.ndarray,
    odds: np.ndarray,
    values: np.ndarray,
    gamma: float,
    gae_lambda: float,
    action_values: np.ndarray,
    returns: np.ndarray,
) -> None:
    n_segments, n_steps, n_actions, n_positions = rewards.shape
    for s, steps_back, held in np.ndindex(n_segments, n_steps, n_positions):
        t, mean = n_steps - 1 - steps_back, 0.0
        for action in range(n_actions):
            now, later = (s, t, action, held), (s, t + 1, after[s, t, action, held])
            future = (1 - gae_lambda) * values[later] + gae_lambda * returns[later]
            action_values[now] = rewards[now] + gamma * future
            mean += odds[now] * action_values[now]
        returns[s, t, held] = mean
