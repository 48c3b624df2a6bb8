"""Each public function that is not a command, at a usual size and at ten times that.

The memory is the most that a call allocates through Python and numpy, beside its inputs.
"""

import os
import tempfile
import tracemalloc
from contextlib import redirect_stdout

import lightgbm
import numpy as np
import pandas as pd
from harness import best_seconds, print_machine

import nextrow

USUAL_ROWS, N_FEATURES, DAY_ROWS = 300_000, 130, 600


def calls_on(n_rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, N_FEATURES), np.float32)
    X[::7, ::3] = np.nan
    date, weight, resp = np.arange(n_rows) // DAY_ROWS, rng.random(n_rows), X[:, 1] / 100
    names = [f"feature_{j}" for j in range(N_FEATURES)]
    frame = pd.DataFrame(X, columns=names).assign(date=date, weight=weight, resp=resp)
    trees = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X[:5000], X[:5000, 2] > 0), 50)
    compiled, bundle = nextrow.compile_model(trees), nextrow.make_bundle({"trees": trees}, names)
    store, scores = nextrow.load_data(frame), np.ascontiguousarray(X[:, 1::3][:, :20])

    def load_afresh():
        with tempfile.TemporaryDirectory() as os.environ["NEXTROW_CACHE"]:
            nextrow.load_data(frame)

    def replay_loop():
        env, stream = nextrow.make_env(store, days=f"0-{date[-1] // 50}", out=None), bundle.stream()
        for test, answer in env.iter_test():
            answer.action = stream.step(test)
            env.predict(answer)

    def split(splitter):
        return lambda: sum(1 for _ in splitter.split(X, groups=date))

    return {
        "utility": lambda: nextrow.utility(date, weight, resp, weight > 0.5),
        "middle_mean, 20 members": lambda: nextrow.middle_mean(scores),
        "PurgedGroupSplit": split(nextrow.PurgedGroupSplit()),
        "CombinatorialPurgedSplit": split(nextrow.CombinatorialPurgedSplit()),
        "fill_past_day_mean": lambda: nextrow.fill_past_day_mean(X, date),
        "load_data, from a frame": load_afresh,
        "compile_model().predict, 50 trees": lambda: compiled.predict(X),
        "make_env and stream.step, 2% of the days": replay_loop,
    }


def measure(call):
    with redirect_stdout(None):
        (seconds,) = best_seconds({"call": call}, n_turns=2).values()
        tracemalloc.start()
        call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{seconds:.3f} s, {peak / 1e6:,.0f} MB"


if __name__ == "__main__":
    print_machine()
    columns = []
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as os.environ["NEXTROW_CACHE"]:
            columns.append({name: measure(c) for name, c in calls_on(times * USUAL_ROWS).items()})
    print(f"  {'':<48}{USUAL_ROWS:>17,} rows{'ten times':>22}")
    for name, usual in columns[0].items():
        print(f"  {name:<48}{usual:>22}{columns[1][name]:>22}")
