"""From a tournament's files to a submission."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from nextrow.engine.errors import SettingsError
from nextrow.execution.cluster import Backend
from nextrow.execution.kept_calls import SharedFile, kept_calls
from nextrow.extras import require
from nextrow.io.files import PathLike, staging
from nextrow.io.sources import open_table
from nextrow.io.table import Decimal
from nextrow.models.on_arrays import choose_learner
from nextrow.progress import progress
from nextrow.report.result import Result, check_outputs, publish
from nextrow.settings import Overrides, override_pairs
from nextrow.studies.eras import pages
from nextrow.studies.eras.checking import judge
from nextrow.studies.eras.design import term_name
from nextrow.studies.eras.losses import loss_card
from nextrow.studies.eras.mining import Mined
from nextrow.studies.eras.models import Logistic, SigmoidNet
from nextrow.studies.eras.panel import EraTable
from nextrow.studies.eras.plan import EraPlan, Method, make_plan
from nextrow.studies.eras.reading import read_panel
from nextrow.studies.eras.rivals import RivalSources
from nextrow.studies.eras.scores import scorecard
from nextrow.studies.eras.selection import Likeness, likeness
from nextrow.studies.eras.steps import EraStudy, MethodStep
from nextrow.studies.eras.submissions import (
    diagnostics_frame,
    fingerprint,
    submission_frame,
    write_frame,
)
from nextrow.studies.eras.upload import check_parity, write_upload

_UPLOAD = "model.pkl"
_OUTPUTS = (
    "submission.csv",
    "submission.parquet",
    "diagnostics.csv",
    "diagnostics.parquet",
    _UPLOAD,
)
_LEAST_TOURNAMENT_ROWS = 20
# These fall between hundredths, so that each bin holds as many of the possible scores.
_SCORE_EDGES = np.arange(-0.5, 104, 4) / 100


def run(
    train: Any,
    *tournament: Any,
    out: PathLike = "models/eras",
    model: Any = "sigmoid_net",
    overrides: Overrides = (),
    vary: Overrides = (),
    against: Any = (),
    meta_model: Any = None,
    benchmark: str | None = None,
    neutralizers: Any = None,
    parquet: bool = False,
    target: str | None = None,
    features: str | Sequence[str] | None = None,
    decimal: Decimal | None = None,
    encoding: str | None = None,
    workers: int | None = None,
    backend: Backend = "local",
    **settings: Any,
) -> Result:
    """Run the whole method, and write `submission.csv`, `metrics.json` and `report.html` to `out`.

    Today's layouts also get `model.pkl` to upload, and version 6 gets `diagnostics.csv`.

    Parameters
    ----------
    train, *tournament : files or frames
        Or one with both parts. See `read_panel`, also for `target`, `features` and the like.
    model : kind, Learner or estimator
        The write-up's net, "logistic", any core learner's kind, or a learner of your own.
    overrides : dict, or list of "KEY=VALUE"
        The model's settings.
    vary : dict, or list of "KEY=VALUES"
        Those that `trials` search and their ranges, as for `nextrow.tune`.
    against, meta_model, benchmark, neutralizers : optional
        See `check`.
    parquet : bool
        Write `submission.parquet` instead.
    workers, backend
        Where jobs run, as for `nextrow.run`. Those that `out` has seen are not run again.
    **settings
        Those of `Method`, such as `terms`, `gap`, `trials` and `seed`.
    """
    method = Method.parse(settings, "eras")
    learner = choose_learner(model, override_pairs(overrides), more=(SigmoidNet, Logistic))
    if vary and not method.trials:
        raise SettingsError("--vary needs --trials, to say how many settings to try")
    require("numerai_tools", "an era tournament")
    require("xgboost", "mining interactions")
    check_outputs(out, _OUTPUTS)
    panel = read_panel(
        train, *tournament, target=target, features=features, decimal=decimal,
        encoding=encoding, ids_for_csv=not parquet,
    )  # fmt: skip
    plan = make_plan(panel, method)
    opened = partial(open_table, decimal=decimal, encoding=encoding)
    sources = RivalSources(
        (*tournament, train), against, meta_model, benchmark, neutralizers, opened
    )
    rivals = sources.read(panel, np.zeros(len(panel)), plan.scored)
    scores, notes = _likeness(panel, plan, method)
    selected = scores and plan.train[scores.kept(method.keep_above)]

    with staging(Path(out)) as scratch:
        # While the workers read the features from this file, this process holds none of them.
        np.save(file := scratch / "features.npy", panel.features)
        panel = replace(panel, features=np.asarray(np.load(file, mmap_mode="r")))
        with kept_calls(out, workers, backend, 1) as jobs:
            study = EraStudy(panel, plan, method, SharedFile.at(file), jobs)
            mined = study.mine(plan.train)
            learner, trials = (
                study.tune(learner, vary, Path(out)) if method.trials else (learner, [])
            )
            steps = study.take_steps(learner, mined.terms, selected)

        if not isinstance(learner, Logistic):
            rivals.submissions["the logistic baseline"] = steps[0].predictions
        outputs, submission = _outputs(panel, plan, steps, ".parquet" if parquet else ".csv", notes)
        metrics = judge(panel, steps[-1].predictions, plan.scored, rivals, plan.notes + notes)
        added = list(map(panel.calendar.name, steps[-1].added_eras))
        metrics |= {
            "steps": [_step_figures(panel, plan, step) for step in steps],
            "eras": plan.eras(panel) | {"added": added, "gap": plan.gap},
            "mining": _mining_figures(mined, panel.feature_names),
            "selection": scores and _selection_figures(scores, method),
            "trials": trials,
            "submission": submission,
            "config": method.model_dump()
            | {"model": learner.model_dump(mode="json", exclude_unset=True)},
        }
        written = [Path(out) / name for name in outputs]
        summary = [*pages.summary(metrics), *((p.stem.capitalize(), str(p)) for p in written)]
        page = pages.run_page(metrics, panel, plan.train)
        return publish(out, metrics, page, summary, dict.fromkeys(_OUTPUTS) | outputs)


def _outputs(
    panel: EraTable, plan: EraPlan, steps: list[MethodStep], suffix: str, notes: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """What writes each file for Numerai, and what tells them from others' files later."""
    predictions, program = steps[-1].predictions, steps[-1].program
    frames = {"submission": submission_frame(panel, predictions)}
    if panel.is_dated:
        frames["diagnostics"] = diagnostics_frame(panel, _out_of_sample(panel, plan, steps))
    marks = {name: fingerprint(frame[:, -1].to_numpy()) for name, frame in frames.items()}
    outputs = {name + suffix: partial(write_frame, f) for name, f in frames.items() if len(f)}
    if program and any(node.op == "library" or node.runs_code for node in program.nodes):
        notes.append(f"There is no {_UPLOAD}, since the engine cannot compile this model.")
    elif program:
        check_parity(program, panel, predictions)
        outputs[_UPLOAD] = partial(write_upload, program=program, feature_names=panel.feature_names)
    file = f"submission{suffix}" if len(frames["submission"]) else None
    return outputs, {"file": file, "fingerprint": marks.pop("submission"), **marks}


def _out_of_sample(panel: EraTable, plan: EraPlan, steps: list[MethodStep]) -> np.ndarray:
    """Eras that the last step may have learned from get the predictions of the step before."""
    unseen = steps[-2] if steps[-1].added_eras else steps[-1]
    is_scored_or_later = panel.era >= panel.era[plan.scored].min()
    return np.where(is_scored_or_later, steps[-1].predictions, unseen.predictions)


def _likeness(panel: EraTable, plan: EraPlan, method: Method) -> tuple[Likeness | None, list[str]]:
    if not method.keep_above:
        return None, []
    if len(panel.tournament) < _LEAST_TOURNAMENT_ROWS:
        return None, ["There are too few tournament rows to select training rows by."]
    with progress("Selecting rows") as report:
        rows = plan.train, panel.tournament
        scores = likeness(panel.features, panel.era, *rows, method.neighbours, method.seed, report)
    if (scores.train[scores.kept(method.keep_above)] > method.keep_above).all():
        return scores, []
    return scores, [f"Few training rows score above {method.keep_above}, so the best tenth stay."]


def _step_figures(panel: EraTable, plan: EraPlan, step: MethodStep) -> dict[str, Any]:
    """`all_validation` is in sample for a step that trained on some of those eras."""
    scored = scorecard(panel, step.predictions, plan.scored)
    everything = loss_card(panel, step.predictions, plan.validation)
    return {
        **{key: getattr(step, key) for key in ("name", "n_rows", "n_inputs", "rounds")},
        "scored": {key: scored[key] for key in ("log_loss", "consistency", "corr", "sharpe")},
        "all_validation": {
            **{key: everything[key] for key in ("log_loss", "consistency")},
            "in_sample": bool(step.added_eras),
        },
    }


def _mining_figures(mined: Mined, names: list[str]) -> dict[str, Any]:
    order = np.argsort(-mined.importance, kind="stable")
    return {
        "terms": [term_name(term, names) for term in mined.terms],
        "least_t": mined.least_t,
        "ranked": [{"term": term_name(term, names), "t": t} for term, t in mined.ranked],
        "importance": {names[j]: mined.importance[j] for j in order},
    }


def _selection_figures(scores: Likeness, method: Method) -> dict[str, Any]:
    is_tournament = np.repeat([False, True], [len(scores.train), len(scores.tournament)])
    return {
        "n_rows": len(scores.train),
        "n_kept": np.count_nonzero(scores.kept(method.keep_above)),
        "auc": roc_auc_score(is_tournament, np.concatenate(scores)),
        "edges": _SCORE_EDGES,
        "shares": {
            side: np.histogram(values, _SCORE_EDGES)[0] / len(values)
            for side, values in scores._asdict().items()
        },
    }
