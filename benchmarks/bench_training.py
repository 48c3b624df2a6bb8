"""Training rows a second, and the validation loss reached, beside each framework's plain way.

Both sides train the same net for the same epochs on the same synthetic rows, with the same batch
size, optimiser, schedule and threads. Each runs in a fresh process, and pays for building.
"""

import json
import os
import subprocess
import sys
import time

import numpy as np
from harness import print_machine, print_ratio

from nextrow.datasets.synthetic import row_market
from nextrow.models.hardware import cpu_has_bfloat16
from nextrow.models.keras.learners import PlainMLP
from nextrow.models.learner import Examples, Training
from nextrow.models.torch.learners import ResidualMLP

N_TRAIN, N_VALID, BATCH, N_THREADS = 40 * 8192, 100_000, 8192, os.cpu_count()
EPOCHS = {"torch": 3, "keras": 10}
SEEDS = (0, 1, 2)


def examples():
    day = row_market.draw_day(100, N_TRAIN + N_VALID, seed=0, signal=1.0)
    order = np.random.default_rng(0).permutation(len(day.weight))
    features = (np.nan_to_num(day.features).clip(-12, 12) / 2)[order]
    ones = np.ones(len(order), np.float32)
    rows = Examples(features, (day.returns[order] > 0).astype(np.float32), ones, ones, ones)
    return rows.take(np.arange(N_TRAIN)), rows.take(np.arange(N_TRAIN, len(order)))


def plain_torch(learner, training):
    import torch
    from torch import nn

    from nextrow.models.torch.layers import ByteDropout, NormalisedBlock, QuickLinear

    torch.manual_seed(training.seed)
    net = learner.build(training)
    stock = {QuickLinear: nn.Linear, NormalisedBlock: nn.Sequential}
    for parent in net.modules():
        for name, child in parent.named_children():
            if isinstance(child, ByteDropout):
                setattr(parent, name, nn.Dropout(learner.dropout))
            child.__class__ = stock.get(type(child), type(child))
    X, y = torch.from_numpy(training.train.features), torch.from_numpy(training.train.targets)
    optimiser = torch.optim.Adam(net.parameters(), learner.learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(
        optimiser, learner.epochs * len(X) // BATCH
    )
    for _ in range(learner.epochs):
        for rows in torch.randperm(len(X)).split(BATCH):
            loss = nn.functional.binary_cross_entropy_with_logits(net(X[rows]), y[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    net.eval().requires_grad_(False)
    return lambda features: net(torch.from_numpy(features)).sigmoid().numpy()


def plain_keras(learner, training):
    import keras

    from nextrow.models.keras import networks
    from nextrow.models.keras.rectified_adam import RectifiedAdam

    def stock_block(activation="linear", dropout=0.0):
        norm, layers = keras.layers.BatchNormalization(momentum=0.9), keras.layers
        return lambda x: layers.Dropout(dropout)(layers.Activation(activation)(norm(x)))

    keras.utils.set_random_seed(training.seed)
    networks.NormalisedBlock = stock_block
    net, (X, y, *_) = learner.build(training), training.train
    schedule = keras.optimizers.schedules.CosineDecay(
        learner.learning_rate, learner.epochs * len(X) // BATCH
    )
    net.compile(RectifiedAdam(schedule), keras.losses.BinaryCrossentropy(from_logits=True))
    net.fit(X, y, batch_size=BATCH, epochs=learner.epochs, verbose=0)
    return lambda features: keras.ops.sigmoid(net(features)).numpy()


def measure(framework, way, seed):
    __import__(f"nextrow.models.{framework}.trainer")
    (train, valid), learner = examples(), PlainMLP(epochs=EPOCHS["keras"])
    if framework == "torch":
        learner = ResidualMLP(epochs=EPOCHS["torch"], bfloat16=way == "bfloat16")
    training, began = Training(train, seed=int(seed), n_threads=N_THREADS), time.perf_counter()
    if way == "plain":
        predict = {"torch": plain_torch, "keras": plain_keras}[framework](learner, training)
    else:
        predict = learner.fit(training).predict
    speed = learner.epochs * N_TRAIN / (time.perf_counter() - began)
    print(json.dumps([speed, Training(valid).mean_loss(predict(valid.features), valid)]))


def compare(framework, goals):
    from nextrow.execution.processes import WORKER_ENVIRONMENT

    print(f"{framework} training, {N_THREADS} threads; mean and standard error, {len(SEEDS)} seeds")
    speeds = {}
    for way in ("plain", *goals):
        # Jobs always run in workers, so ours gets their environment.
        environment = os.environ | ({} if way == "plain" else WORKER_ENVIRONMENT)
        results = [
            subprocess.check_output(
                [sys.executable, __file__, framework, way, str(seed)],
                env=environment,
                stderr=subprocess.DEVNULL,
            )
            for seed in SEEDS
        ]
        each_speed, losses = np.transpose([json.loads(result) for result in results])
        speeds[way], error = each_speed.mean(), losses.std(ddof=1) / len(SEEDS) ** 0.5
        print(f"  {way:<10}{speeds[way]:10,.0f} rows/s   loss {losses.mean():.5f} ± {error:.5f}")
    for way, goal in goals.items():
        print_ratio(f"{way} against plain", speeds[way] / speeds["plain"], *goal)


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(*sys.argv[1:])
    else:
        print_machine()
        fast = cpu_has_bfloat16()
        compare("torch", {"float32": (2, 3)} | ({"bfloat16": (3.7, 5)} if fast else {}))
        compare("keras", {"float32": (1.5, 3)})
