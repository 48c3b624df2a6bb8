"""How much more memory a row costs a GRU's job than an MLP's, and what that makes at 47M rows.

    python benchmarks/sequence_memory.py

It counts numpy's arrays at their peak, at two sizes. The table has the competition's nine labels
and few features, since at full size both models read their features from the disk.
"""

import tracemalloc

import numpy as np
import pandas as pd

import nextrow
from nextrow.execution.job_inputs import JobInputs
from nextrow.execution.specs import Goal, Spec
from nextrow.model_selection.folds import Span

N_STEPS, N_SYMBOLS, FULL_SIZE = 968, 39, 47e6
SMALL = {"width": 4, "epochs": 1, "batch_size": 8192, "transforms": []}
MODELS = {
    "MLP": nextrow.ResidualMLP(n_blocks=1, **SMALL),
    "GRU": nextrow.GRU(head_widths=[], **SMALL),
}


def store_of(n_days):
    """One row in a hundred has no weight, so that the GRU sees rows that it does not learn from."""
    keys = np.indices((n_days, N_STEPS, N_SYMBOLS), np.int16).reshape(3, -1).T
    frame = pd.DataFrame(keys, columns=["date_id", "time_id", "symbol_id"])
    labels, rng = [f"y{k}" for k in range(9)], np.random.default_rng(0)
    frame[["feature_0", "feature_1", *labels]] = rng.standard_normal((len(frame), 11), "f4")
    frame["weight"] = (rng.random(len(frame)) > 0.01) * 1.0
    return nextrow.load_data(frame, target=labels, weight="weight")


def train(model, store):
    days = Span(0, int(store.days[-1]))
    spec = Spec(store.fingerprint, model, Goal("regression", "squared", ("y0",)), 0, days)
    inputs = JobInputs(spec, store)
    # Fitting the targets reads a sample, whose fixed cost would hide the growth.
    tracemalloc.reset_peak()
    model.fit(inputs.training())


def peak_bytes(model, store):
    tracemalloc.start()
    train(model, store)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


if __name__ == "__main__":
    stores = [store_of(n_days) for n_days in (1, 40, 80)]
    for name, model in MODELS.items():
        train(model, stores[0])  # imports and compiles
        small, large = (peak_bytes(model, store) for store in stores[1:])
        a_row = (large - small) / (len(stores[2]) - len(stores[1]))
        print(
            f"{name}: {small / 1e9:.2f} GB at {len(stores[1]):,} rows and {large / 1e9:.2f} GB at "
            f"{len(stores[2]):,}: {a_row:.0f} bytes a row, or "
            f"{a_row * FULL_SIZE / 1e9:.1f} GB at 47M"
        )
