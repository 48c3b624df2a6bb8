import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from nextrow import UnsupportedModelError, compile_model

D = 12
ROWS = 3 * np.random.default_rng(0).normal(size=(64, D)).astype(np.float32)
GRU = nn.GRU(D, 2, batch_first=True)


class Net(nn.Module):
    """Two layers and a norm, wired by a function."""

    def __init__(self, wiring):
        super().__init__()
        torch.manual_seed(0)
        self.a, self.b, self.norm = nn.Linear(D, D), nn.Linear(D, 3), nn.BatchNorm1d(D)
        self.gain, self.wiring = nn.Parameter(torch.randn(4, D)), wiring
        for tensor in (
            self.norm.weight,
            self.norm.bias,
            self.norm.running_mean,
            self.norm.running_var,
        ):
            tensor.data.uniform_(0.5, 2)

    def forward(self, x):
        return self.wiring(self, x)


def in_place(net, x):
    hidden = net.a(x)
    hidden[:, :3] = 0
    hidden += x
    return F.relu(hidden, inplace=True)


def keeping(net, x):
    net.hidden = net.a(x)
    net.history = [{"hidden": net.hidden}]
    return net.b(net.hidden)


def remembering(net, x):
    output, net.last = net.a(x) + getattr(net, "last", 0), x
    return output


def assert_same(module, rows=ROWS, **options):
    compiled = compile_model(module, **options)
    with torch.no_grad():
        wanted = module.eval()(torch.tensor(rows)).numpy()
    assert compiled.predict(rows).shape == wanted.shape
    np.testing.assert_allclose(compiled.predict(rows), wanted, rtol=1e-4, atol=4e-5)
    np.testing.assert_array_equal(compiled.predict_one(rows[5]), compiled.predict(rows)[5])
    return compiled


@pytest.mark.parametrize(
    "layer",
    [nn.ReLU(), nn.ReLU6(), nn.LeakyReLU(0.2), nn.PReLU(D), nn.ELU(0.5), nn.SELU(), nn.CELU(2),
     nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.Tanh(), nn.Sigmoid(), nn.Softplus(2),
     nn.Hardswish(), nn.Hardsigmoid(), nn.Softmax(1), nn.LayerNorm(D), nn.Dropout(0.5),
     nn.BatchNorm1d(D, affine=False), nn.Flatten(), nn.Linear(D, 5, bias=False),
     nn.GLU(), nn.LogSoftmax(1), nn.LogSigmoid(), nn.Softsign(), nn.RMSNorm(D), nn.Threshold(1, 5),
     nn.utils.parametrizations.spectral_norm(nn.Linear(D, 4)),
     nn.utils.parametrizations.weight_norm(nn.Linear(D, 4))],
    ids=repr,
)  # fmt: skip
def test_layers(layer):
    assert_same(nn.Sequential(nn.Linear(D, D), layer), np.vstack([ROWS, 8 * ROWS]))


WIRINGS = {
    "norm before and after": lambda n, x: n.b(n.norm(n.a(n.norm(x)))),
    "layer also read without its norm": lambda n, x: n.norm(h := n.a(x)) - h,
    "gate": lambda n, x: n.a(x) * torch.sigmoid(x) / (2 + x.abs()),
    "constants": lambda n, x: 1 - 3 / (1 + n.a(x) ** 2) + n.gain[0] * x / 4,
    "slices": lambda n, x: n.b(torch.cat([x[:, 8:], x[:, [0, 0, 5]], n.a(x)[:, 1:10:2]], 1)),
    "one number": lambda n, x: n.b(x.view(x.size(0), -1))[:, 1],
    "squeezed": lambda n, x: n.b(x).squeeze(),
    "chunks": lambda n, x: torch.mul(*n.a(x).chunk(2, dim=-1)),
    "members": lambda n, x: n.b(x[:, None] * n.gain).mean(1),
    "signed log": lambda n, x: n.a(x.sign() * x.abs().log1p()).clamp(-1, 0.5),
    "ones": lambda n, x: torch.cat([n.b(x), torch.ones_like(x[:, :1])], dim=1),
    "in place": in_place,
    "where": lambda n, x: torch.where((x > 0) & ~(x >= 4) | (n.a(x) < x), n.a(x), x.abs().sqrt()),
    "where hides the other side's NaN": lambda n, x: torch.where(x <= 0, 0.5, n.a(x) + x.log()),
    "masks": lambda n, x: n.a(x).masked_fill(x.long() == 1, -2) * (x.long() != 0).float(),
    "extremes": lambda n, x: torch.minimum(n.a(x), x.amax(1, True)) + x.min(1, True).values,
    "row statistics": lambda n, x: F.normalize(n.a(x)) + x.std(1, keepdim=True),
    "embedding": lambda n, x: n.b(
        x + F.embedding(x[:, :2].abs().clamp(max=3).long(), n.gain).sum(1)
    ),
}


@pytest.mark.parametrize("name", WIRINGS)
def test_wirings(name):
    assert_same(Net(WIRINGS[name]))


@pytest.mark.parametrize(
    "wiring",
    [
        lambda n, x: n.b(torch.nan_to_num(x).clamp(-9, 9)),
        lambda n, x: n.b(x.nan_to_num(-1.0, 2.0, -3.0)),
        lambda n, x: (
            n.b(torch.where(x.isfinite(), x, n.gain[0])) + n.b(x.isnan() * 2.0 + x.isinf())
        ),
    ],
)
def test_a_net_that_handles_missing_values_itself(wiring):
    rows = ROWS.copy()
    rows[::3, 0], rows[::4, 1], rows[::5, 2] = np.nan, np.inf, -np.inf
    assert np.isfinite(assert_same(Net(wiring), rows).predict(rows)).all()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("wrap", [nn.utils.weight_norm, nn.utils.spectral_norm, lambda x: x])
def test_a_net_straight_from_a_training_step(wrap):
    net = Net(keeping)
    wrap(net.a)
    net(torch.tensor(ROWS)).sum().backward()
    torch.optim.SGD(net.parameters(), 1e-3).step()
    assert_same(net)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "wrap",
    [
        torch.jit.script,
        lambda net: torch.jit.trace(net.eval(), torch.zeros(2, D)),
        lambda net: torch.jit.freeze(torch.jit.script(net.eval())),
        lambda net: torch.compile(net, backend="eager"),
        lambda net: nn.Sequential(torch.compile(net, backend="eager")),
    ],
    ids=["scripted", "traced", "frozen", "compiled", "compiled inside"],
)
def test_scripted_and_compiled_modules(wrap):
    layers = nn.Linear(D, 8), nn.BatchNorm1d(8), nn.SiLU(), nn.Dropout(), nn.Linear(8, 2)
    assert_same(wrap(nn.Sequential(*layers)))


def test_several_outputs_keep_their_nesting():
    net = Net(lambda n, x: (n.b(x), {"z": n.a(x).view(-1, 3, 4), "a": x.sum(1), "none": None}))
    compiled, (first, named) = compile_model(net), net.requires_grad_(False)(torch.tensor(ROWS))
    for ours, rows in ((compiled.predict(ROWS), slice(None)), (compiled.predict_one(ROWS[3]), 3)):
        assert (type(ours), list(ours[1]), ours[1]["none"]) == (tuple, list(named), None)
        for part, wanted in ((ours[0], first), *((ours[1][k], named[k]) for k in "za")):
            np.testing.assert_allclose(part, wanted[rows].numpy(), atol=1e-5, strict=True)


def test_hooks_count_and_the_module_is_left_in_training_mode():
    module = nn.Sequential(nn.Linear(D, 2), nn.Dropout())
    module[0].register_forward_hook(lambda _, inputs, output: output + 5)
    compile_model(module)
    assert module.training
    assert_same(module)


def test_a_sample_allows_int16():
    compiled = assert_same(Net(lambda n, x: torch.sigmoid(n.b(n.a(x).relu()))), sample=ROWS)
    assert any(node.settings.get("int16") for node in compiled.program.nodes)


@pytest.mark.parametrize(
    ("wiring", "message"),
    [
        (lambda n, x: n.a(x).cumsum(1), "'cumsum'"),
        (lambda n, x: n.a(x) if x.sum() > 0 else x, "branches on the values"),
        (lambda n, x: F.dropout(n.a(x)), "random numbers"),
        (lambda n, x: n.a(x) - x.mean(0), "over the batch"),
        (lambda n, x: n.a(x) - x[:1], "a batch differently"),
        (lambda n, x: 2 ** n.a(x), "power"),
        (lambda n, x: (n.a(x), n.gain), "depends on the input"),
        (lambda n, x: n.a(x).max(1).indices, "argmax"),
        (lambda n, x: F.conv1d(x[:, None], n.gain[:, None, :3]), "convolution"),
        (lambda n, x: F.scaled_dot_product_attention(*[x.view(-1, 1, 3, 4)] * 3), "attention"),
        (lambda n, x: GRU(x[:, None])[0], "GRU"),
        (remembering, "remembers"),
        (lambda n, x: torch.div(n.a(x), 2, rounding_mode="floor"), "this form"),
    ],
)
def test_what_the_engine_lacks_is_refused_by_name(wiring, message):
    with pytest.raises(UnsupportedModelError, match=message):
        compile_model(Net(wiring))
