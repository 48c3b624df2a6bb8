"""The strategies that follow a rule. Each gives one action for every trade of the tape."""

import numpy as np

from nextrow.studies.trader.simulator import BUY, EQUITY, HOLD, SELL
from nextrow.studies.trader.stretches import TapeSplit

LOOKBACKS = (5, 10, 20, 50, 100, 200, 500, 1000)


def mean_reversion(rsi: np.ndarray) -> np.ndarray:
    return np.select([rsi < 30, rsi > 70], [BUY, SELL], HOLD)


def momentum(price: np.ndarray, lookback: int) -> np.ndarray:
    """Buy while the price is above that of `lookback` trades ago, and sell while it is below."""
    before = price[(np.arange(len(price)) - lookback).clip(0)]
    return np.select([price > before, price < before], [BUY, SELL], HOLD)


def best_lookback(price: np.ndarray, split: TapeSplit) -> int:
    """Momentum gets to learn too: the lookback that earned most before the test."""

    def earned(lookback: int) -> float:
        actions, seen = momentum(price, lookback), (split.train, split.validation)
        return sum(stretch.market.play(actions[stretch.rows])[-1, EQUITY] for stretch in seen)

    return max(LOOKBACKS, key=earned)
