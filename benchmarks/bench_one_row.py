"""One row through an ensemble of nets, against ONNX Runtime, on one thread and fresh rows.

Ours also fills and blends. The first shape is the one that the goals are set for.
"""

import logging

import numba
import numpy as np
import torch
from harness import print_latencies, print_machine, print_ratio, row_latencies
from nets import N_TRAIN, bundle_of, n_weights, onnx_session, synthetic_rows, trained_nets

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


@numba.njit
def read_all(words):
    total = np.uint64(0)
    for i in range(len(words)):
        total ^= words[i]
    return total


def compare(shape, goals=((), ())):
    nets = trained_nets(*shape, N_TRAIN if goals[0] or shape[0] < 10 else 10_000)
    bundle, rows = bundle_of(nets), synthetic_rows()[1][:5000]
    exact, lossy = onnx_session(bundle), onnx_session(bundle, int8=True)
    wanted = nextrow.middle_mean(
        nextrow.middle_mean([net(torch.tensor(rows[:500])) for net in nets], axis=0)
    )

    def error_of(session):
        members = [session.run(None, {"row": row[None]})[0] for row in rows[:500]]
        return np.abs(nextrow.middle_mean(nextrow.middle_mean(members, axis=1)) - wanted).max()

    scores, stream = bundle.scores(rows, np.zeros(len(rows))), bundle.stream()
    assert [stream.step(row, 0, 1.0) for row in rows] == (scores >= 0.5).tolist()
    words = np.ones(n_weights(bundle) // 4, np.uint64)
    read_all(words)
    contenders = {
        f"nextrow, all scores (error {np.abs(scores[:500] - wanted).max():.0e})": lambda row: (
            stream.score(row, 0)
        ),
        "nextrow, action only": lambda row: stream.step(row, 0, 1.0),
        f"ONNX Runtime, float32 (error {error_of(exact):.0e})": lambda row: exact.run(
            None, {"row": row[None]}
        ),
        f"ONNX Runtime, int8 (error {error_of(lossy):.0e})": lambda row: lossy.run(
            None, {"row": row[None]}
        ),
        "only reading as many int16 weights": lambda row: read_all(words),
    }
    print("{} nets of width {} and {} blocks:".format(*shape), f"{n_weights(bundle):,} weights")
    latencies = row_latencies(contenders, rows)
    print_latencies(latencies)
    score, action, peer, *_ = (p50 for p50, _ in latencies.values())
    print_ratio("all scores", peer / score, *goals[0])
    print_ratio("action only", peer / action, *goals[1])


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print_machine()
    compare(SHAPES[0], goals=((2, 3), (2.5, 5)))
    for other in SHAPES[1:]:
        compare(other)
