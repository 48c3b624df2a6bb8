import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def walks():
    """Closes of random walks that share a market."""

    def closes(n_days=120, n_stocks=8, seed=0):
        rng = np.random.default_rng(seed)
        moves = 0.015 * rng.normal(size=(n_days, n_stocks)) + 0.01 * rng.normal(size=(n_days, 1))
        days = pd.bdate_range("2018-01-01", periods=n_days, name="Date")
        return pd.DataFrame(100 * np.cumprod(1 + moves, 0), days).add_prefix("S")

    return closes
