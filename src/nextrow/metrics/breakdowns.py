"""Where a signal's skill lies: by delay, by the size of the prediction, and by group."""

from dataclasses import replace

import numpy as np

from nextrow.metrics.correlations import RankIC, ranks_in_steps
from nextrow.metrics.scored import Scored, step_numbers

N_DECILES = 10


def ic_by_day(rows: Scored) -> np.ndarray:
    """The mean rank IC of each day's steps. NaN for a day with none."""
    total, count = RankIC().daily(rows.answering(rows.score)).T
    return total / np.where(count > 0, count, np.nan)


def ic_by_delay(rows: Scored, symbol: np.ndarray, delays: list[int]) -> list[float]:
    """The rank IC that is left if each symbol's prediction is used so many steps late."""
    n_steps = rows.step[-1] + 1 + max(delays)
    key = symbol.astype(np.int64) * n_steps + rows.step
    order, values = np.argsort(key), []
    for delay in delays:
        earlier = order[key[order].searchsorted(key - delay).clip(max=len(key) - 1)]
        has = key[earlier] == key - delay
        known = rows.step[has], rows.weight[has], rows.label[has], rows.score[earlier[has]]
        values.append(RankIC().value(Scored.of(*known)))
    return values


def label_by_decile(rows: Scored) -> np.ndarray:
    """The weighted mean label of each tenth of the predictions, from the lowest.

    Tenths are taken within each step where steps hold ten rows, and else over all rows.
    """
    if len(rows) < N_DECILES * (rows.step[-1] + 1):
        rows = replace(rows, step=np.zeros(len(rows), int), known={})
    share = (ranks_in_steps(rows, rows.score) - 0.5) / np.bincount(rows.step)[rows.step]
    decile = (N_DECILES * share).astype(int)
    total, weight = (np.bincount(decile, rows.weight * v, N_DECILES) for v in (rows.label, 1))
    return total / np.where(weight > 0, weight, np.nan)


def ic_by_group(rows: Scored, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct groups, and the rank correlation over all of each one's rows."""
    order = np.argsort(group, kind="stable")
    place = step_numbers(group[order])
    grouped = Scored.of(place, rows.weight[order], rows.label[order], rows.score[order])
    return np.unique(group), RankIC().by_step(grouped)
