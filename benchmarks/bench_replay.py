"""Whole replays, batch scoring and start-up, for one bag of the Semper Augustus submission.

The bag is six Torch and four Keras nets with their initial weights. The original loop slices
pandas frames and calls each net eagerly. All is on one thread.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
import torch
from harness import best_seconds, print_machine, print_ratio, seconds_of
from nets import FEATURES, synthetic_rows

import nextrow
from nextrow.models.learner import Training
from nextrow.models.registry import LEARNERS

BAG = {"spike_net": 3, "residual_mlp": 3, "autoencoder_mlp": 3, "filter_resnet": 1}
FIRST_ACTION = (
    "import sys, nextrow; nextrow.load_bundle(sys.argv[1]).stream().step([0] * 130, 0, 1)"
)


def build(kind):
    net = LEARNERS[kind]().build(Training(synthetic_rows()[0]))
    return keras.Model(net.input, net.outputs[0]) if isinstance(net, keras.Model) else net.eval()


def blend(families, logits_of):
    labels = [
        nextrow.middle_mean([1 / (1 + np.exp(-logits_of(net))) for net in nets], axis=0)
        for nets in families.values()
    ]
    return nextrow.middle_mean(np.hstack(labels))


def eager(net, rows):
    return (
        net(rows, training=False) if isinstance(net, keras.Model) else net(torch.tensor(rows))
    ).numpy()


def original_loop(table, families):
    """Without families, it does all but call the models."""
    test, answers = table[["weight", *FEATURES, "date"]].astype(float), []
    sample = pd.DataFrame({"action": 1}, table.index)
    for i in range(len(test)):
        test_df, pred_df = test.iloc[i : i + 1], sample.iloc[i : i + 1].copy()
        row, action = np.nan_to_num(test_df[FEATURES].to_numpy(np.float32)), 0
        if test_df["weight"].item() > 0 and families:
            action = int(blend(families, lambda net, row=row: eager(net, row))[0] >= 0.5)
        pred_df.action = action
        answers.append(pred_df)


def empty_loop(store):
    env = nextrow.make_env(store, out=None)
    env._quiet = True
    for test_df, pred_df in env.iter_test():
        pred_df.iat[0, 0] = int(test_df.to_numpy()[0, 0] > 0)
        env.predict(pred_df)


def compare_loops(label, ours, theirs, goal):
    """Each is a function and its number of rows."""
    seconds = best_seconds({"ours": ours[0], "theirs": theirs[0]}, 2)
    mine, other = 1e6 * seconds["ours"] / ours[1], 1e6 * seconds["theirs"] / theirs[1]
    print(f"{label}: {mine:,.1f} µs a row, against {other:,.1f}")
    print_ratio("rows a second", other / mine, *goal)


def start_up(folder):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "numba")}
    command = [sys.executable, "-c", FIRST_ACTION, folder / "bundle"]
    cold, warm = (seconds_of(lambda: subprocess.check_call(command, env=environment)) for _ in "12")
    print(f"To the first action: {cold:.1f} s cold (goal 20), {warm:.2f} s warm (goal 1.5)")


def main(folder):
    families = {kind: [build(kind) for _ in range(n)] for kind, n in BAG.items()}
    rows = synthetic_rows()[1][:20_000]
    bundle = nextrow.make_bundle(
        families, FEATURES, folder / "bundle", logits=BAG, sample=rows[:2000]
    )
    file = nextrow.make_stand_in(folder / "rows.parquet", days=2, rows=20_000)
    store, table = nextrow.load_data(file), pd.read_parquet(file)
    compare_loops(
        "Whole replay",
        (lambda: nextrow.replay(bundle, store, out=None), len(store)),
        (lambda: original_loop(table[:150], families), 150),
        (80, 150),
    )
    compare_loops(
        "The loop with no model",
        (lambda: empty_loop(store), len(store)),
        (lambda: original_loop(table[:2000], None), 2000),
        (5, 10),
    )

    def own_batch(net):
        if isinstance(net, keras.Model):
            return net.predict(rows, batch_size=2048, verbose=0)
        return np.concatenate([eager(net, part) for part in np.split(rows, 20)])

    days = np.zeros(len(rows))
    np.testing.assert_allclose(bundle.scores(rows, days), blend(families, own_batch), atol=1e-4)
    compare_loops(
        "Batch scoring",
        (lambda: bundle.scores(rows, days), len(rows)),
        (lambda: blend(families, own_batch), len(rows)),
        (1, 2),
    )
    start_up(folder)


if __name__ == "__main__":
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    torch.set_num_threads(1)
    print_machine()
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        main(Path(scratch))
