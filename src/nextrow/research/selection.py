"""Choose an ensemble from finished runs, for the best score within a time a row."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from nextrow.competitions.registry import competition_metrics
from nextrow.datasets.playback import Feeder
from nextrow.datasets.scored_rows import scored_rows
from nextrow.datasets.steps import each_step
from nextrow.engine.blend import middle_mean
from nextrow.engine.bundle import Bundle
from nextrow.engine.decision import Decision
from nextrow.engine.ensemble import Blend
from nextrow.engine.errors import SettingsError
from nextrow.experiment.deciding import fitted_decision, plain_decision
from nextrow.experiment.evaluation import Evaluation, serve
from nextrow.experiment.runs import OUTPUTS, Run, find_runs, publish_run
from nextrow.experiment.scoring import Scorer
from nextrow.io.files import PathLike
from nextrow.metrics.metric import Metric
from nextrow.metrics.registry import find_metric
from nextrow.model_selection.choosing import is_evidence, walk_forward
from nextrow.progress import progress
from nextrow.report.result import check_outputs
from nextrow.report.run_record import Selection, TriedEnsemble
from nextrow.report.selection_page import selection_page
from nextrow.research.candidates import Candidate, candidates_of
from nextrow.research.ensemble_search import EnsembleSearch, Mix

_TIMED_ROWS, _N_TIMINGS, _N_BLOCKS = 300, 5, 6


def select(
    folders: Sequence[PathLike | Run] | PathLike,
    out: PathLike = "models/selected",
    *,
    budget_us: float | None = None,
    metric: str | Metric | None = None,
    data: Any = None,
    trust_code: bool = False,
) -> Run:
    """Choose families, blend and decision out of fold, then replay the hold-out once.

    It keeps the plain blend of all the families, unless that is over the budget, or choosing on
    earlier days did better on later ones by more than luck explains.

    Parameters
    ----------
    folders : runs, their folders, or folders that hold them
        All on the same data and days.
    budget_us : float, optional
        The most microseconds that a row of positive weight may take on average, measured here.
    metric : str or Metric, optional
        By default the runs' own. One that you wrote must be given again.
    data : path or data frame, optional
        Needed only if the runs' day store is no longer in the cache.
    """
    out, found = Path(out), find_runs(folders, trust_code=trust_code)
    sources = {name: run for name, run in found.items() if run and run.record.families}
    if not sources:
        raise SettingsError("there is no finished run to select from in " + ", ".join(found))
    if any(run.folder.resolve() == out.resolve() for run in sources.values()):
        raise SettingsError(
            f"{out}: it holds one of the runs; choose another folder for the result"
        )
    check_outputs(out, OUTPUTS)
    first = next(iter(sources.values()))
    candidates = {c.name: c for c in candidates_of(list(sources.values()), list(sources))}
    scoring = find_metric(metric or first.record.out_of_fold.metric, competition_metrics())
    scorer = Scorer(first.store(data), scoring)
    selector = _Selector(first, candidates, scorer, np.inf if budget_us is None else budget_us)
    with progress("Selecting"):
        search = selector.search()
        mix, is_plain, test = search.choose()
        decision, sizes = selector.decision(search.score(mix)), selector.sizes(mix)
    bundle, record = selector.bundle(sizes, mix.keep, decision), first.record

    days = record.holdout or record.folds[-1]
    span = scorer.store.rows(days.first_day, days.last_day)
    reference, limit = (
        selector.reference(sizes, mix.keep),
        record.latency.limit if record.latency else None,
    )
    service = serve(bundle, scorer, span, reference, record.config["task"], limit)
    answers = scorer.answers(selector.rows, search.score(mix), decision)
    evaluation = Evaluation(scorer, answers, service, record.holdout is not None)
    selection = Selection(
        **selector.described(search, mix).as_json()
        | {"microseconds": selector.microseconds(bundle)},
        chosen_by=scorer.metric.steadier.title,
        threshold=decision.threshold,
        budget_us=budget_us,
        members=sizes,
        is_plain=is_plain,
        p_value=test and test.p_value,
        tried=[selector.described(search, tried) for tried in search.tried],
    )
    record = evaluation.record(selection=selection).model_copy(update={"data": record.data})
    page = selection_page(record, evaluation.shown())
    return publish_run(out, record, page, bundle, evaluation.tables(), trust_code)


@dataclass(frozen=True)
class _Selector:
    like: Run
    candidates: Mapping[str, Candidate]
    scorer: Scorer
    budget_us: float

    @cached_property
    def rows(self) -> np.ndarray:
        spans = [(fold.first_day, fold.last_day) for fold in self.like.record.folds]
        return np.concatenate([np.r_[self.scorer.store.rows(*span)] for span in spans])

    @cached_property
    def _plain(self) -> Decision:
        return plain_decision(self.scorer.metric, self.like.record.config["task"])

    @cached_property
    def _steadier(self) -> Scorer:
        return replace(self.scorer, metric=self.scorer.metric.steadier)

    def search(self) -> EnsembleSearch:
        def merits_of(score: np.ndarray) -> np.ndarray:
            answers = self.scorer.answers(self.rows, score, self._plain)
            self.scorer.count_trial(answers)
            return self._steadier.metric.merits(self.scorer.scored(answers))

        def time_of(families: Sequence[str]) -> float:
            return self.microseconds(self.bundle(dict.fromkeys(families, 1), 1.0, self._plain))

        scores = {name: candidate.score for name, candidate in self.candidates.items()}
        return EnsembleSearch(scores, merits_of, time_of, self.budget_us, self.scorer.horizon)

    def described(self, search: EnsembleSearch, mix: Mix) -> TriedEnsemble:
        return TriedEnsemble(
            families=list(mix.families),
            keep=mix.keep,
            score=self._steadier.metric.sign * search.tried[mix].mean(),
            microseconds=search.microseconds(mix),
        )

    def decision(self, score: np.ndarray) -> Decision:
        """A fitted threshold must earn its place too. A position has no plain size to keep."""
        scorer, metric, plain = self.scorer, self.scorer.metric, self._plain
        whole, date = scored_rows(scorer.store, self.rows, score), scorer.store.date[self.rows]

        def fitted(days: slice) -> Decision:
            known = date <= whole.days[days][-1]
            return fitted_decision(
                metric, plain, scored_rows(scorer.store, self.rows[known], score[known])
            )

        def merits(decision: Decision) -> np.ndarray:
            return metric.merits(scorer.scored(scorer.answers(self.rows, score, decision)))

        if plain.kind == "trade":
            base, n_days = merits(plain), len(whole.days)
            test = walk_forward(
                lambda d: merits(fitted(d)) - base, n_days, scorer.horizon, _N_BLOCKS
            )
            if not is_evidence(test):
                return plain
        return fitted(slice(None))

    def sizes(self, mix: Mix) -> dict[str, int]:
        """Spend what is left on more seeds. The folds cannot judge them, but they lower noise."""
        most = {name: len(self.candidates[name].members) for name in mix.families}
        if self.budget_us == np.inf:
            return most
        sizes = dict.fromkeys(most, 1)
        for size in range(2, max(most.values()) + 1):
            for name in most:
                if most[name] >= size == sizes[name] + 1:
                    larger = self.bundle(sizes | {name: size}, mix.keep, self._plain)
                    sizes[name] += self.microseconds(larger) <= self.budget_us
        return sizes

    def bundle(self, sizes: Mapping[str, int], keep: float, decision: Decision) -> Bundle:
        """It learns while it serves as the first of its families' runs that chose to."""
        like, chosen = self.like.bundle, [self.candidates[name] for name in sizes]
        return Bundle(
            [member for family in chosen for member in family.members[: sizes[family.name]]],
            Blend(keep),
            like.schema,
            like.last_day_seen,
            next(filter(None, (family.run.bundle.updates for family in chosen)), None),
            decision=decision,
            metric=self.scorer.metric.name,
            competition=like.competition,
            first_live_day=like.first_live_day,
        )

    def reference(self, sizes: Mapping[str, int], keep: float) -> np.ndarray | None:
        """The frameworks' own blend of the served days, if the runs still have their jobs."""
        served = [self.candidates[name].served(size) for name, size in sizes.items()]
        scores = [middle_mean(members, keep, axis=0) for members in served if members is not None]
        return middle_mean(scores, keep, axis=0) if len(scores) == len(served) else None

    def microseconds(self, bundle: Bundle) -> float:
        """A row's share of the median of several passes over fresh rows, so no pause decides."""
        store, stream, means = self.scorer.store, bundle.new_stream(), []
        rows, feeder = self.rows[-_TIMED_ROWS * (_N_TIMINGS + 1) :], Feeder(bundle, store)
        steps = [step.rows for step in each_step(store, slice(rows[0], rows[-1] + 1))]
        remaining = iter(steps)
        while part := list(islice(remaining, -(-len(steps) // (_N_TIMINGS + 1)))):
            calls = [feeder.step_inputs(step) for step in part]
            began = time.perf_counter()
            for inputs in calls:
                stream.step(*inputs, 1.0)
            means.append((time.perf_counter() - began) / (part[-1].stop - part[0].start))
        return 1e6 * float(np.median(means[-_N_TIMINGS:]))
