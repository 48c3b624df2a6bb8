import numpy as np
import pandas as pd
import pytest
import torch

from nextrow.studies import trader


@pytest.fixture(scope="session")
def make_frame():
    """Trades at the middle of a quote, a second apart. Any column can be replaced."""

    def make(middle, spread=0.02, **columns):
        middle = np.asarray(middle, float)
        usual = {
            "ts_event": 1_700_000_000 * 10**9 + 10**9 * np.arange(len(middle)),
            "price": middle,
            "size": 100,
            "bid_px_00": middle - spread / 2,
            "ask_px_00": middle + spread / 2,
        }
        return pd.DataFrame(usual | columns)

    return make


@pytest.fixture(scope="session")
def tape():
    return trader.read_tape(trader.synthetic_tape(3000, seed=7, trend=0.5, regime=150))


@pytest.fixture(scope="session")
def split(tape):
    return trader.split_tape(tape)


@pytest.fixture(scope="session")
def small():
    """Settings that train in a second."""
    return {
        "net.d_actor": 16,
        "net.d_critic": 16,
        "net.window": 4,
        "ppo.n_iterations": 20,
        "ppo.n_segments": 16,
        "ppo.segment_length": 64,
        "ppo.learning_rate": 0.01,
        "supervised.n_iterations": 10,
        "sb3.n_iterations": 2,
    }


@pytest.fixture(autouse=True)
def _one_thread():
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(n_threads)
