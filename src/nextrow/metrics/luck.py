"""How much of a result is owed to having tried many things (Bailey and López de Prado)."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from nextrow.metrics.skill import MIN_DAYS

_MOST_BLOCKS, _LEAST_BLOCKS, _LEAST_BLOCK_DAYS = 12, 4, 2


class Trial(NamedTuple):
    """One thing that was tried: its out-of-fold days, and its gain over chance on each."""

    days: np.ndarray
    gains: np.ndarray


def count_luck(chosen: Trial, trials: Sequence[Trial]) -> dict[str, Any] | None:
    """Judge `chosen` as one of `trials`. None if it has too few days, or never varies."""
    if len(chosen.days) < MIN_DAYS or not chosen.gains.std():
        return None
    from skfolio.measures import expected_max_sharpe_ratio, probabilistic_sharpe_ratio

    # A trial that was cut short has a noisier ratio, so it adds to the count but not the spread.
    whole = [t.gains[np.isin(t.days, chosen.days)] for t in trials if _covers(t, chosen)]
    ratios = sharpe_ratio(np.transpose(whole or [chosen.gains]))
    spread = float(ratios.std(ddof=1)) if len(ratios) > 1 else 0.0
    if len(ratios) == 1 < len(trials):
        spread = len(chosen.days) ** -0.5  # that of strategies with no skill
    hurdle = float(expected_max_sharpe_ratio(max(len(trials), 1), spread))
    deflated = float(probabilistic_sharpe_ratio(chosen.gains, hurdle))
    return {
        "n_trials": len(trials),
        "n_comparable_trials": len(whole),
        "daily_sharpe": float(sharpe_ratio(chosen.gains)),
        "daily_sharpe_of_luck": hurdle,
        "deflated_sharpe": deflated if np.isfinite(deflated) else None,
        "overfitting_probability": overfitting_probability(np.transpose(whole)),
    }


def overfitting_probability(gains: np.ndarray) -> float | None:
    """How often the best of the trials on half the days is in the worse half on the rest.

    `gains` is (n_days, n_trials). The days are cut into up to 12 blocks, and every way to halve
    them is tried. None if there are fewer than two trials, or than eight days.
    """
    n_blocks = min(_MOST_BLOCKS, len(gains) // _LEAST_BLOCK_DAYS) // 2 * 2
    if n_blocks < _LEAST_BLOCKS or gains.shape[1] < 2:
        return None
    block, failures = np.arange(len(gains)) * n_blocks // len(gains), []
    for half in combinations(range(n_blocks), n_blocks // 2):
        seen = np.isin(block, half)
        later = sharpe_ratio(gains[~seen])
        best = later[sharpe_ratio(gains[seen]).argmax()]
        # Exactly in the middle is as likely to be one side as the other.
        failures.append((1 + np.sign((later > best).sum() - (later < best).sum())) / 2)
    return float(np.mean(failures))


def sharpe_ratio(gains: np.ndarray) -> np.ndarray:
    """Daily, down the first axis. Gains that never vary have a ratio of zero."""
    std = gains.std(axis=0, ddof=1)
    return gains.mean(axis=0) / np.where(std > 0, std, np.inf)


def describe_luck(luck: dict[str, Any]) -> str:
    n_trials, deflated = luck["n_trials"], luck["deflated_sharpe"]
    text = (
        f"{n_trials:,} trial{' is' if n_trials == 1 else 's are'} on record for this data. Out of "
        f"fold, the daily Sharpe ratio over chance is {luck['daily_sharpe']:.2f}, and the best of "
        f"that many with no skill would reach {luck['daily_sharpe_of_luck']:.2f}."
    )
    if deflated is not None:
        text += f" Deflated Sharpe ratio: {deflated:.2f} (0.95 or more is convincing)."
    if (overfit := luck["overfitting_probability"]) is not None:
        text += (
            f" Probability of backtest overfitting, among the {luck['n_comparable_trials']:,} on "
            f"the same days: {overfit:.0%} (at 50%, picking the best is no better than guessing)."
        )
    return text


def _covers(trial: Trial, chosen: Trial) -> bool:
    return bool(np.isin(chosen.days, trial.days).all())
