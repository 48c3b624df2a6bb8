import numpy as np
import pytest

import nextrow
from nextrow.experiment.family_weights import fitted_weights
from nextrow.experiment.scoring import Scorer
from nextrow.metrics.registry import find_metric


@pytest.fixture(scope="module")
def weights_of(narrow):
    scorer = Scorer(nextrow.load_data(narrow), find_metric("r2"), None)

    def weights(seed, *noises):
        label, rng = scorer.store.resp, np.random.default_rng(seed)
        scores = {str(i): label + n * rng.normal(0, 0.01, len(label)) for i, n in enumerate(noises)}
        fitted = fitted_weights(scorer, scorer.metric.decision, np.arange(len(label)), scores)
        return list(fitted.values())

    return weights


def test_a_clear_difference_gives_nearly_the_inverse_variance_weights(weights_of):
    # Variances of 1 and 3 call for 3/4 and 1/4, and a tenth of the way from equal is held back.
    assert weights_of(0, 1, 3**0.5) == pytest.approx([0.725, 0.275])


def test_families_that_are_alike_keep_equal_weights(weights_of):
    assert all(weights_of(seed, 1, 1, 1) == pytest.approx([1 / 3] * 3) for seed in range(5))
