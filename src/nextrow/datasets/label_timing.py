"""Settle how far a table's labels look ahead, and when they are revealed."""

import math
from typing import NamedTuple

import numpy as np

from nextrow.datasets.long_labels import Overlap, describe, find_overlaps
from nextrow.datasets.schema import NEVER, DataOptions
from nextrow.datasets.store import DayStore
from nextrow.engine.columns import column_key
from nextrow.engine.errors import DataError
from nextrow.engine.reveal import Reveal

_RESPONDERS = {f"responder_{k}" for k in range(9)}
# A guess may cost this share of the days in each gap, or the least number. More needs a say.
_MOST_SHARE, _ALWAYS_AFFORDED = 1 / 8, 3


class Timing(NamedTuple):
    horizon: int
    label_days: int
    reveal: Reveal | None
    notes: tuple[str, ...] = ()


def settle_timing(store: DayStore, options: DataOptions) -> Timing:
    """What the user declared is taken on trust. What they left out must agree with the labels."""
    # With several steps a day, a day's last label ends a day later than its first.
    spill = int(len(store.step_starts) > len(store.day_starts))
    reveal = options.reveal if isinstance(options.reveal, Reveal) else None
    if reveal and not store.schema.in_steps:
        raise DataError(
            f"{store.name}: its rows are taken one at a time, and those are shown no labels; leave "
            "out --reveal, or name the symbol column with --symbol"
        )
    if options.horizon is not None:
        timing = Timing(options.horizon, max(options.horizon, 1), reveal)
    elif reveal:
        timing = _from_reveal(store, reveal, spill)
    else:
        timing = _from_labels(store, spill)
    soonest = max(timing.horizon + spill, 1)
    if reveal and reveal.unit == "days" and reveal.n < soonest:
        raise DataError(
            f"{store.name}: with --horizon {timing.horizon}, labels revealed {reveal} later would "
            f"be seen early; give --reveal {soonest}days, or leave it out"
        )
    is_shown = store.schema.in_steps and options.reveal != NEVER
    return timing._replace(reveal=(reveal or Reveal(soonest)) if is_shown else None)


def _from_reveal(store: DayStore, reveal: Reveal, spill: int) -> Timing:
    for overlap in find_overlaps(store, reveal.unit, reveal.n)[:1]:
        is_known = overlap.reach < math.inf
        example = f", such as --reveal {overlap.safe_reach}{reveal.unit}" if is_known else ""
        raise DataError(
            f"{store.name}: {describe(overlap, *reveal)}, and would be seen before it is known; "
            f"give a later one{example}. If it really is known by then, give --horizon too"
        )
    if reveal.unit == "days":
        horizon = reveal.n - spill if reveal.n > 1 else 0
    else:
        days = np.searchsorted(store.days, store.date[store.step_starts[:-1]])
        horizon = int(np.max(days[reveal.n :] - days[: -reveal.n], initial=0))
    return Timing(horizon, max(horizon, 1), reveal)


def _from_labels(store: DayStore, spill: int) -> Timing:
    labels = store.schema.returns
    # Rows with no symbol are compared a day to a day, whatever their steps.
    spill *= store.symbol is not None
    overlaps = find_overlaps(store) if labels else []
    if spill and {*map(column_key, labels)} == _RESPONDERS:
        # The 2024 competition shows its labels the next morning, though the last run past midnight.
        overlaps = [overlap for overlap in overlaps if overlap.reach >= 2.5]
    if not overlaps:
        return Timing(0, 1, None)
    longest, afforded = overlaps[0], max(_ALWAYS_AFFORDED, _MOST_SHARE * len(store.days))
    finding = describe(longest, 1, "days")
    if longest.reach == math.inf or longest.safe_reach > afforded:
        raise DataError(
            f"{store.name}: {finding}, and validation would find skill in noise; give --horizon, "
            "the days that it looks ahead, or 0 if it ends within its day"
        )

    def days_of(overlap: Overlap) -> int:
        return overlap.safe_reach - spill

    horizon = days_of(longest)
    label_days = max([1, *(days_of(each) for each in overlaps if each.label == labels[0])])
    if spill and longest.reach < 2.5:
        finding = f"a day's last values of {longest.label!r} overlap the next day's first"
    note = f"{finding[0].upper()}{finding[1:]}. The horizon is taken to be {horizon}; "
    return Timing(horizon, label_days, None, (note + "give --horizon to settle it.",))
