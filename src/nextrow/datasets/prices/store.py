"""Write a day store with one row for each stock at each close."""

from pathlib import Path

import numpy as np

from nextrow.datasets.prices.features import QUARTER, YEAR, features_and_weights
from nextrow.datasets.prices.reading import PriceGrid, read_prices
from nextrow.datasets.prices.repairs import RepairedDay, Repairer
from nextrow.datasets.prices.returns import HORIZONS, forward_returns
from nextrow.datasets.schema import DataOptions, Schema
from nextrow.datasets.store import StoreWriter
from nextrow.engine.columns import SYMBOL_ID, TIME_ID, some_of
from nextrow.io.table import Table

_COSTS = "Profits are before costs, and a list of today's stocks leaves out those that failed."


def write_price_store(
    table: Table, options: DataOptions, folder: Path, like: Schema | None
) -> None:
    grid = read_prices(table, options)
    repairer = Repairer(keeps_jumps=options.splits == "keep")
    each_day = (
        repairer.step({field: values[day] for field, values in grid.fields.items()})
        for day in range(len(grid.days))
    )
    repaired = RepairedDay(*map(np.array, zip(*each_day, strict=True)))
    # A day on which nothing has a new price is a holiday, and one stock alone is no market.
    n_days = len(np.trim_zeros(repaired.is_fresh.any(axis=1), "b"))
    repaired = RepairedDay(*(values[:n_days] for values in repaired))
    is_open = repaired.is_fresh.sum(axis=1) > 1
    if not is_open[:-1].any():
        raise table.error("a return needs prices on two days, for two stocks or more")

    bars = {field: values[:n_days] for field, values in grid.fields.items()}
    bars |= {"price": repaired.price} | ({"volume": repaired.volume} if "volume" in bars else {})
    features, weight = features_and_weights({k: values[is_open] for k, values in bars.items()})
    day, stock = np.nonzero(~np.isnan(repaired.price) & is_open[:, None])
    weight = weight * repaired.is_fresh[day, stock]
    open_days = grid.days[:n_days][is_open]
    first_day = _first_day_served(table, open_days, like)
    is_kept = (day < n_days - 1) & (grid.days[day] >= first_day)
    day, stock, n_rows = day[is_kept], stock[is_kept], int(is_kept.sum())
    values = np.column_stack(list(features.values()))[is_kept]
    values[np.isinf(values)] = np.nan

    is_batched = options.protocol == "batches"
    remembered = {"day", "symbol", "price", "splits", *["protocol"] * is_batched}
    schema = Schema(
        kind="prices",
        price_columns=options.model_dump(include=remembered, exclude_none=True),
        price_days=(int(open_days[0]), len(open_days)),
        features=tuple(features),
        returns=tuple(HORIZONS),
        horizon=max(HORIZONS.values()),
        time=TIME_ID if is_batched else None,
        symbol=SYMBOL_ID if is_batched else None,
    )
    writer = StoreWriter(folder, schema)
    writer.append(
        date=grid.days[day],
        ts_id=np.arange(n_rows),
        symbol=stock,
        weight=weight[is_kept],
        returns=np.column_stack([each[day, stock] for each in forward_returns(repaired, is_open)]),
        features=values,
    )
    if is_batched:
        writer.append(time=np.zeros(n_rows))  # each day's close is its only time step
    notes = _notes(grid, repaired)
    if first_day > open_days[0]:
        notes.append(f"The days before {first_day} are the features' history, and have no rows.")
    writer.finish(n_rows, notes, grid.symbols)


def _first_day_served(table: Table, days: np.ndarray, like: Schema | None) -> int:
    """The first day whose features have as much history as they had for the bundle `like`."""
    if like is None:
        return days[0]
    if like.price_days is None:  # formats 1 and 2 do not say, so only the least is asked
        n_needed, n_skipped = QUARTER, 0
    elif days[0] <= like.price_days[0]:
        return days[0]
    else:
        n_trained = like.price_days[1]
        n_needed = n_skipped = YEAR if n_trained > YEAR else min(QUARTER, n_trained - 1)
    if len(days) <= n_needed + 1:
        raise table.error(
            f"it has {len(days)} days of prices, and the bundle's features look {n_needed} days "
            f"back; give a file that starts {n_needed} trading days before the first day to answer"
        )
    return days[n_skipped]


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
