"""A job trains one model. It is a function from a small spec to a folder."""

import json
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nextrow.datasets.store import DayStore, read_store
from nextrow.engine.ensemble import Member
from nextrow.engine.errors import DivergedError, NextrowError
from nextrow.engine.optimise import use_int16
from nextrow.engine.program import Program
from nextrow.engine.storage import read_programs, write_programs
from nextrow.execution import leanings
from nextrow.execution.checkpoints import DiskCheckpoint
from nextrow.execution.code_digests import are_unchanged, loaded_modules
from nextrow.execution.job_inputs import JobInputs
from nextrow.execution.kept_models import keep_model
from nextrow.execution.library_digests import library_digest
from nextrow.execution.specs import Spec
from nextrow.execution.tasks import GPU_FRAMEWORKS
from nextrow.features.correction_inputs import with_basis
from nextrow.features.targets import prediction_unit
from nextrow.io.files import creating, digest
from nextrow.models.learner import Curves, Training
from nextrow.models.recipes import fit_recipe
from nextrow.progress import Report

_CHECK_ROWS, _BASIS_ROWS = 2000, 10_000
_PROOF, _CURVES, _LEANINGS = "proof.json", "curves.json", "leanings.json"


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
    def uses_gpu(self) -> bool:
        return self.framework in GPU_FRAMEWORKS or getattr(self.spec.learner, "gpu", False)

    @property
    def log(self) -> Path:
        """It lies beside the folder, which a job that fails never makes."""
        return self.folder.with_suffix(".log")

    @property
    def is_done(self) -> bool:
        """Whether its folder is whole, and the user's modules that it ran are unchanged."""
        try:
            proof = json.loads((self.folder / _PROOF).read_bytes())
            return proof["results"] == _results_digest(self.folder) and are_unchanged(
                proof["modules"]
            )
        except (OSError, ValueError, KeyError, TypeError):
            return False

    @property
    def facts(self) -> dict[str, Any]:
        return json.loads((self.folder / "job.json").read_bytes())

    @property
    def curves(self) -> Curves:
        return Curves(*json.loads((self.folder / _CURVES).read_bytes()))

    @property
    def leanings(self) -> dict[str, float]:
        """For a fold's job: the inputs that its predictions follow most."""
        return json.loads((self.folder / _LEANINGS).read_bytes())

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
        unfinished = self.folder.with_suffix(".resume")
        checkpoint = DiskCheckpoint(unfinished, self.spec.is_built_in)
        with creating(self.folder) as draft:
            store = read_store(self.store_folder, verify=False)
            _train(
                self.spec, store, draft, n_threads=n_threads, report=report, checkpoint=checkpoint
            )
            modules = {} if self.spec.is_built_in else loaded_modules()
            proof = {"results": _results_digest(draft), "modules": modules}
            (draft / _PROOF).write_text(json.dumps(proof))
        shutil.rmtree(unfinished, ignore_errors=True)


def _results_digest(folder: Path) -> str:
    return digest(*sorted(path for path in folder.iterdir() if path.name != _PROOF))


def _train(spec: Spec, store: DayStore, folder: Path, **means: Any) -> None:
    """`means` are the fields of `Training` that do not decide the result."""
    began, inputs = time.perf_counter(), JobInputs(spec, store)
    training = replace(inputs.training(), **means)
    fitted = fit_recipe(spec.learner, training)
    for part, span in (("valid", spec.valid), ("served", spec.served)):
        if span:
            predictions = inputs.predictions(fitted, span)
            if not np.isfinite(predictions).all():
                raise DivergedError("its predictions are not finite; try a lower learning_rate")
            np.save(folder / f"{part}.npy", predictions.astype(np.float32))
    if spec.valid:
        rows, predictions = inputs.answered_rows(spec.valid), np.load(folder / "valid.npy")[:, 0]
        some = slice(None, None, 1 + len(rows) // leanings.N_ROWS)
        found = leanings.leanings(inputs.features(rows[some]), predictions[some], inputs.columns)
        (folder / _LEANINGS).write_text(json.dumps(found))
    if spec.export:
        _write_member(fitted.export(), inputs, training, store, folder / "member")
    keep_model(folder, spec, inputs, fitted.native)
    facts = {
        "rounds": int(fitted.rounds),
        "n_rows": len(inputs.train_rows),
        "seconds": time.perf_counter() - began,
    }
    (folder / "job.json").write_text(json.dumps(facts))
    (folder / _CURVES).write_text(json.dumps([[*map(float, curve)] for curve in fitted.curves]))


def _write_member(
    model: Program, inputs: JobInputs, training: Training, store: DayStore, folder: Path
) -> None:
    features, basis = training.train.features, None
    if model.d_out > inputs.n_served:
        model.take(range(inputs.n_served), model.output)
    if store.schema.in_steps:
        # A step's rows share each read of the weights, so int16 would save nothing.
        model, basis = with_basis(model, features[:: 1 + len(features) // _BASIS_ROWS])
    else:
        unit = prediction_unit(training.task, store.resp[inputs.train_rows])
        model = use_int16(model, _hard_sample(features), unit)
    write_programs(folder, {"basis": basis}, [inputs.transforms, model])


def _hard_sample(features: np.ndarray) -> np.ndarray:
    """Rows from all over the training days, and those furthest from zero."""
    rows = np.linspace(0, len(features) - 1, _CHECK_ROWS).astype(int)
    size = np.einsum("ij,ij->i", features, features)
    return features[np.union1d(rows, np.argsort(size)[-_CHECK_ROWS // 4 :])]
