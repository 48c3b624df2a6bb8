"""Weights in fewer bits, which must not be seen in the answers."""

import numpy as np
import pytest
import torch
from torch import nn

import nextrow
from nextrow.engine.integer_dense import fits_int8
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.optimise import use_int16
from nextrow.models.contract import easy_examples
from nextrow.models.export.from_torch import torch_program
from nextrow.models.learner import Training

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(400, 60))
UNSEEN = {
    "normal": NORMAL,
    "heavy tails": RNG.standard_t(1.5, NORMAL.shape),
    "all sizes": NORMAL * np.geomspace(1e-3, 1e3, 400)[:, None],
    "far from zero": NORMAL + 50,
    "one huge column": NORMAL * [1e4, *[1] * 59],
}


def large_net(activation, *last):
    torch.manual_seed(0)
    hidden = nn.Linear(60, 320), activation, nn.Linear(320, 320), activation
    return nn.Sequential(*hidden, nn.Linear(320, 3), *last).requires_grad_(False)


def guarded_layers(compiled):
    return [node for node in compiled.program.nodes if node.op == "guarded_dense"]


@pytest.mark.parametrize(
    "net", [large_net(nn.ReLU()), large_net(nn.Tanh()), large_net(nn.SiLU(), nn.Sigmoid())]
)
def test_a_large_net_reads_int16_by_default_and_stays_accurate_on_any_rows(net):
    compiled = nextrow.compile_model(net)
    assert len(guarded_layers(compiled)) == 2
    assert (
        np.median(np.linalg.norm(NORMAL, axis=1)) < guarded_layers(compiled)[0].settings["length"]
    )
    exact = Machine(Tables(torch_program(net, 60)))
    assert (compiled.predict(NORMAL) != exact.answer(NORMAL)).any()
    for rows in UNSEEN.values():
        ours = compiled.predict(rows)
        assert np.abs(ours - exact.answer(rows)).max() < 5e-5
        np.testing.assert_array_equal(ours, [compiled.predict_one(row) for row in rows])
    np.testing.assert_allclose(compiled.predict(NORMAL), net(torch.tensor(NORMAL).float()), 0, 3e-5)


class Stepped(nn.Module):
    def forward(self, x):
        return (x > 0).float()


def test_a_net_that_rounding_would_change_keeps_float32():
    steep = large_net(nn.ReLU(), nn.Sigmoid())
    # It answers nearly 0 for most rows, which must not hide how steep it is for the rest.
    steep[4].weight *= 300
    steep[4].bias -= 200
    for net in (steep, large_net(nn.ReLU(), Stepped()), nn.Linear(60, 100)):
        assert not guarded_layers(nextrow.compile_model(net))


@pytest.mark.parametrize("learner", [nextrow.ResidualMLP, nextrow.PlainMLP])
def test_a_learners_large_layers_are_served_in_8_bits_as_they_were_scored(learner):
    rows = easy_examples(1000, "classification", 0)
    fitted = learner(width=340, n_blocks=2, batch_size=100, learning_rate=1e-4).fit(
        Training(rows, rounds=1)
    )
    program = use_int16(fitted.export(), rows.features)
    widest = max(program.nodes, key=lambda node: np.size(node.arrays.get("weight")))
    assert widest.op == "integer_dense"
    served = Machine(Tables(program)).answer(rows.features)
    np.testing.assert_allclose(served, fitted.predict(rows.features), atol=3e-5)


def test_a_net_whose_small_weights_matter_is_not_rounded():
    class Uneven(nextrow.TorchLearner):
        def build(self, training):
            net = nn.Sequential(nn.Linear(6, 20_000), nn.Linear(20_000, 2))
            net[0].weight.data[:, 0] /= 1000
            return net

    rows = easy_examples(100, "regression", 0)
    rows.features[:, 0] *= 1000
    fitted = Uneven(learning_rate=1e-9).fit(Training(rows, rounds=1, task="regression"))
    assert not fits_int8(fitted.native[0].weight.detach().numpy())
