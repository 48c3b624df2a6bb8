import numpy as np
import pytest

from nextrow import NextrowError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.optimise import use_int16
from nextrow.engine.program import INPUT, Program


@pytest.mark.parametrize("int16", [False, True])
@pytest.mark.parametrize(("d_in", "d_out"), [(1, 1), (7, 17), (130, 64), (33, 113), (300, 250)])
def test_dense_agrees_with_numpy_and_a_batch_equals_single_rows(d_in, d_out, int16):
    rng = np.random.default_rng(0)
    weight, bias = rng.normal(size=(d_out, d_in)) / d_in**0.5, rng.normal(size=d_out)
    rows = rng.normal(size=(59, d_in))
    program = Program(d_in)
    program.add("dense", INPUT, weight=weight, bias=bias, int16=int16)
    machine = Machine(Tables(program))
    batch = machine.answer(rows)
    np.testing.assert_allclose(batch, rows @ weight.T + bias, atol=3e-4 if int16 else 1e-5)
    np.testing.assert_array_equal(batch, [machine.answer_one(row).copy() for row in rows])


@pytest.mark.parametrize(("d_in", "d_out"), [(4097, 1), (131, 33), (2000, 250)])
def test_8_bit_weights_in_integer_arithmetic(d_in, d_out):
    rng = np.random.default_rng(0)
    weight = rng.integers(-127, 128, (d_out, d_in))
    weight[:, 0] = weight[0] = 127
    scale = rng.uniform(0.5, 2, d_out) / (127 * d_in**0.5)
    bias, rows = rng.normal(size=d_out), rng.normal(size=(59, d_in))
    # The first would overflow a sum of 16-bit values, and the others have no scale.
    rows[0], rows[1], rows[2, -1], rows[3, 0] = 1, 0, np.nan, np.inf
    program = Program(d_in)
    program.add("integer_dense", INPUT, weight=weight, scale=scale, bias=bias)
    machine = Machine(Tables(program))
    batch, wanted = machine.answer(rows), rows @ weight.T * scale + bias
    wanted[3] = np.nan
    np.testing.assert_allclose(batch, wanted, atol=1.5e-3)
    np.testing.assert_array_equal(batch, [machine.answer_one(row).copy() for row in rows])


def test_a_guarded_layer_gives_each_row_the_weights_for_its_length():
    rng = np.random.default_rng(0)
    values = {"weight": rng.normal(size=(40, 21)), "bias": rng.normal(size=40)}
    rows = rng.normal(size=(200, 21)) * np.linspace(0.5, 2, 200)[:, None]

    def answers(op, **settings):
        program = Program(21)
        program.add("concat", program.add(op, INPUT, **values, **settings), INPUT)
        return Machine(Tables(program)).answer(rows)

    is_long = np.linalg.norm(rows, axis=1, keepdims=True) > 5
    wanted = np.where(is_long, answers("dense", int16=False), answers("dense", int16=True))
    np.testing.assert_array_equal(answers("guarded_dense", length=5), wanted)


def test_int16_is_kept_out_of_the_layer_that_it_would_spoil():
    rng = np.random.default_rng(0)
    scales = np.array([1e4, *[1] * 9])
    program = Program(10)
    first = program.add(
        "dense", INPUT, weight=rng.normal(size=(8, 10)) / scales, bias=np.zeros(8), int16=False
    )
    program.add("dense", first, weight=rng.normal(size=(1, 8)) / 50, bias=[0], int16=False)
    chosen = use_int16(program, rng.normal(size=(200, 10)) * scales)
    assert [node.settings["int16"] for node in chosen.nodes[1:]] == [False, True]


@pytest.mark.parametrize(
    ("op", "parameters"),
    [
        ("take", {"columns": [3]}),
        ("take", {"columns": [-1]}),
        ("dense", {"weight": np.ones((2, 4)), "bias": [0, 0], "int16": False}),
        ("affine", {"scale": [1], "shift": [0]}),
        ("middle_mean", {"n_members": 2, "keep": 0.6}),
        ("rm", {}),
        ("forest", {"left": [1, 1, 0], "feature": [0] * 3, "missing": [0] * 3, "value": [0] * 3,
                    "roots": [0], "n_trees": [1], "base": [0]}),
    ],
)  # fmt: skip
def test_a_node_that_would_leave_its_arrays_is_refused(op, parameters):
    with pytest.raises(NextrowError, match=op):
        Program(3).add(op, INPUT, **parameters)


@pytest.mark.parametrize("row", [1.0, [1.0], np.ones(4), np.ones((3, 1))])
def test_a_row_of_the_wrong_length_is_refused(row):
    with pytest.raises(NextrowError, match="expected a row of 3"):
        Machine(Tables(Program(3))).answer_one(row)
