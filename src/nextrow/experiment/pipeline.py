"""The main job: from a table to a validated bundle and its report."""

import json
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nextrow.data.prepare import open_store, require_returns
from nextrow.data.stand_in import default_stand_in, expected_returns
from nextrow.data.store import DayStore
from nextrow.engine.bundle import Bundle
from nextrow.experiment import runs
from nextrow.experiment.blending import Blender
from nextrow.experiment.config import (
    REFIT_ON_ALL_DAYS,
    Config,
    ConfigSource,
    Overrides,
    conditions_of,
    load_config,
    override_pairs,
)
from nextrow.experiment.evaluation import batch_scores, check_parity, serve
from nextrow.experiment.judge import Judge
from nextrow.experiment.plan import Plan, make_plan
from nextrow.experiment.runs import Run
from nextrow.experiment.training import train
from nextrow.files import PathLike, check_replaceable, remove_output, replacing_all
from nextrow.kaggle.timing import latency_card
from nextrow.learners.registry import require_framework
from nextrow.report.page import render_report

_OUTPUTS = (runs.METRICS, runs.REPORT, runs.HOLDOUT, runs.OUT_OF_FOLD, runs.BUNDLE)


def run(
    data: Any = None,
    preset: str = "quick",
    out: PathLike | None = None,
    *,
    config: ConfigSource = None,
    overrides: Overrides = (),
    refit_all: bool = False,
    workers: int | None = None,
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
    **options
        How to read the data: `day`, `weight`, `returns`, `features`; see `DataOptions`.
    """
    began = time.perf_counter()
    changes = override_pairs(overrides) | {f"data.{key}": value for key, value in options.items()}
    changes |= REFIT_ON_ALL_DAYS if refit_all else {}
    settings = load_config(preset, config, changes)
    for name, learner in settings.models.items():
        require_framework(name, learner)
    data = default_stand_in() if data is None else data
    recipe = (preset if config is None else _short_name(config, "custom")) + "-refit" * refit_all
    folder = Path("models", f"{_short_name(data, 'frame')}-{recipe}") if out is None else Path(out)
    for name in _OUTPUTS:
        check_replaceable(folder / name)

    store = open_store(data, settings.data)
    require_returns(store, "training")
    settings = load_config(preset, config, changes, conditions_of(store))
    store.feature_places([settings.threshold_side] if settings.threshold_side else [])
    plan = make_plan(store, settings.validation)
    settings, store = _without_idle_models(settings, store, plan)
    trained = train(settings, store, plan, folder / "jobs", workers)

    judge = Judge(store, plan, trained, Blender(settings, store), expected_returns(data, store))
    metrics, outputs, seconds = _evaluate(judge)
    metrics["seconds"] = time.perf_counter() - began
    _publish(folder, metrics, outputs, seconds)
    return Run(folder, runs.load_run(folder).metrics, trust_code=True)


def _without_idle_models(config: Config, store: DayStore, plan: Plan) -> tuple[Config, DayStore]:
    """Leave out the models for busy rows if no training row is busy, and note that."""
    blender = Blender(config, store)
    switch = blender.fit(plan.refit).switch
    if not switch or blender.run(switch, np.r_[store.rows(*plan.refit)]).any():
        return config, store
    models = {name: model for name, model in config.models.items() if model.regime != "busy"}
    note = "No training row is busy, so the models for busy rows were left out."
    return config.model_copy(update={"models": models}), replace(store, notes=[*store.notes, note])


def _evaluate(judge: Judge) -> tuple[dict[str, Any], dict[str, Any], np.ndarray | None]:
    """The metrics, the other outputs by file name, and each served row's seconds."""
    store, plan, blender, members = judge.store, judge.plan, judge.blender, judge.trained.members
    out_of_fold, blend = judge.out_of_fold()
    outputs: dict[str, Any] = {runs.OUT_OF_FOLD: out_of_fold}
    span = store.rows(*plan.served)
    rows, seconds, parity, spans = np.r_[span], None, None, None
    score = blender.scores(blend, members, "served", rows) + blender.run(blend.offset, rows)
    if blender.config.bundle:
        schema = store.schema.model_dump()
        bundle = Bundle([job.member() for job in members], blend, schema, plan.last_day_seen)
        served = serve(bundle, store, span)
        parity = check_parity(served, score, blend.threshold, store, span)
        outputs[runs.BUNDLE], score, seconds = bundle, served.score, served.seconds
        if not plan.holdout and blender.config.serve == "refit":
            all_rows = np.arange(len(store))
            spans = judge.spans(judge.frame(all_rows, batch_scores(bundle, store), blend.threshold))
    if plan.holdout:
        outputs[runs.HOLDOUT] = judge.frame(rows, score, blend.threshold)
    metrics = {
        "format_version": runs.FORMAT_VERSION,
        "data": judge.data_facts(),
        "holdout": judge.card(outputs[runs.HOLDOUT]) if plan.holdout else None,
        "out_of_fold": judge.card(out_of_fold),
        "in_sample_spans": spans,
        "folds": judge.folds(out_of_fold),
        "families": judge.families(out_of_fold),
        "members": [{"name": job.name, "family": job.family, **job.facts} for job in members],
        "bundle": {
            "threshold": blend.threshold,
            "last_day_seen": plan.last_day_seen,
            "gap": plan.gap,
            "busy_share": float(blender.run(blend.switch, rows).mean()) if blend.switch else None,
        },
        "latency": None if seconds is None else latency_card(seconds),
        "parity": parity,
        "config": blender.config.model_dump(mode="json"),
    }
    return metrics, outputs, seconds


def _publish(
    folder: Path, metrics: dict[str, Any], outputs: dict[str, Any], seconds: np.ndarray | None
) -> None:
    names = [name for name in _OUTPUTS if name in (runs.METRICS, runs.REPORT, *outputs)]
    with replacing_all(folder, names) as drafts:
        for name, output in outputs.items():
            if isinstance(output, Bundle):
                output.save(drafts[name])
            else:
                output.drop("row").write_parquet(drafts[name])
        page = render_report(metrics, outputs.get(runs.HOLDOUT, outputs[runs.OUT_OF_FOLD]), seconds)
        drafts[runs.REPORT].write_text(page, encoding="utf-8")
        drafts[runs.METRICS].write_text(json.dumps(metrics, indent=1, allow_nan=False))
        for name in set(_OUTPUTS) - set(names):
            remove_output(folder / name)


def _short_name(source: Any, otherwise: str) -> str:
    source = source.name if isinstance(source, DayStore) else source
    return Path(source).name.split(".")[0] if isinstance(source, str | os.PathLike) else otherwise
