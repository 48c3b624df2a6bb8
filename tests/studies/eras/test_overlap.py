"""Targets that span twelve weekly eras, on noise."""

import numpy as np
import pandas as pd
import pytest

from nextrow.metrics.skill import SIGNIFICANCE, mean_test
from nextrow.studies.eras import check, read_panel
from nextrow.studies.eras.mining import mine
from nextrow.studies.eras.panel import TRAIN

pytestmark = pytest.mark.usefixtures("quickly")


def noise(n_eras, n_stocks, part, seed):
    """Each stock keeps its features, and its target ranks the sum of its next twelve returns."""
    rng = np.random.default_rng(seed)
    sums = pd.DataFrame(rng.normal(size=(n_eras + 11, n_stocks))).rolling(12).sum().dropna()
    frame = pd.DataFrame(np.tile(rng.integers(5, size=(n_stocks, 15)), (n_eras, 1)))
    return frame.add_prefix("feature").assign(
        id=frame.index,
        era=1 + frame.index // n_stocks,
        data_type=part,
        target=sums.rank(axis=1, pct=True).to_numpy().ravel(),
    )


def test_the_verdict_allows_for_the_overlap():
    frame = noise(48, 30, "validation", seed=0)
    answers = frame[["id"]].assign(prediction=frame.feature0 / 4)
    card = check(answers, frame).metrics["validation"]
    corr = np.array([era["corr"] for era in card["eras"]])
    assert card["skill_p_value"] == pytest.approx(mean_test(corr, 12).p_value)
    assert card["skill_p_value"] > SIGNIFICANCE
    assert card["coin_is_consistent"] == 5 / 16  # three of four tosses, and not 36 of 48
    assert "without 48 eras" in str(check(answers, frame[frame.era < 48]))
    assert check(answers, frame[frame.era % 4 == 0]).metrics["validation"]["overlap"] == 3


def test_mining_allows_for_the_overlap():
    n_naive = n_found = 0
    for seed in range(4):
        frame = noise(60, 200, "train", seed)
        panel = read_panel(frame, frame[:1].assign(era=99, data_type="live"))
        given = panel.features, panel.target, panel.labelled(TRAIN), 17
        n_naive += len(mine(*given).terms)
        n_found += len(mine(*given, era=panel.era, overlap=12).terms)
    assert n_naive > 20
    assert n_found == 0
