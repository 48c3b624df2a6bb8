"""The main job: from a table to a validated bundle and its report."""

import time
from typing import Any

import numpy as np

from nextrow.datasets.synthetic.stand_in import expected_returns
from nextrow.engine.bundle import Bundle
from nextrow.execution.cluster import Backend
from nextrow.experiment import runs
from nextrow.experiment.blending import Blender
from nextrow.experiment.config import REFIT_ON_ALL_DAYS, ConfigSource
from nextrow.experiment.parity import batch_scores, check_parity, serve
from nextrow.experiment.preparation import folder_for, set_up
from nextrow.experiment.run_page import run_page
from nextrow.experiment.runs import Run
from nextrow.experiment.scoring import Judge
from nextrow.experiment.summary import summary_of
from nextrow.experiment.training import JOBS, JobMaker, train
from nextrow.experiment.trials import luck_of, trial_of
from nextrow.experiment.updates import tune_updates
from nextrow.io.files import PathLike, locked
from nextrow.kaggle.timing import latency_card
from nextrow.report.result import check_outputs, publish
from nextrow.settings import Overrides, override_pairs


def run(
    data: Any = None,
    preset: str = "quick",
    out: PathLike | None = None,
    *,
    config: ConfigSource = None,
    overrides: Overrides = (),
    refit_all: bool = False,
    workers: int | None = None,
    backend: Backend = "local",
    **options: Any,
) -> Run:
    """Train an ensemble on purged folds, refit it, and replay the hold-out through the engine.

    Parameters
    ----------
    data : path, data frame or DayStore, optional
        By default, the synthetic stand-in.
    preset : str
        Used unless there is a `config`.
    out : path, optional
        By default, `models/NAME-PRESET`. Jobs that are finished there are not done again.
    config : path, dict or Config, optional
    overrides : dict, or list of "KEY=VALUE"
        Such as ``{"models.residual_mlp.epochs": 2}``.
    refit_all : bool
        Keep no hold-out, and refit on all days: the last step before a submission.
    workers : int, optional
        How many jobs run at once. By default, one for each core.
    backend : "local", "ray" or Ray
        Where they run.
    **options
        How to read the data: `day`, `weight`, `returns`, `features`; see `DataOptions`.
    """
    began = time.perf_counter()
    folder = folder_for(out, data, preset, config, "-refit" * refit_all)
    check_outputs(folder, runs.OUTPUTS)
    changes = override_pairs(overrides) | (REFIT_ON_ALL_DAYS if refit_all else {})
    settings, store, plan, data = set_up(data, preset, config, changes, options)
    with locked(folder):
        trained = train(JobMaker(settings, store, plan, folder / JOBS), workers, backend)
        judge = Judge(store, plan, trained, Blender(settings, store), expected_returns(data, store))
        metrics, outputs, seconds = _evaluate(judge)
        metrics["seconds"] = time.perf_counter() - began
        page = run_page(metrics, outputs.get(runs.HOLDOUT, outputs[runs.OUT_OF_FOLD]), seconds)
        result = publish(folder, metrics, page, summary_of(metrics), runs.writers(outputs))
    return Run(folder, result.metrics, result.summary, trust_code=True)


def _evaluate(judge: Judge) -> tuple[dict[str, Any], dict[str, Any], np.ndarray | None]:
    """The metrics, the other outputs by file name, and each served row's seconds."""
    store, plan, blender, members = judge.store, judge.plan, judge.blender, judge.trained.members
    out_of_fold, blend = judge.out_of_fold()
    outputs: dict[str, Any] = {runs.OUT_OF_FOLD: out_of_fold}
    span = store.rows(*plan.served)
    rows, seconds, parity, spans = np.r_[span], None, None, None
    score = blender.scores(blend, members, "served", rows) + blender.run(blend.offset, rows)
    is_batched, updates, online, updated = store.schema.is_batched, None, None, None
    if blender.config.bundle:
        if is_batched:
            updates, online = tune_updates(blender.config, store, plan, judge.trained.by_fold)
        parts = [job.member() for job in members], blend, store.schema.model_dump()
        bundle = outputs[runs.BUNDLE] = Bundle(*parts, plan.last_day_seen, updates)
        served = serve(bundle, store, span)
        parity = check_parity(served, score, blend.threshold, store, span, blender.config.task)
        score, seconds, updated = served.score, served.seconds, served.updated
        if not plan.holdout and blender.config.serve == "refit" and not is_batched:
            all_rows = np.arange(len(store))
            spans = judge.spans(judge.frame(all_rows, batch_scores(bundle, store), blend.threshold))
    if plan.holdout and updated is not None:
        outputs[runs.HOLDOUT] = judge.frame(rows, updated, blend.threshold).with_columns(
            frozen=score
        )
    elif plan.holdout:
        outputs[runs.HOLDOUT] = judge.frame(rows, score, blend.threshold)
    metrics = {
        "format_version": runs.BATCH_VERSION if is_batched else runs.FORMAT_VERSION,
        "data": judge.data_facts(),
        "holdout": judge.card(outputs[runs.HOLDOUT]) if plan.holdout else None,
        "out_of_fold": judge.card(out_of_fold),
        "in_sample_spans": spans,
        "folds": judge.folds(out_of_fold),
        "families": judge.families(out_of_fold),
        "members": [
            {"name": job.name, "family": job.family, "job": job.spec.key, **job.facts}
            for job in members
        ],
        "luck": luck_of(store.fingerprint, trial_of(out_of_fold, is_batched)),
        "bundle": {
            "threshold": blend.threshold,
            "last_day_seen": plan.last_day_seen,
            "gap": plan.gap,
            "refit_days": plan.refit,
            "busy_share": float(blender.run(blend.switch, rows).mean()) if blend.switch else None,
        },
        "latency": None if seconds is None else latency_card(seconds, len(rows) * is_batched),
        "online": online,
        "parity": parity,
        "config": blender.config.model_dump(mode="json"),
    }
    return metrics, outputs, seconds
