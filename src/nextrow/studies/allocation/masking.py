"""Hide labels, so that a forecast of them can be scored."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from nextrow.studies.allocation.panel import EntityPanel

_RANDOM_SHARE = 0.3
# The share of labels to hide in periods that the two tables share. Hiding more would leave a
# hidden row far fewer labelled peers than a test row has.
_PATTERN_SHARE = 0.15
_LEAST_LABELS_A_TEST_ROW = 0.1


class HiddenLabels(NamedTuple):
    """A panel whose test rows are hidden labels, and those labels."""

    panel: EntityPanel
    truth: np.ndarray


def make_trials(
    panel: EntityPanel, masking: Literal["pattern", "random"], seeds: range
) -> list[HiddenLabels]:
    """One for each seed, as far as the panel has labels to hide."""
    trials = [
        hide_at_random(panel, seed) if masking == "random" else hide_like_test(panel, seed, number)
        for number, seed in enumerate(seeds)
    ]
    return [trial for trial in trials if len(trial.truth)]


def hide_at_random(panel: EntityPanel, seed: int) -> HiddenLabels:
    """Hide 30% of the labels from the first test period on. Most keep a label on either side."""
    periods, entities = np.nonzero(panel.is_labelled)
    late = np.flatnonzero(periods >= max(panel.test[0].min(), periods.min() + 1))
    chosen = np.random.default_rng(seed).choice(late, round(_RANDOM_SHARE * len(late)), False)
    hidden = np.zeros(panel.labels.shape, bool)
    hidden[periods[chosen], entities[chosen]] = True
    return _trial(panel, hidden, hidden)


def hide_like_test(panel: EntityPanel, seed: int, number: int = 0) -> HiddenLabels:
    """Give some entities the test periods of others, and hide their labels there.

    The pattern first moves back until it ends on the last labelled period, and a period that had
    no labels then hides all of those that it lands on. If the test has only such periods, there
    is nothing to draw, so trial `number` moves back that many periods more.
    """
    rng, is_test = np.random.default_rng(seed), panel.is_test
    # A few early labels among many test rows are too few to hide a share of.
    has_labels = panel.is_labelled.sum(axis=1) > _LEAST_LABELS_A_TEST_ROW * is_test.sum(axis=1)
    has_labels = has_labels if has_labels.any() else panel.period_has_labels
    first, last = np.flatnonzero(has_labels)[[0, -1]]
    shared = has_labels & is_test.any(axis=1)
    # Half of the labelled periods always stay.
    room = (last - first + 1) // 2
    shift = min(len(has_labels) - 1 - last, room)
    chosen = np.ones(len(panel.entities), bool)
    if shared.any():
        test_share = is_test[shared].sum() / panel.has_row[shared].sum()
        chosen = rng.random(len(chosen)) < _PATTERN_SHARE / test_share
    else:
        shift = max(shift, 1) + number
    if shift > room:
        return _trial(panel, *np.zeros((2, *is_test.shape), bool))
    pattern = is_test[shift:, rng.permutation(len(chosen))] & chosen
    hidden = pattern | ~has_labels[shift:, None]
    # Some labels must come first, or there is nothing to forecast from.
    if not (panel.is_labelled[first] & ~hidden[first]).any():
        hidden[first] = pattern[first] = False
    return _trial(panel.until(len(pattern)), hidden, pattern)


def describe_pattern(panel: EntityPanel) -> dict[str, float]:
    """What makes the test rows easy or hard, as shares of them."""
    labelled, (periods, entities) = panel.is_labelled, panel.test
    has_later = np.logical_or.accumulate(labelled[::-1])[::-1]
    return {
        "label_just_before": float(np.mean(labelled[periods - 1, entities] & (periods > 0))),
        "later_label": float(has_later[panel.test].mean()),
        "no_labelled_peer": float(np.mean(~panel.period_has_labels[periods])),
    }


def _trial(panel: EntityPanel, hidden: np.ndarray, scored: np.ndarray) -> HiddenLabels:
    periods, entities = np.nonzero(scored & panel.is_labelled)
    masked = replace(panel, labels=np.where(hidden, np.nan, panel.labels), test=(periods, entities))
    return HiddenLabels(masked, panel.labels[periods, entities])
