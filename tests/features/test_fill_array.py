import numpy as np
import pandas as pd
import pytest

from nextrow import NextrowError, fill_past_day_mean

nan = np.nan


def test_each_fallback_written_out():
    date = [0, 0, 0, 0, 1, 1, 2, 2, 5]
    column = [nan, 2, 4, nan, nan, nan, 10, np.inf, nan]
    late = [nan, nan, nan, nan, 6, nan, nan, 8, nan]
    filled = fill_past_day_mean(np.column_stack([column, late]), date)
    assert filled[:, 0].tolist() == [0, 2, 4, 3, 3, 3, 10, 3, 10]
    assert filled[:, 1].tolist() == [0, 0, 0, 0, 6, 6, 6, 8, 8]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_pandas_on_unsorted_days(seed, dtype):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(300, 19)).astype(dtype))
    frame = frame.mask(rng.random(frame.shape) < np.linspace(0, 1, 19))
    date, original = rng.integers(0, 25, 300), frame.copy()
    past = frame.groupby(date).mean().ffill().shift().loc[date].set_axis(frame.index)
    so_far = frame.groupby(date).transform(lambda day: day.expanding().mean())
    filled = fill_past_day_mean(frame, date)
    np.testing.assert_allclose(filled, frame.fillna(past).fillna(so_far).fillna(0), atol=1e-6)
    assert filled.dtype == dtype
    pd.testing.assert_frame_equal(frame, original)


def test_the_input_stays_writable_and_lengths_must_match():
    values = np.ones((3, 2))
    fill_past_day_mean(values, [0, 0, 1])
    assert values.flags.writeable
    with pytest.raises(NextrowError, match="3 rows"):
        fill_past_day_mean(values, [0, 0])
