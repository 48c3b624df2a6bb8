"""A synthetic feed of order events, with an edge of known strength planted in it.

A hidden mood is down, calm and up in shuffled turns of 5 to 15 minutes. It tilts who takes, and how
much rests on each side, and with `edge` above 0 it also makes the price drift. With `edge` at 0 the
flow is tilted just the same, and the price is a random walk. No real market has so large an edge.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import Field

from nextrow.engine.jit import entry_kernel, kernel
from nextrow.io.files import PathLike, replacing
from nextrow.io.writing import check_suffix, write_table
from nextrow.progress import progress
from nextrow.settings import Settings

_START_MS, _START_CENTS, _SATOSHI = 1_617_235_200_000, 3_000_000, 10**8  # 2021-04-01, $30,000
_STEP_MS, _MOOD_SECONDS = 250, (300, 900)
_NOISE_BPS, _DRIFT_BPS = 1.5, 0.4  # a second
_TRADE_SHARE, _EVENTS_AT_ONCE = 0.06, 400_000

_INITIAL, _PLACE, _CANCEL, _FILL = range(4)
_FIELDS = ("ms", "type", "is_market", "id", "side", "cents", "original", "filled", "left")
_ORDER = np.dtype([(name, "i8") for name in ("id", "side", "cents", "original", "left")])
_COUNTS = np.dtype([(name, "i8") for name in ("ms", "n_orders", "n_out", "n_events")])


class _Market(Settings):
    hours: float = Field(gt=0, le=2400)
    rate: float = Field(ge=1, le=2000)
    edge: float = Field(ge=0, le=10)
    lost_deletes: float = Field(ge=0, le=0.5)
    layout: Literal["gemini", "bitstamp"]
    seed: int = Field(ge=0)


def make_feed(
    out: PathLike,
    *,
    hours: float = 12,
    rate: float = 10,
    edge: float = 1.0,
    lost_deletes: float = 0.0,
    layout: str = "gemini",
    seed: int = 0,
) -> Path:
    """Write a synthetic feed, and return its path.

    Parameters
    ----------
    rate : float
        About this many events a second.
    edge : float
        The strength of the planted drift. 0 gives a random walk.
    lost_deletes : float
        The share of cancels to leave out, as a faulty recorder would.
    layout : {"gemini", "bitstamp"}
    """
    values = {"hours": hours, "rate": rate, "edge": edge, "lost_deletes": lost_deletes}
    market, out = _Market.parse(values | {"layout": layout, "seed": seed}, "the feed"), Path(out)
    check_suffix(out)
    spell = _as_gemini if layout == "gemini" else _as_bitstamp
    with replacing(out) as draft, progress(f"Writing {out}") as report:
        write_table(draft, map(spell, _events(market, report)))
    return out


def _events(market: _Market, report: Callable[[float], None]) -> Iterator[pl.DataFrame]:
    paths, actions, losses = np.random.default_rng(market.seed).spawn(3)
    step = _STEP_MS / 1000
    n_steps, steps_at_once = (
        int(market.hours * 3600 / step) + 1,
        int(_EVENTS_AT_ONCE / (market.rate + 10)),
    )
    orders = np.zeros(2 * int(np.clip(2 * market.rate, 20, 1000)), _ORDER)
    orders["side"] = np.resize([1, -1], len(orders))
    n_turns = int(n_steps * step / _MOOD_SECONDS[0] / 3) + 1
    moods = paths.permuted(np.tile([-1, 0, 1], (n_turns, 1)), axis=1).ravel()
    mood_ends = paths.uniform(*_MOOD_SECONDS, len(moods)).cumsum()
    counts, last_fair = np.zeros(1, _COUNTS), float(_START_CENTS)
    for first in range(0, n_steps, steps_at_once):
        n = min(steps_at_once, n_steps - first)
        mood = moods[mood_ends.searchsorted(step * np.arange(first, first + n))]
        bps = market.edge * _DRIFT_BPS * step * mood + _NOISE_BPS * step**0.5 * paths.normal(size=n)
        fair = last_fair * np.exp(np.cumsum(bps) / 1e4)
        last_fair, done = fair[-1], 0
        while done < n:
            out, counts["n_out"] = np.empty((_EVENTS_AT_ONCE, len(_FIELDS)), np.int64), 0
            seed = actions.integers(2**31)
            done += _trade(
                fair[done:], mood[done:], first + done, market.rate, seed, orders, counts, out
            )
            frame = pl.DataFrame(out[: counts["n_out"][0]], _FIELDS, orient="row")
            frame = frame.with_row_index("event", counts["n_events"][0] - len(frame) + 1)
            is_kept = losses.random(len(frame)) >= market.lost_deletes
            yield frame.filter((frame["type"] != _CANCEL) | pl.Series(is_kept))
        report((first + n) / n_steps)


@entry_kernel
def _trade(
    fair: np.ndarray,
    mood: np.ndarray,
    first_step: int,
    rate: float,
    seed: int,
    orders: np.ndarray,
    all_counts: np.ndarray,
    out: np.ndarray,
) -> int:
    """Write the events of each step, until `out` is nearly full. Give the number of steps done."""
    np.random.seed(seed)  # noqa: NPY002 (numba's own generator, and not numpy's)
    counts = all_counts[0]
    for i in range(len(fair)):
        if counts.n_out + 2 * len(orders) + rate + 10 > len(out):
            return i
        step = first_step + i
        counts.ms = _START_MS + step * _STEP_MS
        # Makers pull the orders that the fair price has reached, and then place them afresh.
        for order in orders:
            if order.left and order.side * (order.cents - fair[i]) >= 0:
                _cancel(order, counts, out)
        for order in orders:
            if not order.left:
                _place(order, _PLACE if step else _INITIAL, fair[i], mood[i], counts, out)
        n_actions = int(min((step + 1) * rate * _STEP_MS / 1000 - counts.n_events, rate) / 2)
        for action in range(max(n_actions, 1 if _uniform() < 0.2 else 0)):
            counts.ms = (
                _START_MS
                + step * _STEP_MS
                + 1
                + int((action + _uniform()) * (_STEP_MS - 1) / max(n_actions, 1))
            )
            if _uniform() < _TRADE_SHARE:
                _take(orders, 1 if _uniform() < 0.5 + 0.25 * mood[i] else -1, counts, out)
            else:
                order = orders[int(_uniform() * len(orders))]
                if order.left:
                    _cancel(order, counts, out)
                _place(order, _PLACE, fair[i], mood[i], counts, out)
    return len(fair)


@kernel
def _uniform() -> float:
    return np.random.random()  # noqa: NPY002


@kernel
def _exponential() -> float:
    return -np.log(1 - _uniform())


@kernel
def _place(order: Any, kind: int, fair: float, mood: int, counts: Any, out: np.ndarray) -> None:
    counts.n_orders += 1
    order.id = 10**9 + counts.n_orders
    order.cents = round(fair * (1 - order.side * (0.3 + 12 * _exponential()) / 1e4))
    size = (0.05 + 0.5 * _exponential()) * (1 + 0.25 * mood * order.side)
    order.original = order.left = int(size * _SATOSHI)
    _write(out, counts, (kind, 0, order.id, order.side, order.cents, order.original, 0, order.left))


@kernel
def _cancel(order: Any, counts: Any, out: np.ndarray) -> None:
    _write(
        out, counts, (_CANCEL, 0, order.id, order.side, order.cents, order.original, 0, order.left)
    )
    order.left = 0


@kernel
def _take(orders: np.ndarray, side: int, counts: Any, out: np.ndarray) -> None:
    """A market order, which trades with the best order of the other side."""
    best, best_key = -1, -np.inf
    for j in range(len(orders)):
        if orders[j].side == -side and orders[j].left and -side * orders[j].cents > best_key:
            best, best_key = j, -side * orders[j].cents
    if best < 0:
        return
    maker = orders[best]
    size = min(maker.left, int((0.01 + 0.3 * _exponential()) * _SATOSHI))
    counts.n_orders += 1
    maker.left -= size
    taker = 10**9 + counts.n_orders
    _write(out, counts, (_PLACE, 1, taker, side, maker.cents, size, 0, size))
    _write(out, counts, (_FILL, 0, maker.id, -side, maker.cents, maker.original, size, maker.left))
    _write(out, counts, (_FILL, 1, taker, side, maker.cents, size, size, 0))


@kernel
def _write(out: np.ndarray, counts: Any, event: tuple[int, ...]) -> None:
    out[counts.n_out, 0] = counts.ms
    for j in range(len(event)):
        out[counts.n_out, j + 1] = event[j]
    counts.n_out += 1
    counts.n_events += 1


def _decimal(count: pl.Expr, n_places: int) -> pl.Expr:
    """A count of cents or satoshi, as an amount."""
    return (count / 10**n_places).round(n_places)


def _word(code: pl.Expr, *words: str) -> pl.Expr:
    return pl.lit(pl.Series(words)).gather(code.cast(pl.UInt32))


def _as_gemini(events: pl.DataFrame) -> pl.DataFrame:
    column, time = pl.col, pl.from_epoch("ms", "ms")
    is_fill, price = column("type") == _FILL, _decimal(column("cents"), 2)
    executed = column("original") - column("left")
    columns = {
        "Event ID": column("event"),
        "Event Date": time.dt.date(),
        "Event Time": time.dt.strftime("%H:%M:%S"),
        "Event Millis": column("ms") % 1000,
        "Order ID": column("id"),
        "Execution Options": pl.lit(None, pl.String),
        "Event Type": _word(column("type"), "Initial", "Place", "Cancel", "Fill"),
        "Symbol": pl.lit("BTCUSD"),
        "Order Type": _word(column("is_market"), "limit", "market"),
        "Side": _word(column("side") > 0, "sell", "buy"),
        "Limit Price (USD)": pl.when(column("is_market") == 0).then(price),
        "Original Quantity (BTC)": _decimal(column("original"), 8),
        "Gross Notional Value (USD)": pl.when(is_fill).then(
            _decimal(column("cents") * column("filled") // _SATOSHI, 2)
        ),
        "Fill Price (USD)": pl.when(is_fill).then(price),
        "Fill Quantity (BTC)": pl.when(is_fill).then(_decimal(column("filled"), 8)),
        "Total Exec Quantity (BTC)": pl.when(executed > 0).then(_decimal(executed, 8)),
        "Remaining Quantity (BTC)": _decimal(column("left"), 8),
        "Avg Price (USD)": pl.when(executed > 0).then(price),
    }
    return events.select(**columns)


def _as_bitstamp(events: pl.DataFrame) -> pl.DataFrame:
    kind, left = pl.col("type"), pl.col("left")
    action = pl.when(kind <= _PLACE).then(0).when((kind == _FILL) & (left > 0)).then(1).otherwise(2)
    return events.select(
        id="id",
        timestamp="ms",
        **{"exchange.timestamp": pl.col("ms") // 1000 * 1000},
        price=_decimal(pl.col("cents"), 2),
        volume=left,
        action=_word(action, "created", "changed", "deleted"),
        direction=_word(pl.col("side") > 0, "ask", "bid"),
    )
