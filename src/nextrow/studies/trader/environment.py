"""The simulator as a Gymnasium environment."""

from typing import Any

import numpy as np

from nextrow.engine.errors import NextrowError
from nextrow.extras import require
from nextrow.studies.trader import simulator
from nextrow.studies.trader.inputs import LIMIT, NAMES
from nextrow.studies.trader.simulator import ACTIONS, FIELDS, ORDERS
from nextrow.studies.trader.stretches import Stretch

require("gymnasium", "The trading environment")

import gymnasium  # noqa: E402


class TradingEnv(gymnasium.Env):
    """Hold (0), buy (1) or sell (2) after each trade of a stretch.

    An observation is the 17 scaled inputs and the position, from -1 (flat) to 1 (at the cap).
    The reward is the change in the account's value, in dollars.

    By default an episode starts flat, covers the stretch, and ends by selling what is left, so its
    rewards add up to the reported profit. With `episode_length` it starts at a random trade with
    a random position, and its end is a truncation.
    """

    def __init__(self, stretch: Stretch, episode_length: int | None = None) -> None:
        if episode_length is not None and not 1 <= episode_length <= len(stretch):
            raise NextrowError(
                f"episode_length is {episode_length}; it must be from 1 to {len(stretch):,}"
            )
        self.observation_space = gymnasium.spaces.Box(-LIMIT, LIMIT, (len(NAMES) + 1,))
        self.action_space = gymnasium.spaces.Discrete(len(ACTIONS))
        self._inputs, self._episode_length = stretch.history[stretch.start :], episode_length
        self._market, self._account = stretch.market, np.zeros(len(FIELDS))
        self._state = stretch.market.quotes, stretch.market.rules, self._account
        self._positions = position_inputs(stretch.market.terms.max_orders)
        self._t = self._end = 0

    @property
    def account(self) -> dict[str, float]:
        return dict(zip(FIELDS, self._account.tolist(), strict=True))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._t, self._end, n_orders = 0, len(self._market), 0
        if self._episode_length:
            self._t = int(self.np_random.integers(self._end - self._episode_length + 1))
            self._end = self._t + self._episode_length
            n_orders = int(self.np_random.integers(len(self._positions)))
        simulator.open_account(*self._state, self._t, n_orders)
        return self._observe(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._t >= self._end:
            raise gymnasium.error.ResetNeeded("no episode is running; call reset()")
        if action not in (0, 1, 2):
            raise NextrowError(f"the action is {action!r}; it must be 0, 1 or 2")
        reward = simulator.step(*self._state, self._t, int(action))
        self._t += 1
        is_over, is_cut = self._t == self._end, self._episode_length is not None
        if is_over and not is_cut:
            reward += simulator.close_account(*self._state)
        return self._observe(), reward, is_over and not is_cut, is_over and is_cut, {}

    def _observe(self) -> np.ndarray:
        return np.concatenate([self._inputs[self._t], self._positions[int(self._account[ORDERS])]])


def position_inputs(max_orders: int) -> np.ndarray:
    """The last value of an observation, for each number of orders held."""
    return np.linspace(-1, 1, max_orders + 1, dtype=np.float32)[:, None]
