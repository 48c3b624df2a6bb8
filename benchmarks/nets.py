"""Ensembles of nets for the benchmarks: in Torch, as a bundle, and as one ONNX graph."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper, save

import nextrow
from nextrow.datasets.synthetic import row_market
from nextrow.models.learner import Examples, Training
from nextrow.models.torch.learners import ResidualMLP

FEATURES = [f"feature_{j}" for j in range(130)]
N_TRAIN = 40_000


@cache
def synthetic_rows():
    """Training examples, and other rows that no net has seen."""
    day = row_market.draw_day(100, 2 * N_TRAIN, seed=0, signal=1.0)
    order = np.random.default_rng(0).permutation(2 * N_TRAIN)
    features, ones = np.nan_to_num(day.features)[order], np.ones(N_TRAIN, np.float32)
    labels = (day.returns[order[:N_TRAIN]] > 0).astype(np.float32)
    return Examples(features[:N_TRAIN], labels, ones, ones, ones), features[N_TRAIN:]


def trained_nets(n_members, width, n_blocks, n_rows=N_TRAIN):
    """One epoch each, so that members disagree as real ones do."""
    train, _ = synthetic_rows()
    learner, nets = ResidualMLP(width=width, n_blocks=n_blocks), []
    for seed in range(n_members):
        trainer = learner.trainer(Training(train, seed=seed, n_threads=2))
        for rows in np.arange(n_rows).reshape(-1, 1000):
            trainer.step(train.take(rows), learner.learning_rate * (1 - rows[0] / n_rows))
        nets.append(
            torch.nn.Sequential(trainer.net, torch.nn.Sigmoid()).eval().requires_grad_(False)
        )
    torch.set_num_threads(1)
    return nets


def bundle_of(nets):
    return nextrow.make_bundle({"nets": nets}, FEATURES, sample=synthetic_rows()[0].features[:2000])


def n_weights(bundle):
    return sum(member.cost for member in bundle.members)


def onnx_session(bundle, int8=False):
    """All members in one graph, with batch norms folded, on one thread. It has no fill or blend."""
    nodes, constants, outputs = [], [], []

    def add(op, inputs, arrays=(), **attributes):
        name = f"n{len(nodes)}"
        names = [f"{name}_{i}" for i in range(len(arrays))]
        constants.extend(map(numpy_helper.from_array, arrays, names))
        nodes.append(helper.make_node(op, [*inputs, *names], [name], **attributes))
        return name

    for member in bundle.members:
        names = ["row"]
        for op, sources, _, arrays, settings in member.model.nodes[1:]:
            inputs = [names[source] for source in sources]
            if op == "dense":
                names.append(
                    add("Add", [add("MatMul", inputs, [arrays["weight"].T])], [arrays["bias"]])
                )
            elif op == "affine":
                names.append(add("Add", [add("Mul", inputs, [arrays["scale"]])], [arrays["shift"]]))
            elif op == "concat":
                names.append(add("Concat", inputs, axis=1))
            elif settings["kind"] == "leaky_relu":
                names.append(add("LeakyRelu", inputs, alpha=settings["alpha"]))
            else:
                names.append(add({"sigmoid": "Sigmoid"}[settings["kind"]], inputs))
        outputs.append(names[-1])
    ends = [("row", [1, len(FEATURES)]), (add("Concat", outputs, axis=0), [len(outputs), 5])]
    row, scores = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in ends
    )
    graph = helper.make_graph(nodes, "ensemble", [row], [scores], constants)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "ensemble.onnx")
        save(
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9),
            file,
        )
        if int8:
            from onnxruntime.quantization import quantize_dynamic

            quantize_dynamic(file, file, per_channel=True)
        return onnxruntime.InferenceSession(file, options)
