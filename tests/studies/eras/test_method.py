"""The method's parts: inputs, mining, the baseline and adversarial selection."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.models.learner import Examples, Training
from nextrow.studies.eras import Logistic, read_panel
from nextrow.studies.eras.design import Design
from nextrow.studies.eras.mining import mine, splits
from nextrow.studies.eras.panel import TRAIN
from nextrow.studies.eras.selection import Likeness, likeness


def test_codes_and_their_terms_stay_int8():
    codes = np.array([[0, 4], [4, 1], [2, 1], [4, 4]], np.int8)
    inputs = Design(codes, np.arange(3), [(0, 1), (1, 1), (0, 0, 0)])(np.array([3, 0]))
    assert inputs.dtype == np.int8
    assert inputs.tolist() == [[2, 2, 4, 4, 8], [-2, 2, -4, 4, -8]]


def test_floats_are_scaled_by_the_training_rows_alone():
    features = np.array([[1, 7], [3, 7], [np.nan, 7], [5, 8], [1e9, 7]], np.float32)
    inputs = Design(features, np.arange(3))(np.arange(5))
    assert inputs.tolist() == [[-1, 0], [1, 0], [0, 0], [3, 0], [5, 0]]


def test_the_paths_of_a_tree():
    low = {"split": "f7", "gain": 2.0, "children": [{"leaf": 0}, {"leaf": 1}]}
    middle = {"split": "f0", "gain": 3.0, "children": [low, {"leaf": 0}]}
    tree = {"split": "f12", "gain": 5.0, "children": [middle, low]}
    assert [*splits(tree)] == [(set(), 12, 5), ({12}, 0, 3), ({12, 0}, 7, 2), ({12}, 7, 2)]


@pytest.mark.parametrize("layout", ["2017", "today"])
def test_the_planted_product_and_square_are_found(draw, layout):
    panel = read_panel(draw(layout=layout, rows=500, signal=2, shifted_share=0))
    mined = mine(panel.features, panel.target, panel.labelled(TRAIN), n_terms=17)
    assert mined.terms[:2] == [(2, 7), (4, 4)]
    assert {0, 1, 5} <= set(np.argsort(-mined.importance)[:6])


def test_a_product_is_found_among_many_features_when_neither_matters_alone():
    rng = np.random.default_rng(2)
    codes = rng.integers(0, 5, (3000, 400), np.int8)
    chance = 0.5 + 0.04 * (codes[:, 17] - 2) * (codes[:, 301] - 2)
    target = (rng.random(3000) < chance).astype(np.float32)
    assert mine(codes, target, np.arange(3000), n_terms=17).terms == [(17, 301)]


def test_features_that_only_matter_apart_give_no_term():
    rng = np.random.default_rng(0)
    features = rng.random((4000, 6), np.float32)
    target = (rng.random(4000) < features[:, :2].mean(axis=1)).astype(np.float32)
    mined = mine(features, target, np.arange(4000), n_terms=17)
    assert mined.terms == []
    assert mined.importance[:2].sum() > 0.7


def test_logistic_regression_on_graded_targets_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    x = (rng.integers(-1, 2, (2000, 5)) + rng.integers(-1, 2, (2000, 1))).astype(np.int8)
    y = (rng.binomial(4, 1 / (1 + np.exp(1 - x[:, 0] + x[:, 1]))) / 4).astype(np.float32)
    w = rng.random(2000, np.float32)
    fitted = Logistic(l2=20).fit(Training(Examples(x, y[:, None], w, w, w)))
    theirs = LogisticRegression(C=1 / 20, tol=1e-8)
    theirs.fit(np.r_[x, x], np.repeat([1, 0], 2000), np.r_[w * y, w * (1 - y)])
    np.testing.assert_allclose(fitted.predict(x)[:, 0], theirs.predict_proba(x)[:, 1], atol=1e-3)
    served = Machine(Tables(fitted.export())).answer(x.astype(np.float32))
    np.testing.assert_allclose(served, fitted.predict(x), atol=1e-5)


@pytest.mark.parametrize("settings", [{}, {"layout": "today", "features": 100}])
def test_selection_drops_the_shifted_rows(draw, settings):
    frame = draw(rows=200, **settings)
    panel = read_panel(frame)
    train = panel.labelled(TRAIN)
    scores = likeness(panel.features, panel.era, train, panel.tournament)
    kept, shifted = scores.kept(0.4), frame.shifted.to_numpy()[train]
    assert roc_auc_score(~shifted, scores.train) > 0.95
    assert kept[~shifted].mean() > 0.9
    assert kept[shifted].mean() < 0.25


def test_scores_are_scikit_learns_out_of_fold():
    features = (np.random.default_rng(0).normal(size=(500, 3)) * [1, 10, 1e3]).astype(np.float32)
    era, rows = np.arange(500) // 50, np.arange(500)
    scores = likeness(features, era, rows[:250], rows[250:], n_neighbours=15)
    voters = era % 5 != 2
    scaled = StandardScaler().fit(features[voters]).transform(features)
    theirs = KNeighborsClassifier(15).fit(scaled[voters], rows[voters] >= 250)
    np.testing.assert_allclose(scores.train[100:150], theirs.predict_proba(scaled[100:150])[:, 1])


@pytest.mark.parametrize("n_values", [3, 1000])
def test_neither_unequal_classes_nor_ties_favour_a_class(n_values):
    features = np.random.default_rng(0).integers(0, n_values, (5500, 3)).astype(np.float32)
    rows = np.arange(5500)
    scores = likeness(features, rows // 100, rows[:5000], rows[5000:])
    assert scores.train.mean() == pytest.approx(0.5, abs=0.02)


def test_a_tenth_of_the_rows_always_stay():
    kept = Likeness(np.linspace(0, 0.3, 101), np.ones(5)).kept(0.4)
    assert np.flatnonzero(kept).tolist() == list(range(90, 101))
