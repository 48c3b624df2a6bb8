"""How much of a result is owed to having tried many things (Bailey and López de Prado)."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from nextrow.metrics.skill import MIN_DAYS
from nextrow.records import Record

_MOST_BLOCKS, _LEAST_BLOCKS, _LEAST_BLOCK_HORIZONS = 12, 4, 2


class Trial(NamedTuple):
    """One thing that was tried: its out-of-fold days, and its gain over chance on each."""

    days: np.ndarray
    gains: np.ndarray


class Luck(Record):
    """A result among all that was tried. The Sharpe ratios are of daily gains over no skill."""

    n_trials: int
    n_comparable_trials: int
    daily_sharpe: float
    daily_sharpe_of_luck: float
    deflated_sharpe: float | None
    overfitting_probability: float | None

    def describe(self) -> str:
        text = (
            f"{self.n_trials:,} trial{' is' if self.n_trials == 1 else 's are'} on record for this "
            f"data. Out of fold, the daily Sharpe ratio over chance is {self.daily_sharpe:.2f}, "
            f"and the best of that many with no skill would reach {self.daily_sharpe_of_luck:.2f}."
        )
        if (deflated := self.deflated_sharpe) is not None:
            text += f" Deflated Sharpe ratio: {deflated:.2f} (0.95 or more is convincing)."
        if (overfit := self.overfitting_probability) is not None:
            text += (
                f" Probability of backtest overfitting, among the {self.n_comparable_trials:,} on "
                f"the same days: {overfit:.0%} (at 50%, picking the best is no better than "
                "guessing)."
            )
        return text


def count_luck(chosen: Trial, trials: Sequence[Trial], horizon: int = 1) -> Luck | None:
    """Judge `chosen` as one of `trials`. None if it has too few days, or never varies."""
    if len(chosen.days) < MIN_DAYS * horizon or not chosen.gains.std() > 0:
        return None
    from skfolio.measures import expected_max_sharpe_ratio, probabilistic_sharpe_ratio

    # A trial that was cut short has a noisier ratio, so it adds to the count but not the spread.
    whole = [t.gains[np.isin(t.days, chosen.days)] for t in trials if _covers(t, chosen)]
    ratios = sharpe_ratio(np.transpose(whole or [chosen.gains]))
    spread = float(ratios.std(ddof=1)) if len(ratios) > 1 else 0.0
    if len(ratios) == 1 < len(trials):
        spread = (horizon / len(chosen.days)) ** 0.5  # that of strategies with no skill
    hurdle = float(expected_max_sharpe_ratio(max(len(trials), 1), spread))
    # Days a whole horizon apart do not overlap, so each such series is judged by itself.
    apart = (chosen.gains[first::horizon] for first in range(horizon))
    deflated = np.mean([probabilistic_sharpe_ratio(gains, hurdle) for gains in apart])
    return Luck(
        n_trials=len(trials),
        n_comparable_trials=len(whole),
        daily_sharpe=float(sharpe_ratio(chosen.gains)),
        daily_sharpe_of_luck=hurdle,
        deflated_sharpe=deflated if np.isfinite(deflated) else None,
        overfitting_probability=overfitting_probability(np.transpose(whole), horizon),
    )


def overfitting_probability(gains: np.ndarray, horizon: int = 1) -> float | None:
    """How often the best of the trials on half the days is in the worse half on the rest.

    `gains` is (n_days, n_trials). The days are cut into up to 12 blocks, and every way to halve
    them is tried. None if there are fewer than two trials, or than eight horizons of days.
    """
    n_blocks = min(_MOST_BLOCKS, len(gains) // (_LEAST_BLOCK_HORIZONS * horizon)) // 2 * 2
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


def _covers(trial: Trial, chosen: Trial) -> bool:
    return bool(np.isin(chosen.days, trial.days).all())
