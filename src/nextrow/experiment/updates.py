"""Choose how a bundle learns from revealed labels, on the folds' own members."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from nextrow.datasets.playback import Feeder, warmed
from nextrow.datasets.steps import each_run
from nextrow.datasets.store import DayStore
from nextrow.engine.bundle import Bundle
from nextrow.engine.online import Evidence, Updates
from nextrow.execution.jobs import Job
from nextrow.experiment.blending import two_stage_mean
from nextrow.experiment.out_of_fold import OutOfFold
from nextrow.experiment.preparation import Experiment
from nextrow.model_selection.choosing import is_evidence, walk_forward
from nextrow.model_selection.folds import Span
from nextrow.progress import progress
from nextrow.report.run_record import TriedUpdates, UpdatesChoice

# No error counts for more than this quantile of the training labels' distances from their median.
_MOST_ERROR_QUANTILE = 0.995


def tune_updates(
    experiment: Experiment, folds: OutOfFold, by_fold: Sequence[Sequence[Job]]
) -> tuple[Updates | None, UpdatesChoice | None]:
    """The updates to serve, if any, and the record of the choice."""
    store, plan, scorer = experiment.store, experiment.plan, experiment.scorer
    online, by_day = experiment.config.online, []
    pairs = list(product(online.half_lives, online.ridges))
    with progress("Tuning the updates") as report:
        for number, (fold, jobs) in enumerate(zip(plan.folds, by_fold, strict=True)):
            limit, rows = _most_error(store, fold.train), store.rows(*fold.valid)
            tried = [Updates(*pair, limit) for pair in pairs]
            members, schema = [job.member() for job in jobs], store.schema.model_dump()
            bundle = Bundle(members, folds.blend, schema, updates=tried[0])
            scores = np.empty((1 + len(tried), rows.stop - rows.start), np.float32)
            for day, of_day in _daily_scores(bundle, store, rows, tried):
                scores[:, day.start - rows.start : day.stop - rows.start] = of_day
                report((number + (day.stop - rows.start) / scores.shape[1]) / len(by_fold))
            answers = (scorer.answers(np.r_[rows], score, folds.decision) for score in scores)
            frozen, *updated = (scorer.metric.merits(scorer.scored(each)) for each in answers)
            by_day.append(np.nan_to_num(np.array(updated) - frozen))
    gains = np.hstack(by_day)

    def best(days: slice) -> int:
        return int(gains[:, days].sum(axis=1).argmax())

    test = walk_forward(lambda days: gains[best(days)], gains.shape[1], scorer.horizon)
    each = [
        TriedUpdates(half_life=half_life, ridge=ridge, gain=gain.mean())
        for (half_life, ridge), gain in zip(pairs, gains, strict=True)
    ]
    chosen, is_used = each[best(slice(None))], online.use == "always" or is_evidence(test)
    judged = {"judged_gain": test and test.mean, "p_value": test and test.p_value}
    record = UpdatesChoice(used=is_used, **chosen.as_json(), **judged, tried=each)
    updates = Updates(chosen.half_life, chosen.ridge, _most_error(store, plan.refit))
    return updates if is_used else None, record


def _most_error(store: DayStore, train: Span) -> float | None:
    labels = store.resp[store.rows(*train)]
    labels = labels[:: 1 + len(labels) // 1_000_000]
    sizes = np.abs(labels - np.nanmedian(labels))
    return float(np.nanquantile(sizes, _MOST_ERROR_QUANTILE) or np.nanmax(sizes)) or None


def _daily_scores(
    bundle: Bundle, store: DayStore, rows: slice, tried: list[Updates]
) -> Iterator[tuple[slice, np.ndarray]]:
    """Each day's rows, and their scores: frozen, and then under each setting.

    The members run once, since every setting reads the same basis.
    """
    heads, half_lives = bundle.heads, {updates.half_life for updates in tried}
    evidence = {
        (i, half_life): Evidence.none(head.basis.stop - head.basis.start)
        for (i, head), half_life in product(heads.items(), half_lives)
    }
    waiting: deque[tuple[int, np.ndarray]] = deque()
    for day, n_known, outputs in _daily_outputs(bundle, store, rows):
        while waiting and waiting[0][0] < n_known:
            first, earlier = waiting.popleft()
            known, later = earlier[: n_known - first], earlier[n_known - first :]
            waiting.extendleft([(n_known, later)] if len(later) else [])
            labelled = slice(first, first + len(known))
            is_new_day = first == rows.start or store.date[first] != store.date[first - 1]
            for i, head in heads.items():
                error, weight = store.resp[labelled] - known[:, head.answer], store.weight[labelled]
                new = Evidence.of(known[:, head.basis], error, weight, tried[0].most_error)
                for half_life in half_lives:
                    old = evidence[i, half_life]
                    evidence[i, half_life] = (old.faded(half_life) if is_new_day else old).plus(new)
        members = []
        for i, head in heads.items():
            weights = [evidence[i, updates.half_life].solve(updates.ridge) for updates in tried]
            corrections = np.array(weights, np.float32) @ outputs[:, head.basis].T
            answers = outputs[:, head.answer] + corrections
            members.append((bundle.members[i].family, answers[..., None]))
        waiting.append((day.start, outputs))
        yield day, np.vstack([outputs[:, -2], two_stage_mean(members, bundle.blend)])


def _daily_outputs(
    bundle: Bundle, store: DayStore, rows: slice
) -> Iterator[tuple[slice, int, np.ndarray]]:
    """Each day's rows, how many of the store's labels are known as it starts, and its outputs."""
    feeder, stream, n_known = Feeder(bundle, store), warmed(bundle, store, rows.start), 0
    for day in store.each_day(rows):
        parts, known = [], []
        for run in each_run(store, day):
            feeder.reveal(stream, run)
            n_known = max(n_known, run.revealed.stop if run.revealed else 0)
            known.append(n_known)
            parts.append(stream.outputs(*feeder.inputs(run.rows)))
        yield day, known[0], np.concatenate(parts)
