"""Cost-aware labels, and the walk-forward folds that keep them apart."""

import math
from typing import NamedTuple

import polars as pl

from nextrow.engine.errors import NextrowError
from nextrow.model_selection.folds import Span, purged_folds
from nextrow.studies.book.settings import StudySettings

CLASSES = ("negative", "mild", "positive")
NEGATIVE, MILD, POSITIVE = range(3)
TARGETS = ("target_ret", "target_class", "target_label")

MID = (pl.col("best_bid") + pl.col("best_ask")) / 2


def round_trip_cost(settings: StudySettings) -> pl.Expr:
    """Two fees and this bar's spread, as a return."""
    return 2 * settings.fee + (pl.col("best_ask") - pl.col("best_bid")) / MID


def with_targets(bars: pl.DataFrame, settings: StudySettings) -> pl.DataFrame:
    """Add the mid's return over the horizon, and its class. Both ends need a live quote."""
    is_live = pl.col("is_live").cast(bool).fill_null(False) if "is_live" in bars else pl.lit(True)
    bars = bars.with_columns(pl.col("best_bid", "best_ask").cast(float), is_live=is_live)
    live_mid = pl.when("is_live").then(MID)
    ahead = live_mid.shift(-settings.horizon) / live_mid - 1
    band = (settings.cost_multiplier * round_trip_cost(settings)).clip(settings.mild_return)
    number = MILD + (ahead > band).cast(pl.Int8) - (ahead < -band).cast(pl.Int8)
    label = number.replace_strict(dict(enumerate(CLASSES)), default=None)
    return bars.with_columns(target_ret=ahead, target_class=number, target_label=label)


class BarFold(NamedTuple):
    """Positions of bars. A horizon lies between each part and the next."""

    fit: Span
    stop: Span
    test: Span

    @classmethod
    def before(cls, test: Span, settings: StudySettings) -> "BarFold":
        """The fold that learns from all that is known when `test` begins."""
        n_known = test.first - settings.horizon
        n_stop = math.ceil(settings.stop_share * n_known)
        [(fit, stop)] = purged_folds(n_known, 1, settings.horizon, n_stop)
        return cls(fit, stop, test)


def bars_needed(settings: StudySettings) -> int:
    """The first fold needs two purges, early stopping, and about a horizon to fit on."""
    first_fold = settings.horizon * (1 + 2 / (1 - settings.stop_share)) + 2
    return (settings.n_folds + 1) * math.ceil(first_fold)


def check_length(name: str, n_bars: int, n_needed: int, settings: StudySettings) -> None:
    if n_bars < n_needed:
        have, need = (n * settings.bar_ms / 1000 for n in (n_bars, n_needed))
        raise NextrowError(
            f"{name}: too short: it spans {have:,.0f} s, and {settings.n_folds} folds with a "
            f"horizon of {settings.horizon_seconds} s need at least {need:,.0f} s; give a longer "
            "file, or lower horizon_seconds or n_folds with --set"
        )


def walk_forward(n_bars: int, settings: StudySettings) -> list[BarFold]:
    """Cut the bars into one part more than there are folds, and test on all but the first."""
    size = n_bars // (settings.n_folds + 1)
    spans = purged_folds(n_bars, settings.n_folds, settings.horizon, size)
    return [BarFold.before(test, settings) for _, test in spans]
