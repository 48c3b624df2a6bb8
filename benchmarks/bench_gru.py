"""A time step through six GRUs, and training a GRU, against Torch and ONNX Runtime on one thread.

Run it as `python benchmarks/bench_gru.py [WIDTH]`. The rows are random.
"""

import io
import sys
import time
import warnings

import numpy as np
import onnxruntime
import torch
from harness import best_seconds, print_latencies, print_machine, print_ratio, row_latencies
from torch import nn

import nextrow
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.program import INPUT, Program
from nextrow.models.learner import Examples, Training

WIDTH = int(sys.argv[1]) if len(sys.argv) > 1 else 64
N_SYMBOLS, N_FEATURES, N_TARGETS, N_NETS = 39, 79, 5, 6
N_DAYS, N_STEPS, WINDOW = 8, 384, 32


def examples(n_days):
    rng, n_rows = np.random.default_rng(0), n_days * N_STEPS * N_SYMBOLS
    step, symbol = np.divmod(np.arange(n_rows), N_SYMBOLS)
    features, targets = (rng.standard_normal((n_rows, n), "f4") for n in (N_FEATURES, N_TARGETS))
    ones = np.ones(n_rows, np.float32)
    return Examples(features, targets, ones, step // N_STEPS, ones, step, symbol)


class PlainNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(N_FEATURES, WIDTH, batch_first=True)
        self.head = nn.Linear(WIDTH, N_TARGETS)

    def forward(self, x):
        return self.head(self.gru(x)[0])


class Learner(nextrow.TorchSequenceLearner):
    kind = "plain_gru"

    def build(self, training):
        return PlainNet()


class OneStep(nn.Module):
    """The mean of the nets' answers, and their new states."""

    def __init__(self, nets):
        super().__init__()
        self.nets = nn.ModuleList(nets)

    def forward(self, x, *states):
        pairs = zip(self.nets, states, strict=True)
        states = [net.gru(x[:, None], state)[1] for net, state in pairs]
        answers = [net.head(state[0]) for net, state in zip(self.nets, states, strict=True)]
        return sum(answers) / len(answers), *states


def step():
    rows = examples(1)
    trainers = [Learner().trainer(Training(rows, task="regression", seed=s)) for s in range(N_NETS)]
    program, models = Program(N_FEATURES), [trainer.export() for trainer in trainers]
    answers = program.add("concat", *(program.attach(model, INPUT) for model in models))
    program.add("middle_mean", answers, n_members=N_NETS, keep=1.0)
    began = time.perf_counter()
    machine = Machine(Tables(program))
    print(f"A step of {N_SYMBOLS} symbols, through {N_NETS} GRUs of width {WIDTH}")
    print(f"  lowering and compiling, or reading the cache: {time.perf_counter() - began:.1f} s")

    net, file = OneStep([trainer.net for trainer in trainers]).eval(), io.BytesIO()
    states = [torch.zeros(1, N_SYMBOLS, WIDTH) for _ in range(N_NETS)]
    names = ["x", *(f"state_{i}" for i in range(N_NETS))]
    with warnings.catch_warnings(action="ignore"):
        inputs = torch.zeros(N_SYMBOLS, N_FEATURES), *states
        torch.onnx.export(net, inputs, file, input_names=names, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    onnx_states, (day, symbols) = [s.numpy() for s in states], (np.zeros(N_SYMBOLS), rows.symbol)

    # The peers are spared looking up each symbol's state, which the engine does.
    def by_torch(x):
        answer, *states[:] = net(torch.from_numpy(x), *states)
        return answer.numpy()

    def by_onnx(x):
        answer, *onnx_states[:] = session.run(
            None, dict(zip(names, [x, *onnx_states], strict=True))
        )
        return answer

    def by_engine(x):
        return machine.answer(x, day, 0, symbols[:N_SYMBOLS])

    contenders = {"Torch": by_torch, "ONNX Runtime": by_onnx, "nextrow": by_engine}
    steps = examples(4).features.reshape(-1, N_SYMBOLS, N_FEATURES)
    with torch.inference_mode():
        latencies = row_latencies(contenders, steps[1:])
        *theirs, ours = (answer(steps[0]) for answer in contenders.values())
    np.testing.assert_allclose([ours] * 2, theirs, atol=1e-5)
    print_latencies(latencies)
    print_ratio("against Torch", latencies["Torch"][0] / latencies["nextrow"][0], 3, 5)
    print_ratio("against ONNX", latencies["ONNX Runtime"][0] / latencies["nextrow"][0], 1.5, 2)


def training():
    """Both take the same net through the same number of updates, of 39 symbols by 32 steps."""
    rows = examples(N_DAYS)
    x, y = (
        torch.from_numpy(values).unflatten(0, (-1, WINDOW, N_SYMBOLS)).transpose(1, 2).contiguous()
        for values in rows[:2]
    )

    def plain():
        net, state = PlainNet(), None
        optimiser = torch.optim.AdamW(net.parameters())
        for features, targets in zip(x, y, strict=True):
            outputs, state = net.gru(features, state)
            optimiser.zero_grad()
            nn.functional.mse_loss(net.head(outputs), targets).backward()
            nn.utils.clip_grad_norm_(net.parameters(), 1.0)
            optimiser.step()
            state = state.detach()

    def ours():
        learner = Learner(epochs=1, window=WINDOW, batch_size=WINDOW * N_SYMBOLS)
        learner.fit(Training(rows, task="regression"))

    seconds = best_seconds({"a plain nn.GRU loop": plain, "nextrow": ours}, n_turns=4)
    print(f"An epoch of {len(rows.day):,} rows, float32")
    for name, taken in seconds.items():
        print(f"  {name:<44}{len(rows.day) / taken:12,.0f} rows a second")
    print_ratio(
        "against the plain loop", seconds["a plain nn.GRU loop"] / seconds["nextrow"], 1.5, 3
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    print_machine()
    step()
    training()
