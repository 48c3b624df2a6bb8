"""A job trains one model. It is a function from a small spec to a folder."""

import json
import time
import uuid
from dataclasses import dataclass, fields
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from nextrow.data.store import DayStore, read_store
from nextrow.engine.bundle import Member
from nextrow.engine.errors import NextrowError
from nextrow.engine.optimise import use_int16
from nextrow.engine.storage import read_programs, write_programs
from nextrow.features.pipeline import fit_pipeline, transformed
from nextrow.features.targets import Task, loss_weights, make_targets
from nextrow.files import creating, digest_of_text, source_digest
from nextrow.learners.learner import Examples, Learner, Training
from nextrow.progress import Report
from nextrow.validation.folds import Span

_CHECK_ROWS = 2000


@dataclass(frozen=True)
class Spec:
    """All that decides a job's result.

    Attributes
    ----------
    data : str
        The day store's fingerprint.
    valid, served : Span or None
        Days to store the framework's predictions for. With `served`, the model is exported.
    most_rows : int or None
        Cuts each span short, for a rehearsal.
    """

    data: str
    learner: Learner
    task: Task
    seed: int
    train: Span
    stop: Span | None = None
    rounds: int | None = None
    valid: Span | None = None
    served: Span | None = None
    most_rows: int | None = None

    @cached_property
    def key(self) -> str:
        parts = (self.learner, *self.learner.transforms)
        if any(not type(part).__module__.startswith("nextrow.") for part in parts):
            # Nothing shows what a user's class depends on, so its results are never reused.
            return uuid.uuid4().hex
        code = source_digest("engine", "features", "learners", "experiment")
        libraries = map(metadata.version, ("numpy", "numba", self.learner.framework))
        return digest_of_text(
            *(repr(getattr(self, f.name)) for f in fields(self)), code, *libraries
        )


@dataclass(frozen=True)
class Job:
    """A spec, with its name and its places on disk."""

    family: str
    label: str
    spec: Spec
    store_folder: Path
    folder: Path

    @property
    def name(self) -> str:
        return f"{self.family}, {self.label}"

    @property
    def facts(self) -> dict[str, Any]:
        return json.loads((self.folder / "job.json").read_bytes())

    def predictions(self, part: str) -> np.ndarray:
        """(n, n_targets) for every row of the "valid" or the "served" days."""
        return np.load(self.folder / f"{part}.npy")

    def member(self) -> Member:
        return Member(self.name, self.family, *read_programs(self.folder / "member")[1])

    def __call__(self, n_threads: int, report: Report) -> None:
        with creating(self.folder) as draft:
            _train(self.spec, read_store(self.store_folder, verify=False), draft, n_threads, report)


def _train(spec: Spec, store: DayStore, folder: Path, n_threads: int, report: Report) -> None:
    began, learner = time.perf_counter(), spec.learner

    def rows_of(span: Span, weighted_only: bool) -> np.ndarray:
        part = store.rows(*span)
        rows = np.arange(part.start, part.stop)
        return (rows[store.weight[part] > 0] if weighted_only else rows)[: spec.most_rows]

    train_rows = rows_of(spec.train, True)
    transforms = fit_pipeline(learner.transforms, store, train_rows).program

    def examples(rows: np.ndarray) -> Examples:
        targets = make_targets(store, rows, learner.returns, spec.task)
        weights = loss_weights(store, rows, learner.loss_weight)
        return Examples(transformed(transforms, store, rows), targets, weights)

    train, stop = examples(train_rows), spec.stop and examples(rows_of(spec.stop, True))
    fitted = learner.fit(
        Training(train, stop, spec.rounds, spec.task, spec.seed, n_threads, report)
    )

    for part, span in (("valid", spec.valid), ("served", spec.served)):
        if span:
            predictions = fitted.predict(transformed(transforms, store, rows_of(span, False)))
            if not np.isfinite(predictions).all():
                raise NextrowError("its predictions are not finite; try a lower learning_rate")
            np.save(folder / f"{part}.npy", predictions.astype(np.float32))
    if spec.served:
        model = use_int16(fitted.export(), _hard_sample(train.features))
        write_programs(folder / "member", {}, [transforms, model])
    facts = {
        "rounds": fitted.rounds,
        "n_rows": len(train_rows),
        "seconds": time.perf_counter() - began,
    }
    (folder / "job.json").write_text(json.dumps(facts))


def _hard_sample(features: np.ndarray) -> np.ndarray:
    """Rows from all over the training days, and those furthest from zero."""
    rows = np.linspace(0, len(features) - 1, _CHECK_ROWS).astype(int)
    size = np.einsum("ij,ij->i", features, features)
    return features[np.union1d(rows, np.argsort(size)[-_CHECK_ROWS // 4 :])]
