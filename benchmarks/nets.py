"""Ensembles of nets for the benchmarks: in Torch, as a bundle, and as one ONNX graph."""

import copy
import io
import sys
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper, save

import nextrow
from nextrow.datasets.synthetic import row_market
from nextrow.models.int8_weights import rounded_weights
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


def rounded(net):
    """A copy with the 8-bit weights that a learner gives its net before it is scored."""
    net, weights = copy.deepcopy(net), [tensor.numpy() for tensor in net.state_dict().values()]
    for tensor, values in zip(
        net.state_dict().values(), rounded_weights(weights, True) or weights, strict=True
    ):
        tensor.copy_(torch.as_tensor(values))
    return net


def onnx_graph(bundle):
    """All members in one graph, with batch norms folded. It has no fill or blend."""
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
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def openvino_call(bundle):
    """One row through OpenVINO, in float32 on one thread. None if it is not installed."""
    if not find_spec("openvino"):
        return None
    # Its converter, which is not needed here, reports each import over the network.
    sys.modules["openvino.tools.ovc"] = None
    import openvino

    core = openvino.Core()
    model = core.read_model(io.BytesIO(onnx_graph(bundle).SerializeToString()))
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 0}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda row: request.infer(row[None], share_inputs=True, share_outputs=True)[0]


def onnx_session(bundle, int8=False):
    """On one thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "ensemble.onnx")
        save(onnx_graph(bundle), file)
        if int8:
            from onnxruntime.quantization import quantize_dynamic

            quantize_dynamic(file, file, per_channel=True)
        return onnxruntime.InferenceSession(file, options)
