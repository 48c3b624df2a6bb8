"""The one execution simulator. `step` is all of it; the rest are loops over `step`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from nextrow.engine.errors import NextrowError
from nextrow.engine.jit import entry_kernel
from nextrow.studies.trader.config import Terms
from nextrow.studies.trader.tape import Tape

ACTIONS = ("hold", "buy", "sell")
HOLD, BUY, SELL = range(3)

# An account is an array of these. The last five are running totals.
FIELDS = ("cash", "shares", "orders", "equity", "spread", "fees", "impact", "bought", "sold")
CASH, SHARES, ORDERS, EQUITY, SPREAD, FEES, IMPACT, BOUGHT, SOLD = range(len(FIELDS))

Rules = tuple[float, float, float, float]

_RECENT_TRADES = 1000


@dataclass(frozen=True)
class Venue:
    """What an order meets after each trade of a stretch of tape.

    An order fills at the next good quote of a later time. Prints that share a time are one
    sweep of the book, and nobody can get in between them.
    """

    quotes: np.ndarray  # (steps, 3): bid, ask, and the impact a share of an order of one share
    terms: Terms

    @classmethod
    def from_tape(cls, tape: Tape, terms: Terms, start: int = 0, stop: int | None = None) -> Self:
        """Step `t` answers trade `start + t`. Nothing from `stop` on is used."""
        quoted = start + np.flatnonzero(tape.is_quoted[start:stop])
        following = np.searchsorted(tape.time[quoted], tape.time[start:stop], side="right")
        fills = quoted[following[following < len(quoted)]]
        # The square-root law: volatility times the root of the order's size in usual trades.
        middle = (tape.bid + tape.ask) / 2
        variance = recent_mean(np.diff(middle, prepend=middle[0]) ** 2)
        impact = terms.impact * np.sqrt(variance / recent_mean(tape.size))
        quotes = np.column_stack([tape.bid[fills], tape.ask[fills], impact[fills]])
        if len(fills) and (dearest := quotes[:, 1].max()) > terms.order_value:
            raise NextrowError(
                f"{tape.name}: an order of ${terms.order_value:,.2f} buys no share at "
                f"${dearest:,.2f}; raise terms.cash or terms.order_share"
            )
        return cls(quotes, terms)

    def __len__(self) -> int:
        return len(self.quotes)

    @property
    def rules(self) -> Rules:
        """The terms as the kernels take them."""
        terms = self.terms
        return float(terms.cash), terms.order_value, float(terms.max_orders), float(terms.fee)

    def play(self, actions: np.ndarray) -> np.ndarray:
        """The account after each step, and then after selling what is left: (steps + 1, fields).

        `actions` has one action a step, or one for each step and number of orders held.
        """
        shape = len(self), self.terms.max_orders + 1
        if actions.shape not in (shape, shape[:1]) or not np.isin(actions, (HOLD, BUY, SELL)).all():
            raise NextrowError(f"actions must be 0, 1 or 2, in the shape {shape[:1]} or {shape}")
        table = np.empty(shape, np.int8)
        table[:] = actions.reshape(len(self), -1)
        ledger = np.empty((len(self) + 1, len(FIELDS)))
        _play(self.quotes, self.rules, table, ledger)
        return ledger

    def gains(self, ledger: np.ndarray) -> np.ndarray:
        """The change in the account's value at each row of a ledger."""
        return np.diff(ledger[:, EQUITY], prepend=self.terms.cash)

    def outcomes(self, starts: np.ndarray, n_steps: int) -> tuple[np.ndarray, np.ndarray]:
        """The reward of every action from every position, and the orders held after it.

        Both are (segments, steps, actions, positions), for segments that begin at `starts`.
        Held orders are sized at the last bid, as in `open_account`.
        """
        shape = len(starts), n_steps, len(ACTIONS), self.terms.max_orders + 1
        rewards, after = np.empty(shape, np.float32), np.empty(shape, np.int64)
        _try_all(self.quotes, self.rules, starts, np.empty(len(FIELDS)), rewards, after)
        return rewards, after


def recent_mean(values: np.ndarray) -> np.ndarray:
    return pl.Series(values).ewm_mean(span=_RECENT_TRADES).to_numpy()


@entry_kernel
def open_account(
    quotes: np.ndarray, rules: Rules, account: np.ndarray, t: int, n_orders: int
) -> None:
    """Start before step `t` with some orders already held, as a training episode may."""
    cash, order_value, _, _ = rules
    mark = quotes[max(t - 1, 0), 0]
    account[:] = 0.0
    account[ORDERS], account[SHARES] = n_orders, n_orders * np.floor(order_value / mark)
    account[CASH], account[EQUITY] = cash - account[SHARES] * mark, cash


@entry_kernel
def step(quotes: np.ndarray, rules: Rules, account: np.ndarray, t: int, action: int) -> float:
    """Carry out an action, if the account allows it. Give the change in its value at the bid."""
    _, order_value, max_orders, fee = rules
    bid, ask, unit_impact = quotes[t, 0], quotes[t, 1], quotes[t, 2]
    side, shares = 0, 0.0
    if action == BUY and account[ORDERS] < max_orders:
        side, shares = 1, np.floor(order_value / ask)
    elif action == SELL and account[ORDERS] > 0:
        side, shares = -1, np.floor(account[SHARES] / account[ORDERS])
    if side:
        value = shares * (ask if side > 0 else bid)
        fees, impact = shares * fee, shares * unit_impact * np.sqrt(shares)
        outlay = side * value + fees + impact
        if side < 0 or outlay <= account[CASH]:
            account[CASH] -= outlay
            account[SHARES] += side * shares
            account[ORDERS] += side
            account[SPREAD] += shares * (ask - bid) / 2
            account[FEES] += fees
            account[IMPACT] += impact
            account[BOUGHT if side > 0 else SOLD] += value
    before, account[EQUITY] = account[EQUITY], account[CASH] + account[SHARES] * bid
    return account[EQUITY] - before


@entry_kernel
def close_account(quotes: np.ndarray, rules: Rules, account: np.ndarray) -> float:
    """Sell what is left, order by order, at the last quote."""
    reward = 0.0
    while account[ORDERS] > 0:
        reward += step(quotes, rules, account, len(quotes) - 1, SELL)
    return reward


@entry_kernel
def _play(quotes: np.ndarray, rules: Rules, table: np.ndarray, ledger: np.ndarray) -> None:
    account = ledger[-1]
    open_account(quotes, rules, account, 0, 0)
    for t in range(len(quotes)):
        step(quotes, rules, account, t, np.int64(table[t, int(account[ORDERS])]))
        for field in range(len(account)):
            ledger[t, field] = account[field]
    close_account(quotes, rules, account)


@entry_kernel
def _try_all(
    quotes: np.ndarray,
    rules: Rules,
    starts: np.ndarray,
    account: np.ndarray,
    rewards: np.ndarray,
    after: np.ndarray,
) -> None:
    for s, t, action, held in np.ndindex(rewards.shape):
        open_account(quotes, rules, account, starts[s] + t, held)
        rewards[s, t, action, held] = step(quotes, rules, account, starts[s] + t, action)
        after[s, t, action, held] = account[ORDERS]
