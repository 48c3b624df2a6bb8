"""From two tables to a submission and its report."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextrow.engine.errors import NextrowError
from nextrow.execution.cluster import Backend
from nextrow.execution.kept_calls import KeptCall, kept_calls
from nextrow.io.files import PathLike
from nextrow.io.writing import write_table
from nextrow.report.result import Result, check_outputs, publish
from nextrow.studies.allocation import pages
from nextrow.studies.allocation.allocator import Limits
from nextrow.studies.allocation.gain import Gain
from nextrow.studies.allocation.masking import describe_pattern, make_trials
from nextrow.studies.allocation.options import Options
from nextrow.studies.allocation.panel import EntityPanel
from nextrow.studies.allocation.reading import read_panel
from nextrow.studies.allocation.scoring import allocate, forecast_with, mean_of, score_trial
from nextrow.studies.allocation.synthetic import make_contest

SUBMISSION = "submission.csv"


def run(
    train: Any = None,
    test: Any = None,
    out: PathLike = "models/allocation",
    *,
    workers: int | None = None,
    backend: Backend = "local",
    **settings: Any,
) -> Result:
    """Forecast the test rows, share out the budget among them, and validate on hidden labels.

    Parameters
    ----------
    train, test : paths or data frames
        With neither, a synthetic panel.
    out : path
        A folder for `submission.csv`, `metrics.json` and `report.html`.
    workers, backend
        Where jobs run, as for `nextrow.run`. Those that `out` has seen are not run again.
    **settings
        See `Options`.
    """
    options = Options.parse(settings, "allocate")
    if (train is None) != (test is None):
        raise NextrowError("give both TRAIN and TEST, or neither for a synthetic demo")
    check_outputs(out, [SUBMISSION])
    is_synthetic = train is None
    panel = read_panel(*(make_contest()[:2] if is_synthetic else (train, test)), options)
    gain, limits = Gain(options.gain, panel.labels), _limits(panel, options)
    _require_a_past(panel, options)

    trials = make_trials(panel, options.masking, range(options.seed, options.seed + options.draws))
    framework = options.learner.framework
    # Every draw scores every rule, so another rule or count of draws reuses those that are done.
    alike = options.model_copy(update={"rule": "mean", "draws": 0})
    calls = [
        KeptCall(f"validation draw {number}", framework, score_trial, (trial, alike, gain, limits))
        for number, trial in enumerate(trials, start=1)
    ]
    forecast = KeptCall("the forecast", framework, forecast_with, (panel, alike))
    with kept_calls(out, workers, backend, 1 + len(calls)) as jobs:
        filled, *draws = jobs.run([forecast, *calls], "Forecasting")
    predicted = filled.values[panel.test]
    allocation = allocate(filled, panel, gain, limits, options)[options.rule]

    hidden = [draw.pop("rows") for draw in draws]
    metrics = {
        "data": _data_facts(panel, is_synthetic),
        "allocation": _allocation_facts(allocation, limits),
        "weights": filled.weights,
        "validation": {**mean_of(draws), "draws": draws} if draws else None,
        "options": options.model_dump(mode="json", fallback=lambda gain: "a Python function"),
    }
    page = pages.make_page(metrics, panel, filled.values, gain(predicted), allocation, hidden)
    frame = pl.DataFrame(
        {"index": range(len(predicted)), "pred": predicted, "opt_pred": allocation}
    )
    summary = [*pages.summary_of(metrics), ("Submission", str(Path(out) / SUBMISSION))]
    return publish(
        out, metrics, page, summary, {SUBMISSION: lambda path: write_table(path, [frame])}
    )


def _limits(panel: EntityPanel, options: Options) -> Limits:
    protected, budget, cap = panel.protected[panel.test], options.budget, options.cap
    if budget > cap * len(protected):
        raise NextrowError(
            f"the budget of {budget:,.10g} cannot be placed: the {len(protected):,} test rows "
            f"take at most {cap * len(protected):,.10g} under the cap of {cap:,.10g}. Lower "
            "--budget, or raise --cap"
        )
    try:
        return Limits(budget, cap, options.floor * budget, protected)
    except NextrowError as error:
        covered = f"those whose {options.floor_column!r} is below {options.floor_below:g}"
        raise NextrowError(f"{error}; they are {covered}. Lower --floor, or raise --cap") from None


def _require_a_past(panel: EntityPanel, options: Options) -> None:
    first = panel.test[0].min()
    if not options.look_ahead and not panel.is_labelled[: first + 1].any():
        raise NextrowError(
            f"the test period {panel.periods[first]:.10g} comes before every label, so there is "
            "nothing to forecast it from; to use later rows, give --look-ahead"
        )


def _data_facts(panel: EntityPanel, is_synthetic: bool) -> dict[str, Any]:
    return {
        "synthetic": is_synthetic,
        "rows": repr(panel),
        "n_rows_without_history": (panel.is_labelled.sum(axis=0)[panel.test[1]] == 0).sum(),
        "pattern": describe_pattern(panel),
        "notes": panel.notes,
    }


def _allocation_facts(allocation: np.ndarray, limits: Limits) -> dict[str, Any]:
    return {
        "total": allocation.sum(),
        "largest": allocation.max(),
        "protected_total": allocation[limits.protected].sum(),
        "floor": limits.floor,
        "n_protected_rows": limits.protected.sum(),
        "n_full_rows": np.isclose(allocation, limits.cap).sum(),
        "n_empty_rows": (allocation == 0).sum(),
    }
