import numpy as np
import pytest

from nextrow.metrics.registry import METRICS
from nextrow.metrics.scored import Scored
from nextrow.model_selection.choosing import is_evidence, walk_forward
from nextrow.research.ensemble_search import EnsembleSearch

N_ROWS, R2 = 4000, METRICS["r2"]


def held_out_gain(seed, noises):
    """What the choice gains over the plain blend on new days, and whether it kept to that blend."""
    rng, day = np.random.default_rng(seed), np.arange(2 * N_ROWS) // 50
    signal = 0.2 * rng.normal(size=2 * N_ROWS)
    label = signal + rng.normal(size=2 * N_ROWS)
    scores = np.array([signal + noise * rng.normal(size=2 * N_ROWS) for noise in noises])

    def search(part):
        rows = Scored.of(day[part], 1, label[part], 0)
        named = {f"family {j}": score for j, score in enumerate(scores[:, part])}
        return EnsembleSearch(named, lambda score: R2.merits(rows.answering(score)), len)

    choice, later = search(slice(N_ROWS)).choose(), search(slice(N_ROWS, None))
    plain = choice.mix._replace(families=tuple(later.scores), keep=0.6)
    ours, theirs = (later.merits_of(later.score(mix)).mean() for mix in (choice.mix, plain))
    return ours - theirs, choice.is_plain


def test_families_of_equal_worth_keep_the_plain_blend():
    gains, is_plain = np.transpose([held_out_gain(seed, [0.15] * 5) for seed in range(40)])
    assert is_plain.mean() >= 0.9
    assert gains.mean() > -2e-4


def test_bad_families_are_left_out():
    gains, is_plain = np.transpose([held_out_gain(seed, [0.1, 0.1, 1, 1]) for seed in range(10)])
    assert not is_plain.any()
    assert gains.min() > 0.02


@pytest.mark.parametrize("horizon", [1, 5])
def test_the_best_of_24_useless_settings_is_seldom_believed(horizon):
    rng, believed = np.random.default_rng(0), []
    for _ in range(300):
        paths = rng.normal(size=(24, 100 + horizon)).cumsum(axis=1)
        gains = paths[:, horizon:] - paths[:, :-horizon]
        test = walk_forward(lambda days, g=gains: g[g[:, days].sum(axis=1).argmax()], 100, horizon)
        believed.append(is_evidence(test))
    assert np.mean(believed) < 0.08
