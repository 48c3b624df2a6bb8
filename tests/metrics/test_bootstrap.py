import numpy as np
from scipy import stats

from nextrow.metrics.bootstrap import block_interval


def test_overlapping_noise_seldom_looks_like_skill():
    rng, n_claims = np.random.default_rng(0), 0
    for _ in range(400):
        overlapping = np.convolve(rng.standard_t(4, 819), np.ones(20), "valid")
        n_claims += block_interval(overlapping, 80).low > 0
    assert n_claims <= 16  # 2.5% is 10, with a standard deviation of 3


def test_is_near_students_interval_on_normal_blocks_and_never_narrower():
    values = np.random.default_rng(1).normal(0.5, 1, 400)
    sums = values.reshape(40, 10).sum(axis=1)
    low, high = 40 * np.array(stats.ttest_1samp(sums, 0).confidence_interval())
    interval = block_interval(values, 10)
    assert low - 0.1 * (high - low) < interval.low <= low + 1e-9
    assert high - 1e-9 <= interval.high < high + 0.1 * (high - low)


def test_too_little_to_resample():
    assert block_interval(np.ones(59), 10) is None
    assert block_interval(np.ones(3), 10) is None
    assert block_interval(np.r_[np.ones(50), np.zeros(500)], 10) is None
    assert block_interval(np.ones(60), 10) == (60, 60)
