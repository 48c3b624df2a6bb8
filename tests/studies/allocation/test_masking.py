import numpy as np
import pytest

from nextrow.studies.allocation import read_panel
from nextrow.studies.allocation.masking import describe_pattern, make_trials


def with_gaps(gaps):
    labels = np.arange(120.0).reshape(12, 10)
    labels[gaps] = np.nan
    return labels


@pytest.mark.parametrize("masking", ["pattern", "random"])
def test_a_trial_hides_what_it_scores(panel, masking):
    trials = make_trials(panel, masking, range(3))
    assert len({trial.truth.tobytes() for trial in trials}) == 3
    for masked, truth in trials:
        assert np.isnan(masked.labels[masked.test]).all()
        assert (panel.labels[masked.test] == truth).all()


def test_random_masking_hides_30_percent_from_the_first_test_period(panel):
    [(masked, truth)] = make_trials(panel, "random", range(1))
    assert masked.test[0].min() == panel.test[0].min() == 17
    assert len(truth) == round(0.3 * panel.is_labelled[17:].sum())


def test_a_few_early_labels_still_leave_a_whole_period_to_validate_on(panel_of):
    labels = np.ones((12, 100))
    labels[-1, 3:] = np.nan
    assert [len(truth) for _, truth in make_trials(panel_of(labels), "pattern", range(3))] == [
        97
    ] * 3


def test_a_pure_forecast_is_validated_from_rolling_origins(panel_of):
    trials = make_trials(panel_of(with_gaps(np.s_[10:])), "pattern", range(10))
    assert [sorted(set(t.panel.test[0])) for t in trials] == [[8, 9], [7, 8], [6, 7], [5, 6]]
    for masked, truth in trials:
        assert len(truth) == 20
        assert describe_pattern(masked) == {
            "label_just_before": 0.5, "later_label": 0, "no_labelled_peer": 1,
        }  # fmt: skip


@pytest.mark.parametrize("gaps", [np.s_[5], np.s_[:, 3], np.s_[4:], np.s_[7, 2]])
def test_other_patterns_can_be_validated(panel_of, gaps):
    panel = panel_of(with_gaps(gaps))
    trials = make_trials(panel, "pattern", range(5))
    assert trials
    for masked, _ in trials:
        assert masked.is_labelled.any()
        assert describe_pattern(masked)["later_label"] == describe_pattern(panel)["later_label"]


def test_hidden_rows_are_like_the_real_test_rows(reference):
    real = read_panel(reference / "prohack/train.csv", reference / "prohack/test.csv")
    assert list(describe_pattern(real).values()) == [232 / 890, 609 / 890, 86 / 890]
    patterns = [describe_pattern(t.panel) for t in make_trials(real, "pattern", range(20))]
    just_before, later, alone = np.mean([list(p.values()) for p in patterns], axis=0)
    assert just_before == pytest.approx(232 / 890, abs=0.08)
    assert alone == pytest.approx(86 / 890, abs=0.03)
    assert 0.4 < later < 609 / 890
