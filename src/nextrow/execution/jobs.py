"""A job trains one model. It is a function from a small spec to a folder."""

import json
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nextrow.datasets.scored_rows import scored_rows
from nextrow.datasets.store import DayStore, read_store, release
from nextrow.engine.ensemble import Member
from nextrow.engine.errors import DivergedError, NextrowError
from nextrow.engine.optimise import use_int16
from nextrow.engine.storage import read_programs, write_programs
from nextrow.execution.code_digests import is_ours, loaded_modules, modules_of, value_digest
from nextrow.execution.library_digests import library_digest
from nextrow.features.correction_inputs import with_basis
from nextrow.features.pipeline import fit_pipeline, transformed
from nextrow.features.rows import KEPT_ZERO_WEIGHT
from nextrow.features.targets import Task, loss_weights, prediction_unit
from nextrow.io.files import creating, digest, digest_of_text
from nextrow.metrics.metric import Loss, Metric
from nextrow.model_selection.folds import Span
from nextrow.models.learner import Examples, Learner, Training
from nextrow.models.recipes import fit_recipe
from nextrow.progress import Report

_CHECK_ROWS, _BASIS_ROWS = 2000, 10_000
_PROOF = "proof.json"


class Goal(NamedTuple):
    """What a model is trained for.

    Attributes
    ----------
    served : names
        The labels whose predictions make the answer. Any others only help it learn.
    stop_metric : Metric, optional
        What early stopping watches, if not the loss.
    """

    task: Task
    loss: Loss
    served: tuple[str, ...]
    stop_metric: Metric | None = None


@dataclass(frozen=True)
class Spec:
    """All that decides a job's result.

    Attributes
    ----------
    data : str
        The day store's fingerprint.
    valid, served : Span or None
        Days to store the framework's predictions for.
    export : bool
        Whether to store the model, as a member of a bundle.
    most_rows : int or None
        Cuts each span short, for a rehearsal.
    """

    data: str
    learner: Learner
    goal: Goal
    seed: int
    train: Span
    stop: Span | None = None
    rounds: int | None = None
    valid: Span | None = None
    served: Span | None = None
    export: bool = False
    most_rows: int | None = None

    @property
    def _values(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    @cached_property
    def is_built_in(self) -> bool:
        """Whether it holds no code but nextrow's."""
        outside = {name for name in modules_of(self._values) if not is_ours(name)}
        return outside <= {"builtins", "copyreg"}

    @cached_property
    def modules(self) -> frozenset[str]:
        """Where the code that it runs starts from. A user's code may call any learner."""
        learners = [] if self.is_built_in else ["nextrow.models.registry"]
        return modules_of(self._values) | {__name__, self.learner.framework, *learners}

    @cached_property
    def code(self) -> str:
        return library_digest(self.modules)

    @cached_property
    def key(self) -> str:
        return digest_of_text(value_digest(self._values), self.code)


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
    def framework(self) -> str:
        return self.spec.learner.framework

    @property
    def log(self) -> Path:
        """It lies beside the folder, which a job that fails never makes."""
        return self.folder.with_suffix(".log")

    @property
    def is_done(self) -> bool:
        """Whether its folder is whole, and the user's modules that it ran are unchanged."""
        try:
            proof = json.loads((self.folder / _PROOF).read_bytes())
            return proof["results"] == _results_digest(self.folder) and all(
                digest(Path(file)) == known for file, known in proof["modules"].items()
            )
        except (OSError, ValueError, KeyError, TypeError):
            return False

    @property
    def facts(self) -> dict[str, Any]:
        return json.loads((self.folder / "job.json").read_bytes())

    def predictions(self, part: str) -> np.ndarray:
        """(n, n_targets) for every row of the "valid" or the "served" days."""
        return np.load(self.folder / f"{part}.npy")

    def member(self) -> Member:
        saved, (transforms, model) = read_programs(self.folder / "member")
        regime = self.spec.learner.regime
        return Member(self.name, self.family, transforms, model, regime, saved.get("basis"))

    def __call__(self, n_threads: int, report: Report) -> None:
        if self.spec.code != library_digest(self.spec.modules):
            raise NextrowError("its process has other versions of nextrow or its libraries")
        if not self.is_done:
            shutil.rmtree(self.folder, ignore_errors=True)
        with creating(self.folder) as draft:
            _train(self.spec, read_store(self.store_folder, verify=False), draft, n_threads, report)
            modules = {} if self.spec.is_built_in else loaded_modules()
            proof = {"results": _results_digest(draft), "modules": modules}
            (draft / _PROOF).write_text(json.dumps(proof))


def _results_digest(folder: Path) -> str:
    return digest(*sorted(path for path in folder.iterdir() if path.name != _PROOF))


def _train(spec: Spec, store: DayStore, folder: Path, n_threads: int, report: Report) -> None:
    began, learner, goal = time.perf_counter(), spec.learner, spec.goal

    def learning_rows(span: Span) -> np.ndarray:
        rows = learner.rows.choose(store, store.rows(*span), spec.seed)
        if len(rows) < 2:
            raise NextrowError(f"days {span} leave it fewer than two rows with a label and weight")
        return rows[: spec.most_rows]

    train_rows = learning_rows(spec.train)
    transforms, columns = fit_pipeline(learner.transforms, store, train_rows)
    targets_of, n_served = learner.targets.fit(
        store, train_rows, goal.task, goal.served, learner.uses_auxiliary_targets
    )

    def examples(rows: np.ndarray) -> Examples:
        weight = np.where(store.weight[rows] > 0, store.weight[rows], KEPT_ZERO_WEIGHT)
        n_returns = None if learner.loss_weight == "abs_resp" else 1
        result = Examples(
            transformed(transforms, store, rows),
            targets_of(rows),
            loss_weights(learner.loss_weight, weight, store.returns[rows, :n_returns]),
            store.date[rows],
            (weight * store.resp[rows]).astype(np.float32),
        )
        for array in (store.returns, store.weight, store.date):
            release(array)
        return result

    train, stop, stop_score = examples(train_rows), None, None
    if spec.stop:
        stop = examples(stop_rows := learning_rows(spec.stop))
        # A model for one side sees only some of each step's rows.
        if goal.stop_metric and not learner.per_side:
            stop_score = _stop_score(goal.stop_metric, store, stop_rows)
    training = Training(
        train, stop, spec.rounds, goal.task, spec.seed, n_threads, report, columns,
        loss=goal.loss, stop_score=stop_score,
    )  # fmt: skip
    fitted = fit_recipe(learner, training)

    for part, span in (("valid", spec.valid), ("served", spec.served)):
        if span:
            rows = np.r_[store.rows(*span)][: spec.most_rows]
            predictions = fitted.predict(transformed(transforms, store, rows))[:, :n_served]
            if not np.isfinite(predictions).all():
                raise DivergedError("its predictions are not finite; try a lower learning_rate")
            np.save(folder / f"{part}.npy", predictions.astype(np.float32))
    if spec.export:
        model, basis = fitted.export(), None
        if model.d_out > n_served:
            model.take(range(n_served), model.output)
        if store.schema.in_steps:
            # A step's rows share each read of the weights, so int16 would save nothing.
            model, basis = with_basis(model, train.features[:: 1 + len(train_rows) // _BASIS_ROWS])
        else:
            unit = prediction_unit(goal.task, store.resp[train_rows])
            model = use_int16(model, _hard_sample(train.features), unit)
        write_programs(folder / "member", {"basis": basis}, [transforms, model])
    facts = {
        "rounds": fitted.rounds,
        "n_rows": len(train_rows),
        "seconds": time.perf_counter() - began,
    }
    (folder / "job.json").write_text(json.dumps(facts))


def _stop_score(metric: Metric, store: DayStore, rows: np.ndarray) -> Callable[[np.ndarray], float]:
    scored = scored_rows(store, rows)

    def stop_score(score: np.ndarray) -> float:
        answer = metric.decision.answers(score, scored.weight, scored.step)
        value = metric.value(scored.answering(score, answer))
        return float(np.nan_to_num(-metric.sign * value, nan=np.inf))

    return stop_score


def _hard_sample(features: np.ndarray) -> np.ndarray:
    """Rows from all over the training days, and those furthest from zero."""
    rows = np.linspace(0, len(features) - 1, _CHECK_ROWS).astype(int)
    size = np.einsum("ij,ij->i", features, features)
    return features[np.union1d(rows, np.argsort(size)[-_CHECK_ROWS // 4 :])]
