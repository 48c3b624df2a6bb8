"""The main job: from a table to a validated bundle and its report."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextrow.data.prepare import open_store, require_returns
from nextrow.data.stand_in import default_stand_in, expected_returns
from nextrow.data.store import DayStore
from nextrow.engine.bundle import Bundle
from nextrow.experiment import runs
from nextrow.experiment.config import Config, Overrides, load_config
from nextrow.experiment.evaluation import blend, check_parity, serve
from nextrow.experiment.judge import Judge
from nextrow.experiment.plan import make_plan
from nextrow.experiment.runs import Run
from nextrow.experiment.training import train
from nextrow.files import PathLike, check_replaceable, remove_output, replacing
from nextrow.kaggle.timing import latency_card
from nextrow.report.page import render_report

# Outputs take their places in reverse order, so new metrics mean that all else is new.
_OUTPUTS = (runs.METRICS, runs.REPORT, runs.HOLDOUT, runs.OUT_OF_FOLD, runs.BUNDLE)


def run(
    data: Any = None,
    preset: str = "quick",
    out: PathLike | None = None,
    *,
    config: Config | Mapping[str, Any] | PathLike | None = None,
    overrides: Overrides = (),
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
    workers : int, optional
        How many jobs run at once. By default, one for each core.
    **options
        How to read the data: `day`, `weight`, `returns`, `features`; see `DataOptions`.
    """
    began = time.perf_counter()
    settings = load_config(preset, config, overrides)
    settings = load_config(config=settings, overrides={f"data.{k}": v for k, v in options.items()})
    data = default_stand_in() if data is None else data
    recipe = preset if config is None else _short_name(config, "custom")
    folder = Path("models", f"{_short_name(data, 'frame')}-{recipe}") if out is None else Path(out)
    for name in _OUTPUTS:
        check_replaceable(folder / name)
    store = open_store(data, settings.data)
    require_returns(store, "training")
    plan = make_plan(store, settings.validation)

    trained = train(settings, store, plan, folder / "jobs", workers)
    default_threshold = 0.5 if settings.task == "classification" else 0.0
    threshold = default_threshold if settings.threshold is None else settings.threshold
    bundle = Bundle(
        [job.member() for job in trained.members],
        schema=store.schema.model_dump(),
        keep=settings.keep,
        threshold=threshold,
        last_day_seen=plan.last_day_seen,
    )
    rows = store.rows(*plan.served)
    served = serve(bundle, store, rows)
    parity = check_parity(
        served, blend(trained.members, "served", settings.keep), threshold, store, rows
    )

    judge = Judge(store, plan, trained, bundle, expected_returns(data, store))
    holdout = judge.frame(np.arange(rows.start, rows.stop), served.score) if plan.holdout else None
    out_of_fold = judge.out_of_fold()
    metrics = {
        "format_version": runs.FORMAT_VERSION,
        "data": judge.data_facts(),
        "holdout": None if holdout is None else judge.card(holdout),
        "out_of_fold": judge.card(out_of_fold),
        "folds": judge.folds(out_of_fold),
        "families": {family: judge.card(judge.out_of_fold(family)) for family in settings.models},
        "members": [
            {"name": job.name, "family": job.family, **job.facts} for job in trained.members
        ],
        "bundle": {"threshold": threshold, "last_day_seen": plan.last_day_seen, "gap": plan.gap},
        "latency": latency_card(served.seconds),
        "parity": parity,
        "config": settings.model_dump(mode="json"),
        "seconds": time.perf_counter() - began,
    }
    _publish(folder, bundle, metrics, holdout, out_of_fold, served.seconds)
    return runs.load_run(folder)


def _publish(
    folder: Path,
    bundle: Bundle,
    metrics: dict[str, Any],
    holdout: pl.DataFrame | None,
    out_of_fold: pl.DataFrame,
    seconds: np.ndarray,
) -> None:
    names = [name for name in _OUTPUTS if holdout is not None or name != runs.HOLDOUT]
    with ExitStack() as stack:
        drafts = {name: stack.enter_context(replacing(folder / name)) for name in names}
        bundle.save(drafts[runs.BUNDLE])
        out_of_fold.drop("row").write_parquet(drafts[runs.OUT_OF_FOLD])
        if holdout is not None:
            holdout.drop("row").write_parquet(drafts[runs.HOLDOUT])
        page = render_report(metrics, out_of_fold if holdout is None else holdout, seconds)
        drafts[runs.REPORT].write_text(page, encoding="utf-8")
        drafts[runs.METRICS].write_text(json.dumps(metrics, indent=1, allow_nan=False))
        remove_output(folder / runs.METRICS)
        remove_output(folder / runs.HOLDOUT)


def _short_name(source: Any, otherwise: str) -> str:
    source = source.name if isinstance(source, DayStore) else source
    return Path(source).name.split(".")[0] if isinstance(source, str | os.PathLike) else otherwise
