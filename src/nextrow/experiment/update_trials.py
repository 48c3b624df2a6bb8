"""Serve a fold's own members under many settings of the updates at once."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from nextrow.datasets.playback import Feeder, warmed
from nextrow.datasets.steps import each_run
from nextrow.datasets.store import DayStore
from nextrow.engine.bundle import Bundle
from nextrow.engine.ensemble import Blend, Member
from nextrow.engine.model_updates import ModelUpdates
from nextrow.engine.net_updates import GradientSteps
from nextrow.engine.online import Evidence, Updates
from nextrow.engine.tree_updates import Refits
from nextrow.experiment.blending import two_stage_mean

# Some rows, and their scores under each setting.
Scores = Iterator[tuple[slice, np.ndarray]]


class _EachItsOwn(ModelUpdates):
    """For a bundle that holds a copy of each member for each setting."""

    by_name: dict[str, GradientSteps | Refits]

    def settings_for(self, member: Member) -> GradientSteps | Refits:
        return self.by_name[member.name]


def model_scores(
    frozen: Bundle, answers: Sequence[np.ndarray], store: DayStore, rows: slice,
    tried: Sequence[ModelUpdates],
) -> Scores:  # fmt: skip
    """`answers` are the members' own for the rows. The stream is the one that a kernel runs."""
    members, updates = frozen.members, _EachItsOwn(*tried[0])
    pairs = [[(i, each.settings_for(member)) for i, member in enumerate(members)] for each in tried]
    learning = [*dict.fromkeys((i, how) for each in pairs for i, how in each if how)]
    updates.by_name = {str(k): how for k, (_, how) in enumerate(learning)}
    copies = [members[i]._replace(name=str(k)) for k, (i, _) in enumerate(learning)]
    bundle = Bundle(copies, Blend(), frozen.schema, updates=updates)
    for day, _, outputs in _daily_outputs(bundle, store, rows, -1 - len(copies)):
        own = slice(day.start - rows.start, day.stop - rows.start)
        columns: dict[tuple[int, Any], np.ndarray] = dict(zip(learning, outputs.T, strict=False))
        columns |= {(i, None): of_member[own, 0] for i, of_member in enumerate(answers)}
        by_member = np.array([[columns[pair] for pair in each] for each in pairs]).swapaxes(0, 1)
        families = [member.family for member in members]
        yield day, two_stage_mean(zip(families, by_member[..., None], strict=True), frozen.blend)


def linear_scores(frozen: Bundle, store: DayStore, rows: slice, tried: Sequence[Updates]) -> Scores:
    """The members run once, since every setting reads the same basis."""
    bundle = Bundle(frozen.members, frozen.blend, frozen.schema, updates=tried[0])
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
        yield day, two_stage_mean(members, bundle.blend)


def _daily_outputs(
    bundle: Bundle, store: DayStore, rows: slice, first_column: int = 0
) -> Iterator[tuple[slice, int, np.ndarray]]:
    """Each day's rows, how many of the store's labels are known as it starts, and its outputs."""
    feeder, stream, n_known = Feeder(bundle, store), warmed(bundle, store, rows.start), 0
    if stream.tutor:
        stream.tutor.is_quiet = True  # steps that are too long are meant to show as a loss
    for day in store.each_day(rows):
        parts, known = [], []
        for run in each_run(store, day):
            feeder.reveal(stream, run)
            n_known = max(n_known, run.revealed.stop if run.revealed else 0)
            known.append(n_known)
            weight = store.weight[run.rows] if stream.tutor else None
            parts.append(stream.outputs(*feeder.inputs(run.rows), weight)[:, first_column:])
        yield day, known[0], np.concatenate(parts)
