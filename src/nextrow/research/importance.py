"""Which features an ensemble leans on, by shuffling each."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.inspection import permutation_importance

from nextrow.datasets.playback import Feeder, warmed
from nextrow.datasets.steps import each_run
from nextrow.datasets.store import DayStore
from nextrow.engine.bundle import Bundle
from nextrow.engine.ensemble import Member
from nextrow.engine.errors import SettingsError
from nextrow.experiment.config import Config, ConfigSource
from nextrow.experiment.preparation import folder_for, set_up
from nextrow.experiment.scoring import Scorer
from nextrow.experiment.training import JOBS, JobMaker, finish, workers_for
from nextrow.features.pipeline import columns_at_the_front
from nextrow.features.sharing import past_the_front
from nextrow.io.files import PathLike, locked
from nextrow.model_selection.folds import Span
from nextrow.progress import progress
from nextrow.report.importance_page import FeatureLoss, ImportanceRecord, importance_report
from nextrow.report.result import Result, check_outputs, publish
from nextrow.settings import Overrides


def importance(
    data: Any = None,
    out: PathLike | None = None,
    *,
    n_rows: int = 20_000,
    n_repeats: int = 3,
    preset: str | None = None,
    config: ConfigSource = None,
    overrides: Overrides = (),
    workers: int | None = None,
    **options: Any,
) -> Result:
    """How much of the metric the last fold's models lose when each feature is shuffled.

    It is measured on that fold's validation days and not on the hold-out, so features can be chosen
    by it. `metrics["features"]` has each one's `loss` and its `std` over the shuffles, largest
    first. Other arguments are `run`'s. Unless it is asked for, utility gives way to the AUC.

    Parameters
    ----------
    n_rows : int
        Use at most this many of the validation rows: the last ones, back to the start of a day.
    """
    if min(n_rows, n_repeats) < 1:
        raise SettingsError("the rows and the repeats must each be at least 1")
    folder = folder_for(out, data, preset, config, "-importance")
    check_outputs(folder)
    experiment = set_up(data, preset, config, overrides, options)
    settings, store, scorer = experiment.config, experiment.store, experiment.scorer
    scorer = scorer if options.get("metric") else replace(scorer, metric=scorer.metric.steadier)
    fold, maker = experiment.plan.folds[-1], JobMaker(experiment, folder / JOBS)
    jobs = [
        maker.job(family, "last fold", settings.seeds[0], False, export=True, **fold._asdict())
        for family in settings.models
    ]
    with locked(folder):
        with workers_for(experiment, len(jobs), workers, "local") as pool:
            finish(jobs, pool, "Training the last fold")
        members = [job.member() for job in jobs]
    blend, decision = experiment.blender.fit(fold.train), experiment.blender.decision
    if settings.formulas and not (blend.switch or blend.offset):
        members, store = _past_the_formulas(settings, members, store, fold.train)
        scorer = replace(scorer, store=store)
    bundle = Bundle(members, blend, store.schema.model_dump(), decision=decision)
    valid = store.rows(*fold.valid)
    rows = store.rows(store.date[max(valid.start, valid.stop - n_rows)], fold.valid.last)
    warm, scores = warmed(bundle, store, rows.start), []

    with progress("Shuffling each feature") as report:

        def scoring(_: Any, features: np.ndarray, __: Any) -> float:
            scores.append(_value(bundle, warm, scorer, rows, features))
            report(len(scores) / (1 + n_repeats * features.shape[1]))
            return scorer.metric.sign * scores[-1]

        features, labels = store.features[rows].copy(), store.resp[rows]
        found = permutation_importance(
            _Fitted(), features, labels, scoring=scoring, n_repeats=n_repeats, random_state=0
        )
    means, spreads = found.importances_mean, found.importances_std
    record = ImportanceRecord(
        data=experiment.scorer.data_facts(),
        metric=scorer.metric.name,
        score=scores[0],
        n_rows=len(labels),
        days=Span.of(store.date[rows]),
        features=[
            FeatureLoss(name=store.schema.features[j], loss=means[j], std=spreads[j])
            for j in np.argsort(-means, kind="stable")
            if store is experiment.store or store.schema.features[j] not in store.schema.inputs_only
        ],
    )
    metrics = {record.metric: record.score} | record.as_json()
    return publish(folder, metrics, *importance_report(record, scorer.metric.title))


def _past_the_formulas(
    config: Config, members: list[Member], store: DayStore, days: Span
) -> tuple[list[Member], DayStore]:
    """Members that read a store of the formulas' values, so that those are what is shuffled."""
    rests, stores = zip(*(past_the_front(m.transforms, store) for m in members), strict=True)
    columns = columns_at_the_front(config.features, store, np.r_[store.rows(*days)])
    if len({other.fingerprint for other in stores}) > 1 or rests[0].d_in != len(columns):
        return members, store  # a model has formulas of its own among them
    schema = store.schema.model_copy(update={"features": tuple(c.name for c in columns)})
    members = [m._replace(transforms=rest) for m, rest in zip(members, rests, strict=True)]
    return members, replace(stores[0], schema=schema)


def _value(bundle: Bundle, warm: Any, scorer: Scorer, rows: slice, features: np.ndarray) -> float:
    """The metric of these rows, played on from the `warm` stream with other features."""
    feeder, stream, parts = Feeder(bundle, scorer.store), bundle.new_stream(after=warm), []
    for run in each_run(scorer.store, rows, stream.reads_labels):
        feeder.reveal(stream, run)
        changed = features[run.rows.start - rows.start : run.rows.stop - rows.start]
        parts.append(stream.scores(changed, *feeder.inputs(run.rows)[1:]))
    answers = scorer.answers(np.r_[rows], np.concatenate(parts), bundle.decision)
    if not np.isfinite(value := scorer.metric.value(scorer.scored(answers))):
        raise SettingsError(f"these rows give no {scorer.metric.title}; use more --rows")
    return value


class _Fitted(BaseEstimator):
    """scikit-learn asks for an estimator, but the scorer holds the model."""

    def fit(self) -> "_Fitted":
        return self
