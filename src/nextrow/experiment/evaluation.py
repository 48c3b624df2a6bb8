"""The last step of a run or a selection: serve the hold-out, and gather what is stored of it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nextrow.datasets.playback import play
from nextrow.engine.bundle import Bundle
from nextrow.experiment.parity import check_parity
from nextrow.experiment.runs import HOLDOUT, OUT_OF_FOLD
from nextrow.experiment.scoring import Answers, Scorer
from nextrow.features.targets import Task
from nextrow.report.latency import Latency, TimeLimit
from nextrow.report.run_page import Headline
from nextrow.report.run_record import FORMAT_VERSION, OutsideParts, Parity, RunRecord


class Service(NamedTuple):
    """How the served days were answered. Without a bundle, there are only the answers."""

    answers: Answers
    frozen: Answers | None = None
    seconds: np.ndarray | None = None
    latency: Latency | None = None
    parity: Parity | None = None
    outside: OutsideParts | None = None


def serve(
    bundle: Bundle,
    scorer: Scorer,
    span: slice,
    reference: np.ndarray | None,
    task: Task,
    limit: TimeLimit | None,
) -> Service:
    """Play the rows as a kernel would, and hold them against the frameworks' `reference`."""
    store, rows = scorer.store, np.r_[span]
    played, parity, frozen = play(bundle, store, span), None, None
    if reference is not None:
        parity = check_parity(bundle, played, reference, task, store, span)
    if bundle.updates:
        frozen = scorer.answers(rows, played.frozen, bundle.decision)
    answers = Answers(rows, played.score, played.answer, {"frozen": frozen.score} if frozen else {})
    if not len(played.seconds):
        return Service(answers, frozen, parity=parity, outside=_outside_parts(bundle))
    latency = Latency.of(played.seconds, len(rows) if bundle.in_steps else 0, limit)
    return Service(answers, frozen, played.seconds, latency, parity, _outside_parts(bundle))


def _outside_parts(bundle: Bundle) -> OutsideParts | None:
    members = [member for member in bundle.members if member.libraries]
    libraries = {member.family: member.libraries for member in members}
    needs_trust = any(node.runs_code for member in members for node in member.model.nodes)
    return OutsideParts(libraries=libraries, needs_trust=needs_trust) if members else None


@dataclass(frozen=True)
class Evaluation:
    """Without a hold-out, the bundle has seen the days of its `service`, so they are not judged."""

    scorer: Scorer
    out_of_fold: Answers
    service: Service
    has_holdout: bool

    def record(self, **more: Any) -> RunRecord:
        scorer, service = self.scorer, self.service
        return RunRecord(
            format_version=FORMAT_VERSION,
            data=scorer.data_facts(),
            holdout=scorer.card(service.answers, service.frozen) if self.has_holdout else None,
            out_of_fold=scorer.card(self.out_of_fold),
            luck=scorer.luck(self.out_of_fold),
            latency=service.latency,
            parity=service.parity,
            outside=service.outside,
            daily={name: scorer.daily(answers) for name, answers in self._judged().items()},
            **more,
        )

    def shown(self) -> Headline:
        scorer, service = self.scorer, self.service
        if not self.has_holdout:
            return Headline(scorer.metric, scorer.scored(self.out_of_fold), None, service.seconds)
        frozen = scorer.scored(service.frozen) if service.frozen else None
        return Headline(scorer.metric, scorer.scored(service.answers), frozen, service.seconds)

    def tables(self) -> dict[str, pl.DataFrame]:
        return {name: self.scorer.table(answers) for name, answers in self._judged().items()}

    def _judged(self) -> dict[str, Answers]:
        held_out = {HOLDOUT: self.service.answers} if self.has_holdout else {}
        return {OUT_OF_FOLD: self.out_of_fold} | held_out
