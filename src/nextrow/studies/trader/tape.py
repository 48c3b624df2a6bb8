"""Read trades, each with the quote before it."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field

from nextrow.engine.columns import some_of
from nextrow.engine.errors import NextrowError
from nextrow.io.databento import known_prices, units_a_dollar
from nextrow.io.dates import DateOrder
from nextrow.io.instants import parse_instants
from nextrow.io.sources import open_table
from nextrow.io.table import Decimal, Table
from nextrow.settings import Settings

# After this many trades without a usable quote, the last one says too little.
MAX_QUOTE_AGE = 100

_MAX_JUMP = 1.9


@dataclass(frozen=True)
class Tape:
    """One instrument's trades in order of time. Prices are in dollars."""

    name: str
    symbol: str | None
    spread: float | None  # as the user stated it
    line: np.ndarray  # where each trade stands in the file
    time: np.ndarray  # nanoseconds since 1970
    price: np.ndarray
    size: np.ndarray
    bid: np.ndarray
    ask: np.ndarray
    is_quoted: np.ndarray  # if not, `bid` and `ask` are older, and no order fills at them
    latency: np.ndarray  # seconds from the exchange to the recorder; 0 if unknown
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.time)

    def time_text(self, row: int) -> str:
        return f"{self.time[row].astype('M8[ns]')}Z"


class TapeOptions(Settings):
    spread: Annotated[float, Field(ge=0)] | None = None
    symbol: str | None = None
    decimal: Decimal | None = None
    date_order: DateOrder | None = None
    encoding: str | None = None


def read_tape(source: Any, **reading: Any) -> Tape:
    """Read a file or frame with the columns of Databento's `tbbo` or `mbp` schemas.

    Parameters
    ----------
    spread : dollars; it stands in for the sides of the quote that the file lacks
    symbol : which instrument, if there are several
    decimal, date_order, encoding : as for any table
    """
    options = TapeOptions.parse(reading, "the reading options")
    table, spread = open_table(source, options.decimal, options.encoding), options.spread
    time, price, size = table.require(["ts_event", "price", "size"])
    bid, ask = table.find("bid_px_00", "bid"), table.find("ask_px_00", "ask")
    action, latency = table.find("action"), table.find("ts_in_delta")
    instrument = table.find("symbol", "instrument_id")
    numbers = {name: pl.Float64 for name in (price, size, bid, ask, latency) if name}
    frame, lines, *_ = table.read({c: None for c in (time, action, instrument) if c} | numbers)

    notes: list[str] = []
    keep, symbol = _choose_trades(table, frame, action, instrument, options.symbol, notes)
    frame, lines = frame.filter(keep), lines[keep]
    times = parse_instants(table, frame[time], lines, options.date_order, allow_counts=True)
    order = _order_of_time(times, notes)
    frame, lines, times = frame[order], lines[order], times[order]

    def column(name: str | None) -> np.ndarray:
        return frame[name].to_numpy(writable=True) if name else np.full(len(frame), np.nan)

    prices = _in_dollars(column(price))
    table.refuse(np.isnan(prices), lines, price, "the trade's price is missing or not above 0")
    cause = "the price halves or doubles in one trade; are units or instruments mixed?"
    table.refuse(~_are_near(prices[1:], prices[:-1]), lines[1:], price, cause)
    if spread is not None and spread > 0.1 * prices.min():
        raise table.error(f"a spread of ${spread:g} is over a tenth of the price; give dollars")
    sizes = _read_sizes(table, column(size), lines, size, notes)
    sides = _in_dollars(column(bid)), _in_dollars(column(ask))
    quotes = _complete_quotes(table, prices, *sides, spread, lines, notes)
    delays = np.nan_to_num(column(latency), posinf=0).clip(0) / 1e9
    columns = lines, times, prices, sizes, *quotes, delays
    return Tape(table.name, symbol, spread, *columns, tuple(notes))


def as_tape(ticks: Any, **reading: Any) -> Tape:
    if not isinstance(ticks, Tape):
        return read_tape(ticks, **reading)
    if given := [name for name, value in reading.items() if value is not None]:
        raise NextrowError(f"the tape is already read; give {some_of(given)} to read_tape")
    return ticks


def _choose_trades(
    table: Table,
    frame: pl.DataFrame,
    action: str | None,
    instrument: str | None,
    symbol: str | None,
    notes: list[str],
) -> tuple[np.ndarray, str | None]:
    def words(column: str) -> pl.Series:
        return frame[column].cast(pl.String).str.strip_chars().str.to_uppercase().fill_null("")

    keep = np.ones(len(frame), bool)
    if action:
        keep = words(action).is_in(["T", "TRADE"]).to_numpy()
        if not keep.any():
            raise table.error("no row is a trade, which is marked T", column=action)
        if not keep.all():
            notes.append(f"Rows left out because they are not trades: {(~keep).sum():,}.")
    if not instrument:
        if symbol:
            raise table.error(f"it has no symbol column to find {symbol!r} in")
        return keep, None
    names = words(instrument)
    found = [name for name in names.filter(keep).unique(maintain_order=True) if name]
    if symbol is None:
        if len(found) > 1:
            raise table.error(f"it has trades of {some_of(found)}; choose one with --symbol")
        return keep, next(iter(found), None)
    if symbol.upper() not in found:
        raise table.error(f"it has no trades of {symbol!r}, only of {some_of(found)}")
    return keep & (names == symbol.upper()).to_numpy(), symbol.upper()


def _order_of_time(times: np.ndarray, notes: list[str]) -> np.ndarray:
    rows, steps = np.arange(len(times)), np.diff(times)
    if not (steps < 0).any():
        return rows
    notes.append("The trades were not in order of time, and were sorted.")
    if (steps < 0).sum() > (steps > 0).sum():  # newest first, and so are trades of the same time
        rows = rows[::-1]
    return rows[np.argsort(times[rows], kind="stable")]


def _in_dollars(values: np.ndarray) -> np.ndarray:
    """NaN where there is no price."""
    prices = known_prices(values)
    return np.where(prices > 0, prices / units_a_dollar(prices), np.nan)


def _are_near(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first < _MAX_JUMP * second) & (second < _MAX_JUMP * first)


def _latest(is_known: np.ndarray) -> np.ndarray:
    """The last known row up to each row, or -1."""
    return np.maximum.accumulate(np.where(is_known, np.arange(len(is_known)), -1))


def _read_sizes(
    table: Table, sizes: np.ndarray, lines: np.ndarray, column: str, notes: list[str]
) -> np.ndarray:
    table.refuse((sizes < 0) | (sizes > 1e15), lines, column, "the size is negative or too large")
    is_known = sizes > 0
    if not is_known.any():
        raise table.error("no trade has a size", column=column)
    if not is_known.all():
        notes.append(f"Trades with no size, which take the one before: {(~is_known).sum():,}.")
    latest = _latest(is_known)
    return np.where(latest < 0, 1.0, sizes[latest])


def _complete_quotes(
    table: Table,
    price: np.ndarray,
    bid: np.ndarray,
    ask: np.ndarray,
    spread: float | None,
    lines: np.ndarray,
    notes: list[str],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bid, the ask, and whether they are the row's own. No row borrows from a later one."""
    bid, ask = (np.where(_are_near(side, price), side, np.nan) for side in (bid, ask))
    is_crossed, is_given = bid > ask, bid <= ask
    if is_crossed.sum() > is_given.sum():
        cause = "the bid is above the ask, as on most rows; are the two columns swapped?"
        table.refuse(is_crossed, lines, "", cause)
    if spread is not None:
        bid = np.where(np.isnan(bid), ask - spread, bid)
        ask = np.where(np.isnan(ask), bid + spread, ask)
    latest = _latest(bid <= ask)
    is_stale = np.arange(len(price)) - latest > MAX_QUOTE_AGE
    if spread is not None:
        is_stale |= latest < 0
        bid = np.where(is_stale, price - spread / 2, bid)
        ask = np.where(is_stale, price + spread / 2, ask)
        n_made = ((bid <= ask) & ~is_given).sum()
        notes.append(f"Quotes that rest on the stated spread of ${spread:g}: {n_made:,}.")
    else:
        remedy = "; state a spread in dollars, such as --spread 0.01"
        if not is_given.any():
            lacks = [name for name, side in (("bid", bid), ("ask", ask)) if np.isnan(side).all()]
            named = " or ".join(f"{name} ({name}_px_00)" for name in lacks) or "whole quote"
            raise table.error(f"it has no {named} near the trades' prices{remedy}")
        cause = f"the last {MAX_QUOTE_AGE} trades have a missing or crossed quote{remedy}"
        table.refuse(is_stale, lines, "", cause)
    is_quoted = bid <= ask
    if not is_quoted.all():
        notes.append(
            f"Trades with a missing quote: {(~is_quoted & ~is_crossed).sum():,}; with a crossed "
            f"one: {(~is_quoted & is_crossed).sum():,}. An order waits for the next good quote."
        )
    latest = _latest(is_quoted)
    bid, ask = (np.where(latest < 0, price, side[latest]) for side in (bid, ask))
    return bid, ask, is_quoted
