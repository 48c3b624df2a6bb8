"""Write a day store with one row for each stock at each close."""

from pathlib import Path

import numpy as np

from nextrow.datasets.prices.features import QUARTER
from nextrow.datasets.prices.market import PriceMarket, too_little_history
from nextrow.datasets.prices.reading import PriceGrid, read_prices
from nextrow.datasets.prices.repairs import RepairedDay
from nextrow.datasets.prices.returns import HORIZONS, forward_returns
from nextrow.datasets.schema import DataOptions, Schema
from nextrow.datasets.store_writer import StoreWriter
from nextrow.engine.columns import SYMBOL_ID, TIME_ID, some_of
from nextrow.io.table import Table
from nextrow.progress import progress

_COSTS = "Profits are before costs, and a list of today's stocks leaves out those that failed."
_TWO_STOCKS = "returns are relative to the market, so it needs two stocks or more"


def write_price_store(
    table: Table, options: DataOptions, folder: Path, like: Schema | None
) -> None:
    """`like` is a bundle's schema. Days with less history than it needs then get no rows."""
    grid = read_prices(table, options)
    if len(grid.symbols) < 2:
        raise table.error(_TWO_STOCKS)
    market = PriceMarket(grid.fields, options.splits, like)
    writer = StoreWriter(folder, _schema(market, options))
    repaired, is_open = _write_features(grid, market, writer)
    if not is_open[:-1].any():
        raise table.error(f"a return needs prices on two days, and {_TWO_STOCKS}")
    # Formats 1 and 2 do not say how much history their training had, so only the least is asked.
    n_needed = QUARTER if market.is_raw else market.n_days_needed
    if market.n_days <= n_needed:
        raise table.error(too_little_history(market.n_days, n_needed))

    is_served = is_open & (np.cumsum(is_open) > market.n_days_needed)
    has_row = is_served[:, None] & ~np.isnan(repaired.price)
    returns = np.empty((has_row.sum(), len(HORIZONS)))
    for j, values in enumerate(forward_returns(repaired, is_open)):
        returns[:, j] = values[has_row]
    day, stock = np.nonzero(has_row)
    writer.append(returns=returns, date=grid.days[day], ts_id=np.arange(len(day)), symbol=stock)
    writer.append(order=grid.input_places(day, stock))
    if writer.schema.in_steps:
        writer.append(time=np.zeros(len(day)))  # each day's close is its only time step
    writer.write_keys(grid.keys(day, stock))
    notes = _notes(grid, repaired)
    if market.n_days_needed:
        notes.append(f"Days before {grid.days[day[0]]} are only the features' history.")
    writer.schema = _schema(market, options)
    writer.finish(len(day), notes, grid.symbols)


def _write_features(
    grid: PriceGrid, market: PriceMarket, writer: StoreWriter
) -> tuple[RepairedDay, np.ndarray]:
    """Returns (n_days, n_stocks) arrays up to the last new price, and which days have a market."""
    each_day, is_open, waiting = [], [], np.zeros(0, int)
    has_shown = writer.schema.in_steps and not market.is_raw
    with progress("Computing the features of prices") as report:
        for i, day in enumerate(grid.days):
            repaired, rows = market.step(int(day), {f: grid.fields[f][i] for f in grid.fields})
            each_day.append(repaired)
            is_open.append(rows is not None)
            if rows and market.has_history:
                writer.append(features=rows.features, weight=rows.weight)
                if has_shown:
                    writer.append(shown=rows.shown[waiting])
                waiting = rows.stocks
            report(i / len(grid.days))
    if has_shown:
        writer.append(shown=np.full(len(waiting), np.nan))
    while len(each_day) > 1 and not each_day[-1].is_fresh.any():
        each_day.pop()
    return RepairedDay(*map(np.array, zip(*each_day, strict=True))), np.array(
        is_open[: len(each_day)]
    )


def _schema(market: PriceMarket, options: DataOptions) -> Schema:
    in_steps = options.protocol == "batches"
    remembered = {"day", "symbol", "price", "splits", *["protocol"] * in_steps}
    stocks = {"stocks": ",".join(options.stocks)} if options.stocks else {}
    return Schema(
        kind="prices",
        price_columns=options.model_dump(include=remembered, exclude_none=True) | stocks,
        price_days=(market.first_day, market.n_days),
        features=market.features,
        returns=tuple(HORIZONS),
        horizon=max(HORIZONS.values()),
        time=TIME_ID if in_steps else None,
        symbol=SYMBOL_ID if in_steps else None,
    )


def _notes(grid: PriceGrid, repaired: RepairedDay) -> list[str]:
    notes = [_COSTS, *grid.notes]
    if n_stale := int((~np.isnan(repaired.price) & ~repaired.is_fresh).sum()):
        notes.append(f"Closes that repeat the one before, and are not traded at: {n_stale:,}.")
    if jumps := [f"{grid.symbols[j]} {grid.days[i]}" for i, j in np.argwhere(repaired.removed)]:
        notes.append(
            f"Jumps that were taken out as splits or misprints: {some_of(jumps)}. "
            "If they are real, give --splits keep."
        )
    return notes
