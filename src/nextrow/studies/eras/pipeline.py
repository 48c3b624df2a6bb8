"""From a tournament's files to a submission."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from nextrow.execution.processes import call_apart
from nextrow.execution.tasks import Call
from nextrow.extras import require
from nextrow.io.files import PathLike, staging
from nextrow.io.table import Decimal
from nextrow.models.learner import Learner
from nextrow.progress import progress
from nextrow.report.result import Result, check_outputs, publish
from nextrow.settings import Overrides, override_pairs
from nextrow.studies.eras import pages
from nextrow.studies.eras.checking import judge
from nextrow.studies.eras.design import term_name
from nextrow.studies.eras.losses import loss_card
from nextrow.studies.eras.mining import Mined, mine_each
from nextrow.studies.eras.models import Logistic, choose_model, model_name
from nextrow.studies.eras.panel import EraTable, with_features
from nextrow.studies.eras.plan import Method, Plan, make_plan
from nextrow.studies.eras.reading import read_panel
from nextrow.studies.eras.rivals import RivalSources
from nextrow.studies.eras.scores import scorecard
from nextrow.studies.eras.selection import Likeness, likeness
from nextrow.studies.eras.steps import Step, Study, take_steps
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
    model: str | Learner = "sigmoid_net",
    overrides: Overrides = (),
    against: Any = (),
    meta_model: Any = None,
    benchmark: str | None = None,
    neutralizers: Any = None,
    parquet: bool = False,
    target: str | None = None,
    features: str | Sequence[str] | None = None,
    decimal: Decimal | None = None,
    **settings: Any,
) -> Result:
    """Run the whole method, and write `submission.csv`, `metrics.json` and `report.html` to `out`.

    Today's layouts also get `model.pkl` to upload, and version 6 gets `diagnostics.csv`.

    Parameters
    ----------
    train, *tournament : files or frames
        Or one with both parts. See `read_panel`, also for `target`, `features` and `decimal`.
    model : str or Learner
        The write-up's net, "logistic", any core learner's kind, or a learner of your own.
    overrides : dict, or list of "KEY=VALUE"
        The model's settings.
    against, meta_model, benchmark, neutralizers : optional
        See `check`.
    parquet : bool
        Write `submission.parquet` instead.
    **settings
        Those of `Method`: terms, neighbours, keep_above, worst_eras, gap, stop_share and seed.
    """
    method, learner = Method.parse(settings, "eras"), choose_model(model, override_pairs(overrides))
    require("numerai_tools", "an era tournament")
    require("xgboost", "mining interactions")
    check_outputs(out, _OUTPUTS)
    panel = read_panel(
        train, *tournament, target=target, features=features, decimal=decimal,
        ids_for_csv=not parquet,
    )  # fmt: skip
    plan = make_plan(panel, method)
    sources = RivalSources(
        (*tournament, train), against, meta_model, benchmark, neutralizers, decimal
    )
    rivals = sources.read(panel, np.zeros(len(panel)), plan.scored)
    scores, notes = _likeness(panel, plan, method)
    selected = scores and plan.train[scores.kept(method.keep_above)]

    with staging(Path(out)) as scratch:
        # While the workers read the features from this file, this process holds none of them.
        file = scratch / "features.npy"
        np.save(file, panel.features)
        panel = replace(panel, features=np.asarray(np.load(file, mmap_mode="r")))

        def apart(label: str, framework: str, function: Callable[..., Any], *arguments: Any) -> Any:
            call = Call(label, framework, partial(with_features, function, file, *arguments))
            return call_apart([call], label)[0]

        has_fold = len(plan.stop) > 0 and method.terms > 0 and not isinstance(learner, Logistic)
        row_sets = [plan.train, plan.fit] if has_fold else [plan.train]
        labels = panel.target, panel.era, panel.calendar.overlap(panel.era[plan.train])
        mined = apart("Mining the trees", "xgboost", mine_each, *labels, row_sets, method)
        asked = np.union1d(plan.validation, panel.tournament)
        study = Study(
            panel.era, panel.target, panel.feature_names, asked, plan, method, learner,
            mined[0].terms, mined[-1].terms, selected, uploaded=panel.calendar.layout != "months",
        )  # fmt: skip
        steps, program = apart(
            f"Training {model_name(learner)}", learner.framework, take_steps, study
        )

        predictions, suffix = steps[-1].predictions, ".parquet" if parquet else ".csv"
        frames = {"submission": submission_frame(panel, predictions)}
        if panel.is_dated:
            frames["diagnostics"] = diagnostics_frame(panel, _out_of_sample(panel, plan, steps))
        marks = {name: fingerprint(frame[:, -1].to_numpy()) for name, frame in frames.items()}
        added = list(map(panel.calendar.name, steps[-1].added_eras))
        if not isinstance(learner, Logistic):
            rivals.submissions["the logistic baseline"] = steps[0].predictions
        metrics = judge(panel, predictions, plan.scored, rivals, plan.notes + notes)
        metrics |= {
            "steps": [_step_figures(panel, plan, step) for step in steps],
            "eras": plan.eras(panel) | {"added": added, "gap": plan.gap},
            "mining": _mining_figures(mined[0], panel.feature_names),
            "selection": scores and _selection_figures(scores, method),
            "submission": {
                "file": f"submission{suffix}" if len(frames["submission"]) else None,
                "fingerprint": marks.pop("submission"),
                **marks,
            },
            "config": {
                **method.model_dump(),
                "model": learner.model_dump(mode="json", exclude_unset=True),
            },
        }
        page = pages.run_page(metrics, panel, plan.train)
        outputs: dict[str, Any] = dict.fromkeys(_OUTPUTS)
        outputs |= {name + suffix: partial(write_frame, f) for name, f in frames.items() if len(f)}
        if program:
            check_parity(program, panel, predictions)
            outputs[_UPLOAD] = partial(
                write_upload, program=program, feature_names=panel.feature_names
            )
        written = [Path(out) / name for name, write in outputs.items() if write]
        summary = [*pages.summary(metrics), *((p.stem.capitalize(), str(p)) for p in written)]
        return publish(out, metrics, page, summary, outputs)


def _out_of_sample(panel: EraTable, plan: Plan, steps: list[Step]) -> np.ndarray:
    """Eras that the last step may have learned from get the predictions of the step before."""
    unseen = steps[-2] if steps[-1].added_eras else steps[-1]
    is_scored_or_later = panel.era >= panel.era[plan.scored].min()
    return np.where(is_scored_or_later, steps[-1].predictions, unseen.predictions)


def _likeness(panel: EraTable, plan: Plan, method: Method) -> tuple[Likeness | None, list[str]]:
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


def _step_figures(panel: EraTable, plan: Plan, step: Step) -> dict[str, Any]:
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
