"""One time step of 39 rows through an ensemble, against the frameworks' own predict.

Both sides use one thread and fresh rows, and both standardise, predict and blend. Ours also
fills missing values and applies its online corrections. The peers get arrays with nothing missing.
The second day is timed, since on its first a stream also takes the memory for a day's rows.
"""

import time

import lightgbm
import numpy as np
import polars as pl
import torch
from harness import print_latencies, print_machine, print_ratio, row_latencies
from threadpoolctl import threadpool_limits

import nextrow
from nextrow.datasets.schema import Schema
from nextrow.datasets.synthetic import batch_market
from nextrow.engine.ensemble import Blend, Member
from nextrow.engine.online import Updates
from nextrow.features.correction_inputs import with_basis
from nextrow.features.pipeline import fit_pipeline, transformed
from nextrow.models.export.from_lightgbm import lightgbm_program
from nextrow.models.learner import Examples, Training

LABEL, N_STEPS = "responder_6", 400
# (nets, width, blocks, boosters of 200 trees). The first is the quick preset's.
SHAPES = [(3, 128, 3, 3), (3, 128, 2, 0), (10, 224, 4, 0)]


def day(number):
    return batch_market.draw_day(number, np.arange(39), N_STEPS, 0, signal=1, drift=0.5)[0]


def ensemble(store, n_nets, width, n_blocks, n_boosters):
    """The frameworks' predict for an array of rows, and the bundle of the same models."""
    learner, rows = nextrow.ResidualMLP(width=width, n_blocks=n_blocks), np.arange(len(store))
    transforms, _ = fit_pipeline(learner.transforms, store, rows)
    features, labels = transformed(transforms, store, rows), store.resp[:, None].astype("f4")
    ones = np.ones(len(rows), np.float32)
    train, members, nets, boosters = Examples(features, labels, ones, ones, ones), [], [], []

    def add(family, model):
        model, basis = with_basis(model, features[:4000])
        members.append(Member(family, family, transforms, model, basis=basis))

    for seed in range(n_nets):
        trainer = learner.trainer(Training(train, task="regression", seed=seed))
        for batch in rows[:4000].reshape(-1, 500):
            trainer.step(train.take(batch), learner.learning_rate)
        nets.append(trainer.net.eval())
        add("nets", trainer.export())
    for seed in range(n_boosters):
        settings = {"num_leaves": 15, "feature_fraction": 0.3, "max_bin": 63, "verbosity": -1}
        data = lightgbm.Dataset(features, labels[:, 0])
        boosters.append(lightgbm.train(settings | {"seed": seed, "num_threads": 1}, data, 200))
        add("trees", lightgbm_program(boosters[-1]))
    (low, high), (_, shift), (scale, _) = (node.arrays.values() for node in transforms.nodes[-3:])

    def frameworks(values):
        x = (values.clip(low, high) + shift) * scale
        with torch.inference_mode():
            tensor = torch.from_numpy(x)
            families = [[net(tensor).numpy()[:, 0] for net in nets]]
        families += [[b.predict(x, num_threads=1) for b in boosters]] if boosters else []
        trim = len(nets) // 5 or 1
        return np.mean([np.sort(f, axis=0)[trim:-trim].mean(axis=0) for f in families], axis=0)

    schema = Schema(**store.schema.model_dump() | {"returns": (LABEL,)}).model_dump()
    return frameworks, nextrow.Bundle(members, Blend(), schema, updates=Updates(10, 100))


def endpoint(answer):
    """A function that gives Kaggle its frame."""
    return lambda test, lags: pl.DataFrame({"row_id": test["row_id"], LABEL: answer(test, lags)})


def compare(store, shape, must):
    frameworks, bundle = ensemble(store, *shape)
    first, rows = day(1), day(2).fill_null(0).with_row_index("row_id")
    frames = rows.drop(pl.selectors.starts_with("responder")).partition_by("time_id")
    arrays = [frame[bundle.features].to_numpy(order="c") for frame in frames]
    symbols, weights = np.arange(39), np.ones(39)
    error = np.abs(bundle.batch_stream().step(arrays[0], 1, 0, symbols, 1) - frameworks(arrays[0]))

    def after_a_day():
        stream, keys = bundle.batch_stream(), first["time_id", "symbol_id"].to_numpy().T
        stream.step(first, 1, *keys, first["weight"])
        stream.learn(*keys, first[LABEL])
        return stream

    stream, ours = after_a_day(), endpoint(after_a_day().predict)
    theirs = endpoint(lambda test, lags: frameworks(test[bundle.features].to_numpy()))
    contenders = {
        "nextrow, arrays": lambda i: stream.step(arrays[i], 2, i, symbols, weights),
        "the frameworks, arrays": lambda i: frameworks(arrays[i]),
        "nextrow, Polars in and out": lambda i: ours(frames[i], None),
        "the frameworks, Polars in and out": lambda i: theirs(frames[i], None),
    }
    print(
        "{} nets of width {} and {} blocks, and {} boosters".format(*shape),
        f"(largest difference {error.max():.0e}):",
    )
    latencies = row_latencies(contenders, range(N_STEPS))
    print_latencies(latencies)
    p50 = [median for median, _ in latencies.values()]
    print_ratio("arrays", p50[1] / p50[0], must)
    print_ratio("Polars in and out", p50[3] / p50[2])
    began = time.perf_counter()
    stream.learn(rows["time_id"], rows["symbol_id"], rows[LABEL])
    print(f"  a day's update on {len(rows):,} rows takes {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    print_machine()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        training_day = nextrow.load_data(day(0))
        for each in SHAPES:
            compare(training_day, each, must=2)
