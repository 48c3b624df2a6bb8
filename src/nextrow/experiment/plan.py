"""Share out a data set's days among training, stopping, validation and the hold-out."""

from typing import NamedTuple

import numpy as np

from nextrow.datasets.store import DayStore
from nextrow.engine.errors import NextrowError
from nextrow.experiment.config import Validation
from nextrow.model_selection.folds import Span, purged_folds

_HOLDOUT_SHARE, _VALID_SHARE, _MOST_VALID_SHARE = 0.2, 33 / 500, 0.6
_MOST_DAYS = 100_000
_MIN_TRAIN_DAYS = 3


class Fold(NamedTuple):
    train: Span
    stop: Span
    valid: Span


class Plan(NamedTuple):
    """`served` is where the bundle is replayed: the hold-out, or else the last fold's days."""

    folds: list[Fold]
    refit: Span
    holdout: Span | None
    gap: int
    last_day_seen: int

    @property
    def served(self) -> Span:
        return self.holdout or self.folds[-1].valid


def make_plan(store: DayStore, settings: Validation) -> Plan:
    days, horizon = store.days, store.schema.horizon
    gap = max(settings.gap, horizon)
    plan = _plan(days, settings, gap, horizon)
    if plan is None and settings.folds:
        raise NextrowError(
            f"{store.name}: validation.folds does not fit days {Span.of(days)}: each fold needs "
            f"training days, a gap of {gap}, then validation days that come after the previous "
            "fold's and before the hold-out's gap"
        )
    whole = settings.model_copy(update={"train_days": None})
    if plan is None and settings.train_days and _plan(days, whole, gap, horizon):
        raise NextrowError(
            f"validation.train_days is {settings.train_days}, too few to hold training days, a "
            f"gap of {gap} and the days for early stopping"
        )
    if plan is None:
        needed = len(days) + 1
        while needed < _MOST_DAYS and not _plan(np.arange(needed), whole, gap, horizon):
            needed += max(1, needed // 100)
        raise NextrowError(
            f"{store.name}: too few days for the folds: it has {len(days)}, and {settings.n_folds} "
            f"folds, early stopping and the hold-out, each behind a gap of {gap} days, need "
            f"{needed}; bring more days, or lower validation.gap, .n_folds, .valid_days or "
            ".holdout_days with --set"
        )
    return plan


def n_days_before_holdout(n_days: int, settings: Validation, horizon: int) -> int:
    """Those that are left beside the hold-out and its gap."""
    n_holdout = settings.holdout_days
    if n_holdout is None:
        n_holdout = max(1, round(_HOLDOUT_SHARE * n_days))
    return n_days - n_holdout - max(settings.gap, horizon) if n_holdout else n_days


def _plan(days: np.ndarray, settings: Validation, gap: int, horizon: int) -> Plan | None:
    n_days = n_days_before_holdout(len(days), settings, horizon)
    n_holdout = max(len(days) - n_days - gap, 0)
    folds = []
    for train, valid in _positions(days[: max(n_days, 0)], settings, gap):
        n_stop = max(1, round(settings.stop_share * (train.last + 1 - train.first)))
        first_stop = train.last + 1 - n_stop
        if first_stop - gap - train.first < _MIN_TRAIN_DAYS:
            return None
        parts = (train.first, first_stop - gap - 1), (first_stop, train.last), valid
        folds.append(Fold(*(Span.of(days[list(part)]) for part in parts)))
    if not folds:
        return None
    holdout = Span.of(days[-n_holdout:]) if n_holdout else None
    last_day_seen = int(days[min(n_days + horizon, len(days)) - 1])
    return Plan(
        folds, Span.of(days[:n_days][-(settings.train_days or 0) :]), holdout, gap, last_day_seen
    )


def _positions(days: np.ndarray, settings: Validation, gap: int) -> list[tuple[Span, Span]]:
    """Each fold's training and validation positions among `days`. Empty if they do not fit."""
    if not settings.folds:
        share = min(_VALID_SHARE, _MOST_VALID_SHARE / settings.n_folds)
        n_valid = settings.valid_days or max(1, round(share * len(days)))
        fits = len(days) > settings.n_folds * n_valid + gap
        return (
            purged_folds(len(days), settings.n_folds, gap, n_valid, settings.train_days)
            if fits
            else []
        )

    def position(first: int, last: int) -> Span:
        start, end = np.searchsorted(days, [first, last + 1]).tolist()
        return Span(start, end - 1)

    folds, last_valid = [], -1
    for fold in sorted(settings.folds, key=lambda fold: fold.valid):
        train, valid = position(*fold.train), position(*fold.valid)
        if (
            not max(train.last + gap, last_valid) < valid.first <= valid.last
            or fold.valid[1] > days[-1]
        ):
            return []
        folds.append((train, valid))
        last_valid = valid.last
    return folds
