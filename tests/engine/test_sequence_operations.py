"""The recurrent and attention operations, against Torch's own layers."""

import numpy as np
import pytest
import torch
from torch import nn

from nextrow.engine.errors import NextrowError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.program import INPUT, Program
from nextrow.engine.unrolled import Unrolled

LAYERS = {"gru": nn.GRU, "lstm": nn.LSTM}


def ragged_rows(n_symbols, d_in, n_days=3, n_steps=6):
    """Symbols come and go, in any order."""
    rng = np.random.default_rng(0)
    keys = [
        (day, time, symbol)
        for day in range(n_days)
        for time in range(n_steps)
        for symbol in rng.permutation(n_symbols)[: rng.integers(1, n_symbols + 1)]
    ]
    return rng.normal(size=(len(keys), d_in)).astype(np.float32), *np.transpose(keys)


def recurrent_program(layer, cell, restarts):
    w_in, weight, b_in, bias = (p.detach().numpy() for p in layer.parameters())
    program = Program(layer.input_size)
    given = program.dense(INPUT, w_in, b_in)
    state = program.add("recurrent", given, weight=weight, bias=bias, cell=cell, restarts=restarts)
    program.take(range(layer.hidden_size), state)
    return program


@pytest.mark.parametrize("restarts", [True, False])
@pytest.mark.parametrize("cell", LAYERS)
def test_each_symbol_has_its_own_state(cell, restarts):
    rows, day, time, symbol = ragged_rows(n_symbols=60, d_in=5)
    layer = LAYERS[cell](5, 21)
    lane, expected = symbol + 100 * day * restarts, np.empty((len(rows), 21))
    for one in np.unique(lane):
        expected[lane == one] = layer(torch.tensor(rows[lane == one]))[0].detach()

    tables = Tables(recurrent_program(layer, cell, restarts))
    at_once = Machine(tables).answer(rows, day, time, symbol)
    np.testing.assert_allclose(at_once, expected, atol=2e-6)

    machine, step = Machine(tables), 10 * day + time
    for one in np.unique(step):
        inputs = [column[step == one] for column in (rows, day, time, symbol)]
        if one % 3:
            np.testing.assert_array_equal(machine.answer(*inputs), at_once[step == one])
        else:
            machine.observe(*inputs)


def test_rows_without_keys_are_one_series_that_survives_a_missing_input():
    layer, rows = nn.GRU(3, 4), ragged_rows(3, 3)[0][:9]
    rows[4, 0] = np.nan
    answers = Machine(Tables(recurrent_program(layer, "gru", False))).answer(rows)
    for part in (slice(0, 4), slice(5, 9)):
        expected = layer(torch.tensor(rows[part]))[0].detach()
        np.testing.assert_allclose(answers[part], expected, atol=1e-6)


def test_attention_takes_any_number_and_order_of_symbols():
    rows, day, time, symbol = ragged_rows(n_symbols=150, d_in=12, n_days=2, n_steps=3)
    layer, program = nn.MultiheadAttention(12, 3).requires_grad_(False), Program(12)
    rows *= 4
    triples = program.dense(INPUT, layer.in_proj_weight.numpy())
    program.dense(program.add("attention", triples, n_heads=3), layer.out_proj.weight.numpy())
    answers, step = Machine(Tables(program)).answer(rows, day, time, symbol), 10 * day + time
    for one in np.unique(step):
        x = torch.tensor(rows[step == one])
        np.testing.assert_allclose(answers[step == one], layer(x, x, x)[0], atol=3e-5)


@pytest.mark.parametrize("cell", LAYERS)
def test_the_unrolled_gradients_are_torchs(cell):
    layer, n_steps, n_lanes, n = LAYERS[cell](4, 19), 7, 8, 19
    x = torch.randn(n_steps, n_lanes, 4)
    first, pull = torch.randn(2, 1, n_lanes, n), torch.randn(n_steps, n_lanes, n)
    expected = layer(x, first[0] if cell == "gru" else tuple(first))[0]
    (expected * pull).sum().backward()

    w_in, weight, b_in, bias = (p.detach().numpy() for p in layer.parameters())
    rows = x.reshape(-1, 4).numpy()
    previous = np.append(~np.arange(n_lanes), np.arange(len(rows) - n_lanes))
    states = np.hstack(first[: 1 + (cell == "lstm"), 0].numpy())
    unrolled = Unrolled(cell, rows @ w_in.T + b_in, weight, bias, previous, states)
    np.testing.assert_allclose(unrolled.states[:, :n], expected.detach().flatten(0, 1), atol=1e-5)
    d_states = np.zeros_like(unrolled.states)
    d_states[:, :n] = pull.flatten(0, 1)
    d_given, d_mixed, before = unrolled.backward(d_states)
    ours = d_given.T @ rows, d_mixed.T @ before, d_given.sum(0), d_mixed.sum(0)
    for gradient, parameter in zip(ours, layer.parameters(), strict=True):
        np.testing.assert_allclose(gradient, parameter.grad, atol=3e-5)


@pytest.mark.parametrize(
    ("op", "values"),
    [
        ("recurrent", {"weight": np.ones((6, 3)), "bias": np.ones(6), "cell": "gru"}),
        ("recurrent", {"weight": np.ones((6, 2)), "bias": np.ones(5), "cell": "gru"}),
        ("recurrent", {"weight": np.ones((6, 2)), "bias": np.ones(6), "cell": "lstm"}),
        ("attention", {"n_heads": 0}),
        ("attention", {"n_heads": 3}),
    ],
)
def test_parts_that_do_not_fit_are_refused(op, values):
    with pytest.raises(NextrowError, match="does not fit"):
        Program(6).add(op, INPUT, **values, **({"restarts": True} if op == "recurrent" else {}))
