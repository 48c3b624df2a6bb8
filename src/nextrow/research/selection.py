"""Choose an ensemble from finished runs, for the most utility within a time a row."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nextrow.datasets.cache import find_store
from nextrow.datasets.prepare import open_store
from nextrow.datasets.schema import DataOptions
from nextrow.datasets.store import DayStore
from nextrow.engine.blend import middle_mean
from nextrow.engine.bundle import Bundle
from nextrow.engine.ensemble import Blend
from nextrow.engine.errors import NextrowError
from nextrow.experiment import runs, trials
from nextrow.experiment.parity import check_parity, serve
from nextrow.experiment.runs import Run
from nextrow.experiment.scoring import card_of, frame_of
from nextrow.experiment.summary import summary_of
from nextrow.experiment.thresholds import best_threshold, default_threshold
from nextrow.io.files import PathLike
from nextrow.kaggle.timing import latency_card
from nextrow.metrics.utility import utility
from nextrow.progress import progress
from nextrow.report.result import check_outputs, publish
from nextrow.research.candidates import Candidate, candidates_of
from nextrow.research.selection_page import selection_page

_KEEPS = (1.0, 0.6)
_TIMED_ROWS, _N_TIMINGS = 300, 5
_MOST_FAMILIES = 8


class _Choice(NamedTuple):
    """Some families, with one member each, and the blend that suits them best."""

    families: tuple[Candidate, ...]
    blend: Blend
    utility: float
    profit: float
    microseconds: float


def select(
    folders: Sequence[PathLike | Run] | PathLike,
    out: PathLike = "models/selected",
    *,
    budget_us: float | None = None,
    data: Any = None,
    trust_code: bool = False,
) -> Run:
    """Choose families, blend and threshold out of fold, then replay the hold-out once.

    Parameters
    ----------
    folders : runs, their folders, or folders that hold them
        All on the same data and days.
    budget_us : float, optional
        The most microseconds that a row of positive weight may take on average, measured here.
    data : path or data frame, optional
        Needed only if the runs' day store is no longer in the cache.
    """
    out, found = Path(out), runs.find_runs(folders, trust_code=trust_code)
    sources = {name: run for name, run in found.items() if run and "families" in run.metrics}
    if not sources:
        raise NextrowError("there is no finished run to select from in " + ", ".join(found))
    if any(run.folder.resolve() == out.resolve() for run in sources.values()):
        raise NextrowError(f"{out}: it holds one of the runs; choose another folder for the result")
    check_outputs(out, runs.OUTPUTS)
    first = next(iter(sources.values()))
    candidates = candidates_of(list(sources.values()), list(sources))
    selector = _Selector(first, _store_of(first, data), np.inf if budget_us is None else budget_us)
    choice = selector.best(candidates)
    sizes = selector.sizes(choice)
    bundle, store = selector.bundle(sizes, choice.blend), selector.store

    days = first.metrics["holdout"] or first.metrics["folds"][-1]
    span = store.rows(days["first_day"], days["last_day"])
    served, reference = serve(bundle, store, span), _frameworks_score(sizes, choice.blend.keep)
    parity = None
    if reference is not None:
        task = first.metrics["config"]["task"]
        parity = check_parity(served, reference, bundle.threshold, store, span, task)
    out_of_fold = selector.frame(choice.families, choice.blend)
    outputs: dict[str, Any] = {runs.BUNDLE: bundle, runs.OUT_OF_FOLD: out_of_fold}
    if first.metrics["holdout"]:
        outputs[runs.HOLDOUT] = frame_of(store, np.r_[span], served.score, bundle.threshold)
    metrics = {
        "format_version": runs.FORMAT_VERSION,
        "data": first.metrics["data"],
        "holdout": card_of(outputs[runs.HOLDOUT]) if first.metrics["holdout"] else None,
        "out_of_fold": card_of(out_of_fold),
        "selection": {
            "budget_us": budget_us,
            "members": {family.name: size for family, size in sizes.items()},
            **_described(choice),
            "microseconds": selector.microseconds(bundle),
            "tried": [_described(tried) for tried in selector.tried.values()],
        },
        "luck": trials.luck_of(store.fingerprint, trials.trial_of(out_of_fold)),
        "latency": latency_card(served.seconds),
        "parity": parity,
    }
    page = selection_page(metrics, outputs.get(runs.HOLDOUT, out_of_fold), served.seconds)
    result = publish(out, metrics, page, summary_of(metrics), runs.writers(outputs))
    return Run(out, result.metrics, result.summary, trust_code)


@dataclass
class _Selector:
    like: Run
    store: DayStore
    budget_us: float
    tried: dict[frozenset[Candidate], _Choice] = field(default_factory=dict)

    def __post_init__(self) -> None:
        spans = [(fold["first_day"], fold["last_day"]) for fold in self.like.metrics["folds"]]
        self._rows = np.concatenate([np.r_[self.store.rows(*span)] for span in spans])

    def best(self, candidates: list[Candidate]) -> _Choice:
        """Add the family that helps most while any fits, starting from the best and the fastest."""
        with progress("Selecting") as report:
            singles = [self._try([candidate]) for candidate in candidates]
            fastest = min(singles, key=lambda choice: choice.microseconds)
            if not (best := self._best_within_budget(singles)):
                raise NextrowError(
                    f"nothing fits {self.budget_us:g} µs a row: the fastest, "
                    f"{fastest.families[0].name}, takes {fastest.microseconds:.1f}"
                )
            n_steps = min(len(candidates), _MOST_FAMILIES) - 1
            for turn, start in enumerate((best, fastest)):
                families = start.families
                for step in range(n_steps):
                    larger = [self._try([*families, c]) for c in candidates if c not in families]
                    if not (choice := self._best_within_budget(larger)):
                        break
                    families = choice.families
                    report((turn + step / n_steps) / 2)
        return self._best_within_budget(list(self.tried.values())) or best

    def sizes(self, choice: _Choice) -> dict[Candidate, int]:
        """Spend what is left on more seeds. The folds cannot judge them, but they lower noise."""
        sizes = dict.fromkeys(choice.families, 1)
        for size in range(2, max(len(family.members) for family in sizes) + 1):
            for family in choice.families:
                if len(family.members) >= size == sizes[family] + 1:
                    larger = sizes | {family: size}
                    if self.microseconds(self.bundle(larger, choice.blend)) <= self.budget_us:
                        sizes = larger
        return sizes

    def bundle(self, sizes: Mapping[Candidate, int], blend: Blend) -> Bundle:
        members = [member for family, size in sizes.items() for member in family.members[:size]]
        return Bundle(members, blend, self.like.bundle.schema, self.like.bundle.last_day_seen)

    def frame(self, families: Sequence[Candidate], blend: Blend) -> pl.DataFrame:
        score = middle_mean([family.score for family in families], blend.keep, axis=0)
        return frame_of(self.store, self._rows, score, blend.threshold)

    def microseconds(self, bundle: Bundle) -> float:
        """The median of several passes, each over fresh rows, so one pause cannot decide."""
        step, means = bundle.stream().step, []
        rows = self._rows[-_TIMED_ROWS * (_N_TIMINGS + 1) :]
        for part in np.array_split(rows, min(_N_TIMINGS + 1, len(rows))):
            pairs = list(zip(self.store.features[part], self.store.date[part], strict=True))
            began = time.perf_counter()
            for features, date in pairs:
                step(features, date, 1.0)
            means.append((time.perf_counter() - began) / len(part))
        return 1e6 * float(np.median(means[-_N_TIMINGS:]))

    def _try(self, families: list[Candidate]) -> _Choice:
        if (key := frozenset(families)) not in self.tried:
            default, frames = default_threshold(self.like.metrics["config"]["task"]), {}
            for keep in _KEEPS if len(families) > 2 else _KEEPS[:1]:
                plain = self.frame(families, Blend(keep, threshold=default))
                weight, resp, score = plain["weight", "resp", "score"].to_numpy().T
                for threshold in (default, best_threshold(weight, resp, score, default)):
                    blend = Blend(keep, threshold=threshold)
                    frames[blend] = self.frame(families, blend)
            trials.record(self.store.fingerprint, map(trials.trial_of, frames.values()))
            blend = max(frames, key=lambda blend: _merit(frames[blend]))
            microseconds = self.microseconds(self.bundle(dict.fromkeys(families, 1), blend))
            self.tried[key] = _Choice(tuple(families), blend, *_merit(frames[blend]), microseconds)
        return self.tried[key]

    def _best_within_budget(self, choices: list[_Choice]) -> _Choice | None:
        within = [choice for choice in choices if choice.microseconds <= self.budget_us]
        return max(within, key=lambda choice: (choice.utility, choice.profit), default=None)


def _merit(frame: pl.DataFrame) -> tuple[float, float]:
    """The utility, and the profit, which tells apart those that lose."""
    date, weight, resp, action = frame["date", "weight", "resp", "action"]
    return utility(date, weight, resp, action), float((weight * resp * action).sum())


def _described(choice: _Choice) -> dict[str, Any]:
    return {
        "families": [family.name for family in choice.families],
        "keep": choice.blend.keep,
        "threshold": choice.blend.threshold,
        "utility": choice.utility,
        "microseconds": choice.microseconds,
    }


def _frameworks_score(sizes: Mapping[Candidate, int], keep: float) -> np.ndarray | None:
    served = [family.served(size) for family, size in sizes.items()]
    scores = [middle_mean(members, keep, axis=0) for members in served if members is not None]
    return middle_mean(scores, keep, axis=0) if len(scores) == len(served) else None


def _store_of(run: Run, data: Any) -> DayStore:
    facts = run.metrics["data"]
    if data is None:
        if store := find_store(facts["fingerprint"]):
            return store
        raise NextrowError(f"{facts['name']} is not in the cache; give its file with --data")
    is_store = isinstance(data, DayStore) or (isinstance(data, str | Path) and Path(data).is_dir())
    store = open_store(data, DataOptions(**{} if is_store else run.metrics["config"]["data"]))
    if store.fingerprint != facts["fingerprint"]:
        raise NextrowError(f"{store.name}: this is not the data that {run.folder} was run on")
    return store
