"""Real prices that need no network."""

from pathlib import Path

import polars as pl

from nextrow.io.files import PathLike, replacing
from nextrow.io.writing import check_suffix, write_table


def write_sample(out: PathLike) -> Path:
    """Write the daily closes of 20 S&P 500 stocks, 1990 to 2022, that ship with skfolio."""
    out = Path(out)
    check_suffix(out)
    from skfolio.datasets import load_sp500_dataset

    prices = pl.from_pandas(load_sp500_dataset().reset_index())
    with replacing(out) as draft:
        write_table(draft, [prices.with_columns(pl.first().cast(pl.Date))])
    return out
