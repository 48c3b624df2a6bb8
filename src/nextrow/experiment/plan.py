"""Share out a data set's days among training, stopping, validation and the hold-out."""

from typing import NamedTuple

import numpy as np

from nextrow.data.store import DayStore
from nextrow.engine.errors import NextrowError
from nextrow.experiment.config import Validation
from nextrow.validation.folds import Span, purged_folds

_HOLDOUT_SHARE, _VALID_SHARE = 0.2, 33 / 500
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
    if plan is None:
        needed = len(days) + 1
        while _plan(np.arange(needed), settings, gap, horizon) is None:
            needed += max(1, needed // 1000)
        raise NextrowError(
            f"{store.name}: too few days for the folds: it has {len(days)}, and {settings.n_folds} "
            f"folds, early stopping and the hold-out, each behind a gap of {gap} days, need "
            f"{needed}; bring more days, or lower validation.gap, .n_folds, .valid_days or "
            ".holdout_days with --set"
        )
    for span in (span for fold in plan.folds for span in (fold.train, fold.stop)):
        if np.count_nonzero(store.weight[store.rows(*span)]) < 2:
            raise NextrowError(f"{store.name}: days {span} have too few rows of positive weight")
    return plan


def _plan(days: np.ndarray, settings: Validation, gap: int, horizon: int) -> Plan | None:
    n_holdout = settings.holdout_days
    if n_holdout is None:
        n_holdout = max(1, round(_HOLDOUT_SHARE * len(days)))
    n_days = len(days) - n_holdout - gap if n_holdout else len(days)
    n_valid = settings.valid_days or max(1, round(_VALID_SHARE * n_days))
    if n_days <= settings.n_folds * n_valid + gap:
        return None
    folds = []
    for train, valid in purged_folds(n_days, settings.n_folds, gap, n_valid):
        n_stop = max(1, round(settings.stop_share * (train.last + 1)))
        n_train = train.last + 1 - n_stop - gap
        if n_train < _MIN_TRAIN_DAYS:
            return None
        parts = (
            days[:n_train],
            days[n_train + gap : train.last + 1],
            days[valid.first : valid.last + 1],
        )
        folds.append(Fold(*map(Span.of, parts)))
    holdout = Span.of(days[-n_holdout:]) if n_holdout else None
    last_day_seen = int(days[min(n_days + horizon, len(days)) - 1])
    return Plan(folds, Span.of(days[:n_days]), holdout, gap, last_day_seen)
