import lightgbm
import numpy as np
import pytest
import torch

import nextrow
from nextrow import NextrowError

FEATURES = ["feature_39", "feature_7", "feature_5"]


def test_models_from_elsewhere_are_blended_and_replayed(table, stand_in):
    torch.manual_seed(0)
    nets, date = [torch.nn.Linear(3, 2).requires_grad_(False) for _ in range(3)], table["date"]
    trees = lightgbm.LGBMClassifier(n_estimators=5, verbosity=-1)
    trees.fit(table[FEATURES[::-1]], table["resp"] > 0)
    nextrow.make_bundle({"nets": nets, "trees": trees}, FEATURES, "mine", logits=["nets"])

    filled = torch.tensor(nextrow.fill_past_day_mean(table[FEATURES], date))
    medians = np.median([net(filled).sigmoid() for net in nets], axis=0)
    wanted = np.median(np.c_[medians, trees.predict_proba(table[FEATURES[::-1]])[:, 1]], axis=1)
    np.testing.assert_allclose(nextrow.load_bundle("mine").scores(table, date), wanted, atol=1e-6)
    assert "sample" not in repr(nextrow.replay("mine", stand_in, 99))


def test_logits_are_not_taken_for_probabilities():
    torch.manual_seed(0)
    with pytest.raises(NextrowError, match="list it in logits"):
        nextrow.make_bundle({"net": torch.nn.Linear(3, 5)}, FEATURES)
