"""One row through an ensemble of nets, against ONNX Runtime and OpenVINO, on one thread.

A bundle also fills and blends. The first shape is the one that the goals are set for, and ratios
are to the faster float32 peer. OpenVINO is timed if it is installed.

With --avx2, our kernels and OpenVINO's are held to AVX2. ONNX Runtime has no such switch.
"""

import logging
import os
import sys

if "--avx2" in sys.argv:
    os.environ |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"

import numpy as np
import torch
from harness import print_latencies, print_machine, print_ratio, row_latencies
from nets import (
    N_TRAIN,
    bundle_of,
    n_weights,
    onnx_session,
    openvino_call,
    rounded,
    synthetic_rows,
    trained_nets,
)

import nextrow

# (members, width, blocks)
SHAPES = [
    (10, 224, 4),
    (1, 256, 4),
    (100, 48, 2),
    (10, 32, 3),
    (3, 1024, 2),
    (7, 181, 5),
    (25, 75, 3),
]


class Together(torch.nn.ModuleList):
    def forward(self, rows):
        return torch.stack([net(rows) for net in self], dim=1)


def blended(members):
    return nextrow.middle_mean(nextrow.middle_mean(members, axis=1))


def compare(shape, has_goals=False):
    nets = trained_nets(*shape, N_TRAIN if has_goals or shape[0] < 10 else 10_000)
    small_nets, rows = list(map(rounded, nets)), synthetic_rows()[1][:5000]
    bundle, compiled = bundle_of(nets), nextrow.compile_model(Together(nets))
    wanted = Together(nets)(torch.tensor(rows)).numpy()
    contenders = {"compile_model": compiled.predict_one}
    errors = {"compile_model": np.abs(compiled.predict(rows) - wanted).max()}
    for bits, its_nets in ((16, nets), (8, small_nets)):
        served = bundle if bits == 16 else bundle_of(its_nets)
        scores, stream = served.scores(rows, np.zeros(len(rows))), served.stream()
        assert [stream.step(row, 0, 1.0) for row in rows] == (scores >= 0.5).tolist()
        own = blended(Together(its_nets)(torch.tensor(rows)).numpy())
        errors[f"{bits} bits"] = np.abs(scores - own).max()
        contenders[f"a bundle in {bits} bits, all scores"] = lambda row, s=stream: s.score(row, 0)
        contenders[f"a bundle in {bits} bits, action only"] = lambda row, s=stream: s.step(
            row, 0, 1.0
        )
    ours = list(contenders)

    exact, lossy = onnx_session(bundle), onnx_session(bundle, int8=True)
    peers = {
        "ONNX Runtime, float32": lambda row: exact.run(None, {"row": row[None]})[0],
        "ONNX Runtime, int8": lambda row: lossy.run(None, {"row": row[None]})[0],
    }
    if openvino := openvino_call(bundle):
        peers["OpenVINO, float32"] = openvino
    for name, peer in peers.items():
        errors[name] = np.abs([peer(row).copy() for row in rows[:500]] - wanted[:500]).max()

    print("{} nets of width {} and {} blocks:".format(*shape), f"{n_weights(bundle):,} weights")
    latencies = row_latencies(contenders | peers, rows)
    print_latencies(latencies)
    print("  errors from Torch:", "; ".join(f"{name} {e:.0e}" for name, e in errors.items()))
    best = min(p50 for name, (p50, _) in latencies.items() if name.endswith("float32"))
    for name in ours:
        goals = (2.5, 5) if name == "compile_model" else (4, 5) if "action" in name else ()
        print_ratio(name, best / latencies[name][0], *goals * has_goals)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print_machine()
    compare(SHAPES[0], has_goals=True)
    for other in () if "--avx2" in sys.argv else SHAPES[1:]:
        compare(other)
