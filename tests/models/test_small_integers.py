import numpy as np
import pytest

from nextrow.models.learner import Examples, Training
from nextrow.models.registry import LEARNERS


@pytest.mark.parametrize("kind", ["residual_mlp", "lightgbm", "xgboost"])
def test_int8_features_give_what_the_same_floats_give(kind):
    codes = np.random.default_rng(0).integers(-2, 3, (1000, 4), np.int8)
    targets, ones = (codes[:, :1] > 0).astype(np.float32), np.ones(1000, np.float32)

    def predictions(features):
        train = Examples(features, targets, ones, np.arange(1000), ones)
        return LEARNERS[kind]().fit(Training(train, train, rounds=5)).predict(features)

    expected = predictions(codes.astype(np.float32))
    assert expected.std() > 0
    np.testing.assert_allclose(predictions(codes), expected, atol=1e-6)
