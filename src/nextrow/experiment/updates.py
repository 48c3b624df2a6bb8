"""Choose how a bundle for batches learns from each day's labels, on the folds' own members."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from nextrow.datasets.store import DayStore
from nextrow.engine.blend import middle_mean
from nextrow.engine.bundle import Bundle
from nextrow.engine.ensemble import Blend
from nextrow.engine.online import Evidence, Updates
from nextrow.execution.jobs import Job
from nextrow.experiment.config import Config
from nextrow.experiment.plan import Plan
from nextrow.kaggle.replay import warmed_batch_stream
from nextrow.metrics.r2 import share_test
from nextrow.progress import progress

# The best of many settings gains a little by chance, so a gain must also be steady over the days.
_MOST_P_VALUE = 0.05


def tune_updates(
    config: Config, store: DayStore, plan: Plan, by_fold: Sequence[Sequence[Job]]
) -> tuple[Updates | None, dict[str, Any] | None]:
    """The updates to serve, if any, and the record of the choice."""
    online = config.online
    if online.use == "never":
        return None, None
    tried = [Updates(*pair) for pair in product(online.half_lives, online.ridges)]
    n_days, daily = sum(fold.valid.holds(store.days).sum() for fold in plan.folds), []
    with progress("Tuning the updates") as report:
        for fold, jobs in zip(plan.folds, by_fold, strict=True):
            members, schema = [job.member() for job in jobs], store.schema.model_dump()
            bundle = Bundle(members, Blend(config.keep), schema, updates=tried[0])
            for errors in _daily_errors(bundle, store, store.rows(*fold.valid), tried):
                daily.append(errors)
                report(len(daily) / n_days)

    whole, frozen, *updated = np.transpose(daily)
    if not whole.any():
        return None, None
    gains = frozen - np.array(updated)
    best = int(gains.sum(axis=1).argmax())
    test = share_test(gains[best], whole)
    is_used = online.use == "always" or (test is not None and test.p_value < _MOST_P_VALUE)
    each = [
        {**updates._asdict(), "gain": gain.sum() / whole.sum()}
        for updates, gain in zip(tried, gains, strict=True)
    ]
    record = {"used": is_used, **each[best], "p_value": test and test.p_value, "tried": each}
    return tried[best] if is_used else None, record


def _daily_errors(
    bundle: Bundle, store: DayStore, rows: slice, tried: list[Updates]
) -> Iterator[np.ndarray]:
    """Each day's weighted squared error: of zero, of the frozen blend, then of each setting.

    The members run once, since every setting reads the same basis.
    """
    stream, heads = warmed_batch_stream(bundle, store, rows.start), bundle.heads
    evidence = {
        (i, updates.half_life): Evidence.none(head.basis.stop - head.basis.start)
        for i, head in heads.items()
        for updates in tried
    }
    for day in store.each_day(rows):
        stream.learn(*store.lags(day))
        outputs = stream.outputs(store.features[day], store.date[day.start], *store.keys(day))
        label, weight = store.resp[day], store.weight[day]
        families: dict[str, list[np.ndarray]] = {}
        for i, head in heads.items():
            answer, basis = outputs[:, head.answer], outputs[:, head.basis]
            weights = [evidence[i, half_life].solve(ridge) for half_life, ridge in tried]
            answers = answer[:, None] + basis @ np.array(weights, np.float32).T
            families.setdefault(bundle.members[i].family, []).append(answers)
            today = Evidence.of(basis, label - answer, weight)
            for half_life in {updates.half_life for updates in tried}:
                evidence[i, half_life] = evidence[i, half_life].faded(half_life).plus(today)
        keep = bundle.blend.keep
        blended = middle_mean([middle_mean(each, keep, 0) for each in families.values()], keep, 0)
        predictions = np.column_stack([np.zeros(len(label)), outputs[:, -2], blended])
        yield weight @ (label[:, None] - predictions) ** 2
