"""The figures of a strategy, from the ledgers of its seeds on the test stretch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nextrow.metrics.skill import MeanTest, mean_test
from nextrow.studies.trader import simulator
from nextrow.studies.trader.simulator import BOUGHT, EQUITY, ORDERS, SHARES, SOLD, recent_mean
from nextrow.studies.trader.stretches import Stretch
from nextrow.studies.trader.tape import Tape

_N_BLOCKS = 100
_COSTS = {"spread": simulator.SPREAD, "fees": simulator.FEES, "impact": simulator.IMPACT}


def total_test(gains: np.ndarray) -> MeanTest:
    """The total of the gains, with a 95% interval that allows for runs of good and bad luck."""
    blocks = np.array([block.sum() for block in np.array_split(gains, _N_BLOCKS)])
    test = mean_test(_N_BLOCKS * blocks)
    assert test is not None
    return test


def original_reward(tape: Tape, stretch: Stretch, ledger: np.ndarray) -> float:
    """The original study's reward, for comparison. It holds no profit, so doing nothing is best.

    Each order scores minus (slippage + 100 x latency + 0.3 x the root of print size over mean
    size). Slippage is the fill's distance from the print, and the mean is of past prints.
    """
    side, rows = np.diff(ledger[:-1, ORDERS], prepend=0), stretch.rows
    bid, ask, _ = stretch.market.quotes.T
    slippage = side * (np.where(side > 0, ask, bid) - tape.price[rows])
    bulk = (tape.size / recent_mean(tape.size))[rows]
    return float(np.sum(-(slippage + 100 * tape.latency[rows] + 0.3 * np.sqrt(bulk))[side != 0]))


def score(
    tape: Tape, stretch: Stretch, ledgers: Sequence[np.ndarray], agent_gains: np.ndarray
) -> dict[str, Any]:
    """Figures are means over the seeds. `agent_gains` are the agent's, to compare with."""
    market, cash = stretch.market, stretch.market.terms.cash

    def mean(figure: Any) -> Any:
        return np.mean([figure(ledger) for ledger in ledgers], axis=0)

    def drawdown(ledger: np.ndarray) -> float:
        equity = ledger[:, EQUITY]
        return np.max(np.maximum.accumulate(equity).clip(cash) - equity)

    gains, profits = mean(market.gains), [ledger[-1, EQUITY] - cash for ledger in ledgers]
    bid = market.quotes[:, 0]
    # Being long in a rising market is no skill, so a steady position of the same size is set off.
    drift = mean(lambda ledger: ledger[:-1, SHARES].mean()) * np.pad(np.diff(bid), 1)
    own, behind = total_test(gains), total_test(agent_gains - gains)
    return {
        "pnl": np.mean(profits),
        "pnl_low": own.low,
        "pnl_high": own.high,
        "pnl_by_seed": profits,
        "skill_p_value": total_test(gains - drift).p_value,
        "agent_lead": {"pnl": behind.mean, "low": behind.low, "high": behind.high},
        "max_drawdown": mean(drawdown),
        "turnover": mean(lambda ledger: ledger[-1, BOUGHT] + ledger[-1, SOLD]) / cash,
        "n_orders": mean(lambda ledger: np.abs(np.diff(ledger[:, ORDERS], prepend=0)).sum()),
        "mean_position": mean(lambda ledger: ledger[:-1, ORDERS].mean()),
        "costs": {name: mean(lambda ledger, i=i: ledger[-1, i]) for name, i in _COSTS.items()},
        "original_reward": mean(lambda ledger: original_reward(tape, stretch, ledger)),
    }
