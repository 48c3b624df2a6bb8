import numpy as np
import pytest

from nextrow import NextrowError, middle_mean
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.program import INPUT, Program


@pytest.mark.parametrize(
    ("n", "keep", "kept"),
    [(1, 0.6, 1), (2, 0.6, 2), (3, 0.6, 1), (5, 0.6, 3), (15, 0.6, 9), (10, 0.5, 4), (5, 0.8, 3),
     (4, 0.01, 2), (7, 1.0, 7)],
)  # fmt: skip
def test_how_many_values_stay(n, keep, kept):
    values = 2.0 ** np.arange(n)
    middle = values[(n - kept) // 2 :][:kept]
    assert middle_mean(values[::-1], keep) == pytest.approx(middle.mean())


def test_axis_and_missing_values():
    np.testing.assert_equal(middle_mean([[1, 5], [2, np.nan], [9, 7]], axis=0), [2, np.nan])


def test_keep_must_be_a_share():
    with pytest.raises(NextrowError, match="keep is 60"):
        middle_mean([1, 2], keep=60)


@pytest.mark.parametrize("n_members", [1, 2, 3, 10, 23])
def test_the_kernel_agrees_with_sorting(n_members):
    values = np.random.default_rng(0).normal(size=(50, n_members, 4)).round(1)
    program = Program(4 * n_members)
    program.add("middle_mean", INPUT, n_members=n_members, keep=0.6)
    blended = Machine(Tables(program)).answer(values.reshape(50, -1))
    np.testing.assert_allclose(blended, middle_mean(values, axis=1), atol=1e-6)
