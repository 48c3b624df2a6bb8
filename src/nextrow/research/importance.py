"""Which features an ensemble leans on, by shuffling each."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.inspection import permutation_importance
from sklearn.metrics import roc_auc_score

from nextrow.datasets.store import DayStore
from nextrow.datasets.synthetic.stand_in import expected_returns
from nextrow.engine.bundle import Bundle
from nextrow.engine.errors import NextrowError
from nextrow.experiment.blending import Blender
from nextrow.experiment.config import ConfigSource
from nextrow.experiment.preparation import folder_for, set_up
from nextrow.experiment.run_page import page_about
from nextrow.experiment.scoring import data_facts
from nextrow.experiment.summary import describe_data
from nextrow.experiment.training import JOBS, JobMaker, finish, workers_for
from nextrow.io.files import PathLike, locked
from nextrow.kaggle.replay import warmed_batch_stream, warmed_stream
from nextrow.metrics.r2 import weighted_r2
from nextrow.model_selection.folds import Span
from nextrow.progress import progress
from nextrow.report.plots import BLUE, literal
from nextrow.report.result import Result, check_outputs, publish
from nextrow.settings import Overrides

_N_PLOTTED, _N_NAMED = 25, 5

# The rows that are used, and their score as a function of their features.
_Scorer = tuple[slice, Callable[[np.ndarray], float]]


def importance(
    data: Any = None,
    out: PathLike | None = None,
    *,
    n_rows: int = 20_000,
    n_repeats: int = 3,
    preset: str = "quick",
    config: ConfigSource = None,
    overrides: Overrides = (),
    workers: int | None = None,
    **options: Any,
) -> Result:
    """The AUC, or for batches the R², that the last fold's models lose when a feature is shuffled.

    It is measured on that fold's validation days and not on the hold-out, so features can be chosen
    by it. `metrics["features"]` has each one's `loss` and its `std` over the shuffles, largest
    first. Other arguments are `run`'s.

    Parameters
    ----------
    n_rows : int
        Use at most this many of the validation rows: the last ones. Batches take whole days.
    """
    if min(n_rows, n_repeats) < 1:
        raise NextrowError("the rows and the repeats must each be at least 1")
    folder = folder_for(out, data, preset, config, "-importance")
    check_outputs(folder)
    settings, store, plan, data = set_up(data, preset, config, overrides, options)
    fold, maker = plan.folds[-1], JobMaker(settings, store, plan, folder / JOBS)
    jobs = [
        maker.job(family, "last fold", settings.seeds[0], False, export=True, **fold._asdict())
        for family in settings.models
    ]
    with locked(folder):
        with workers_for(store, len(jobs), workers, "local") as pool:
            finish(jobs, pool, "Training the last fold")
        members = [job.member() for job in jobs]
    bundle = Bundle(members, Blender(settings, store).fit(fold.train), store.schema.model_dump())
    valid = store.rows(*fold.valid)
    key, name, scorer = ("r2", "R²", _r2) if store.schema.is_batched else ("auc", "AUC", _auc)
    rows, score = scorer(bundle, store, slice(max(valid.start, valid.stop - n_rows), valid.stop))
    scores: list[float] = []
    with progress("Shuffling each feature") as report:

        def scoring(_: Any, features: np.ndarray, __: Any) -> float:
            scores.append(score(features))
            report(len(scores) / (1 + n_repeats * features.shape[1]))
            return scores[-1]

        found = permutation_importance(
            _Fitted(),
            store.features[rows].copy(),
            store.resp[rows],
            scoring=scoring,
            n_repeats=n_repeats,
            random_state=0,
        )
    features = [
        {
            "name": store.schema.features[j],
            "loss": found.importances_mean[j],
            "std": found.importances_std[j],
        }
        for j in np.argsort(-found.importances_mean, kind="stable")
    ]
    facts = data_facts(store, expected_returns(data, store) is not None)
    days = Span.of(store.date[rows])
    basis = f"{rows.stop - rows.start:,} rows of days {days}, where the {name} is {scores[0]:.4f}"
    page = page_about("nextrow importance", facts)
    page.text(f"On {basis}. Features that stand in for each other each look less important.")
    plotted = features[:_N_PLOTTED]
    alt = f"The {name} lost by shuffling each of the leading features"
    page.plot(partial(plot_importance, features=plotted, name=name), alt, 1 + 0.22 * len(plotted))
    leading = ", ".join(f"{f['name']} ({f['loss']:.4f})" for f in features[:_N_NAMED])
    summary = [("Data", describe_data(facts)), ("Rows", basis), (f"{name} lost", leading)]
    return publish(folder, {"data": facts, key: scores[0], "features": features}, page, summary)


def plot_importance(axes: Any, features: list[dict[str, Any]], name: str = "AUC") -> None:
    names, losses, spreads = ([f[key] for f in features] for key in ("name", "loss", "std"))
    axes.barh(list(map(literal, names)), losses, xerr=spreads, color=BLUE)
    axes.invert_yaxis()
    axes.set_xlabel(f"{name} lost when shuffled")


def _auc(bundle: Bundle, store: DayStore, rows: slice) -> _Scorer:
    warm, is_up = warmed_stream(bundle, store, rows.start), store.resp[rows] > 0
    if is_up.all() or not is_up.any():
        raise NextrowError("these rows' returns all have one sign, so they give no AUC")
    date = store.date[rows]
    return rows, lambda values: roc_auc_score(is_up, bundle.stream(after=warm).scores(values, date))


def _r2(bundle: Bundle, store: DayStore, rows: slice) -> _Scorer:
    days = list(store.each_day(rows))
    rows = slice(days[0].start, rows.stop)
    warm = warmed_batch_stream(bundle, store, rows.start)

    def r2(values: np.ndarray) -> float:
        stream, answers = bundle.batch_stream(after=warm), []
        for day in days:
            stream.learn(*store.lags(day, bundle.labels))
            today = values[day.start - rows.start : day.stop - rows.start]
            answers.append(
                stream.step(today, store.date[day.start], *store.keys(day), store.weight[day])
            )
        return weighted_r2(store.weight[rows], store.resp[rows], np.concatenate(answers))

    return rows, r2


class _Fitted(BaseEstimator):
    """scikit-learn asks for an estimator, but the scorer holds the model."""

    def fit(self) -> "_Fitted":
        return self
