"""A synthetic tape, with a trend of known strength or with none."""

from pathlib import Path

import numpy as np
import polars as pl

from nextrow.engine.errors import NextrowError
from nextrow.io.files import PathLike, replacing
from nextrow.io.writing import check_suffix, write_table

MAX_TRADES = 5_000_000
TREND, REGIME_LENGTH = 0.15, 400

_FIRST_PRICE, _VOLATILITY = 190.0, 4e-5  # about those of a large US stock, from trade to trade
_OPEN = np.datetime64("2024-01-02T14:30", "ns").astype(np.int64)
_MEAN_WAIT_NS, _CENT = 0.39e9, 10**7


def synthetic_tape(
    n_trades: int = 60_000, *, seed: int = 0, trend: float = TREND, regime: int = REGIME_LENGTH
) -> pl.DataFrame:
    """Trades with the quote before each, in the layout of Databento's `tbbo`.

    The log price drifts up or down by `trend` standard deviations a trade, and the direction
    turns at random, on average every `regime` trades. A `trend` of 0 gives a random walk. Sizes,
    sides and waits are noise, so only past prices tell of the drift.
    """
    limits = {
        "the number of trades": (n_trades, 1, MAX_TRADES),
        "the seed": (seed, 0, 2**32),
        "the trend": (trend, 0, 1),
        "the regime length": (regime, 2, 10_000),
    }
    for name, (value, least, most) in limits.items():
        if not least <= value <= most:
            raise NextrowError(f"{name} is {value:,}; it must be from {least:,} to {most:,}")
    random = np.random.default_rng(seed)
    n_turns = np.cumsum(random.random(n_trades) < 1 / regime) + random.integers(2)
    moves = trend * (1 - 2 * (n_turns % 2)) + random.standard_normal(n_trades)
    cents = 100 * _FIRST_PRICE * np.exp(_VOLATILITY * np.cumsum(moves))
    spread = random.choice([1, 2, 3], n_trades, p=[0.75, 0.2, 0.05])
    bid = np.maximum(np.rint(cents - spread / 2), 1).astype(np.int64)
    is_buy = random.random(n_trades) < 0.5
    waits = 1 + random.exponential(_MEAN_WAIT_NS, n_trades).astype(np.int64)
    return pl.DataFrame(
        {
            "ts_event": _OPEN + np.cumsum(waits),
            "action": "T",
            "side": np.where(is_buy, "B", "A"),
            "price": _CENT * (bid + spread * is_buy),
            "size": np.ceil(random.lognormal(4, 1, n_trades)).astype(np.int64),
            "bid_px_00": _CENT * bid,
            "ask_px_00": _CENT * (bid + spread),
            "symbol": "SYNTHETIC",
        }
    )


def write_tape(tape: pl.DataFrame, out: PathLike) -> Path:
    path = Path(out)
    check_suffix(path)
    with replacing(path) as draft:
        write_table(draft, [tape])
    return path
