"""Show that a pipeline is causal, or name what is not."""

import tempfile
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from nextrow.datasets.long_labels import undeclared_overlap
from nextrow.datasets.steps import each_run
from nextrow.datasets.store import DayStore, read_store
from nextrow.datasets.store_writer import StoreWriter
from nextrow.engine.columns import some_of
from nextrow.experiment.config import ConfigSource
from nextrow.experiment.preparation import Experiment, folder_for, set_up
from nextrow.experiment.training import JobMaker, finish, workers_for
from nextrow.io.files import PathLike
from nextrow.model_selection import leaks
from nextrow.model_selection.folds import Span
from nextrow.model_selection.leaks import Finding, FrameTransform
from nextrow.progress import progress
from nextrow.report.result import Result, check_outputs, publish
from nextrow.report.run_page import page_about
from nextrow.settings import Overrides

_SAMPLE_ROWS, _LEAST_DAYS, _CHUNK_ROWS = 40_000, 10, 1 << 16


def audit(
    data: Any = None,
    transform: FrameTransform | None = None,
    out: PathLike | None = None,
    *,
    preset: str | None = None,
    config: ConfigSource = None,
    overrides: Overrides = (),
    workers: int | None = None,
    **options: Any,
) -> Result:
    """Look for leaks in the data's features, in a transform of your own, and in the config.

    `metrics["findings"]` has the `subject`, `kind` and `detail` of each, and is empty if there
    are none. Other arguments are those of `run`.

    Parameters
    ----------
    transform : function, optional
        From a pandas frame of `date`, `weight`, the returns and the features, in time order, to
        a frame of features with the same index.
    """
    folder = folder_for(out, data, preset, config, "-audit")
    check_outputs(folder)
    experiment = set_up(data, preset, config, overrides, options)
    store, schema = experiment.store, experiment.store.schema
    rows = _latest_rows(store, experiment.plan.refit)
    checks = {f"{len(schema.features)} features, for leaks in the file": _check_data(store)}
    overlap = undeclared_overlap(store)
    checks["the labels, for how far they look ahead"] = (
        [Finding("the labels", "longer than declared", overlap)] if overlap else []
    )
    if transform:
        frame = store.to_frame(rows)
        checks[f"the transform {getattr(transform, '__name__', '')}"] = leaks.check_transform(
            transform, frame, schema.features, schema.returns, schema.horizon, _time(store, rows)
        )
    models = ", ".join(experiment.config.models)
    checks[f"the models {models}, with their transforms"] = _check_models(experiment, rows, workers)

    findings = [finding for found in checks.values() for finding in found]
    facts = experiment.scorer.data_facts()
    verdict = (
        f"Leaks were found in {some_of([f.subject for f in findings])}."
        if findings
        else ("No leak was found: cutting or scrambling the future moved nothing earlier.")
    )
    page = page_about("nextrow audit", facts)
    page.verdict(verdict, good=not findings)
    page.table({"Checked": name, "Findings": len(found)} for name, found in checks.items())
    if findings:
        page.table(
            {"Where": f.subject, "Kind": f.kind, "What shows it": f.detail} for f in findings
        )
    summary = [("Data", facts.describe()), ("Checked", "; ".join(checks)), *_grouped(findings)]
    found = [finding._asdict() for finding in findings]
    metrics = {"data": facts.as_json(), "checked": list(checks), "findings": found}
    return publish(folder, metrics, page, [*summary, ("Verdict", verdict)])


def _latest_rows(store: DayStore, span: Span) -> slice:
    """Enough whole days from the end of `span` to cut in several places."""
    days, end = store.days[span.holds(store.days)], store.rows(*span).stop
    first_day = min(days[-_LEAST_DAYS:][0], store.date[max(0, end - _SAMPLE_ROWS)])
    return store.rows(first_day, span.last)


def _time(store: DayStore, rows: slice) -> np.ndarray | None:
    return None if store.time is None else store.time[rows]


def _check_data(store: DayStore) -> list[Finding]:
    (totals, counts), findings = np.zeros((2, store.features.shape[1])), []
    for start in range(0, len(store), _CHUNK_ROWS):
        chunk = store.features[start : start + _CHUNK_ROWS]
        totals += np.nansum(chunk, axis=0, dtype=np.float64)
        counts += (~np.isnan(chunk)).sum(axis=0)
    means = totals / np.maximum(counts, 1)
    sample = store.to_frame(slice(None, None, 1 + len(store) // _SAMPLE_ROWS))
    returns = sample[list(store.schema.returns)]
    with progress("Checking the features") as report:
        for j, name in enumerate(store.schema.features):
            findings += leaks.check_feature(name, sample[name].to_numpy(), means[j], returns)
            report(j / len(means))
    return findings


def _check_models(experiment: Experiment, rows: slice, n_workers: int | None) -> list[Finding]:
    """Train briefly on three copies whose futures differ, and compare their earlier answers."""
    config, store = experiment.config, experiment.store
    date, days = store.date[rows], np.unique(store.date[rows])
    train, later = Span.of(days[: len(days) // 2]), Span.of(days[len(days) // 2 :])
    first_later = int(date.searchsorted(later.first))
    cut = leaks.end_of_step((first_later + len(date) + 1) // 2, date, _time(store, rows))
    # Labels that were revealed before the cut may rightly move the answers.
    shown = [
        run.revealed.stop
        for run in each_run(store, slice(rows.start, rows.start + cut))
        if run.revealed
    ]
    unknown = max([first_later, *(stop - rows.start for stop in shown)])
    features, returns = store.features[rows].copy(), store.returns[rows].copy()
    rng = np.random.default_rng(0)
    features[cut:] = leaks.scrambled(features[cut:], rng)
    returns[unknown:] = leaks.scrambled(returns[unknown:], rng)

    with tempfile.TemporaryDirectory() as scratch:
        copies = [
            _copy(store, rows, Path(scratch, "whole")),
            _copy(store, slice(rows.start, rows.start + cut), Path(scratch, "cut")),
            _copy(store, rows, Path(scratch, "mixed"), features=features, returns=returns),
        ]
        twins = [replace(experiment, scorer=replace(experiment.scorer, store=c)) for c in copies]
        jobs = {
            family: [
                JobMaker(twin, Path(scratch)).job(
                    family, "audit", 0, False, train=train, valid=later, rounds=2
                )
                for twin in twins
            ]
            for family in config.models
        }
        every_job = [job for three in jobs.values() for job in three]
        with workers_for(experiment, len(every_job), n_workers, "local") as workers:
            finish(every_job, workers, "Changing the models' future")
        answers = {
            f"the model {family}": [job.predictions("valid")[: cut - first_later] for job in three]
            for family, three in jobs.items()
        }
        blenders = [twin.blender for twin in twins]
        answers["the busy switch"] = [b.run(b.fit(train).switch, np.arange(cut)) for b in blenders]
    detail = "its answers move when later rows are cut or scrambled, or it does not follow its seed"
    return [
        Finding(subject, "looks ahead", detail)
        for subject, (whole, *others) in answers.items()
        if any(leaks.differs(whole, other).any() for other in others)
    ]


def _copy(store: DayStore, rows: slice, folder: Path, **changed: np.ndarray) -> DayStore:
    values = {field.name: getattr(store, field.name) for field in fields(store)}
    arrays = {name: value[rows] for name, value in values.items() if isinstance(value, np.ndarray)}
    folder.mkdir()
    writer = StoreWriter(folder, store.schema)
    writer.append(**arrays | changed)
    writer.finish(rows.stop - rows.start, store.notes, store.symbols)
    return read_store(folder, verify=False)


def _grouped(findings: list[Finding]) -> list[tuple[str, str]]:
    """A line for each cause, so that a fill of 100 columns is one line."""
    subjects: dict[tuple[str, str], list[str]] = {}
    for finding in findings:
        subjects.setdefault((finding.kind, finding.detail), []).append(finding.subject)
    return [("Leak", f"{some_of(s)}: {kind}: {detail}") for (kind, detail), s in subjects.items()]
