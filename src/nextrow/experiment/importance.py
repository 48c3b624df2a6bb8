"""Which features an ensemble leans on, by shuffling each."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.inspection import permutation_importance
from sklearn.metrics import roc_auc_score

from nextrow.data.stand_in import expected_returns
from nextrow.engine.bundle import Bundle
from nextrow.engine.errors import NextrowError
from nextrow.experiment.blending import Blender
from nextrow.experiment.config import ConfigSource, Overrides
from nextrow.experiment.judge import data_facts
from nextrow.experiment.run_page import page_about
from nextrow.experiment.setup import folder_for, set_up
from nextrow.experiment.summary import describe_data
from nextrow.experiment.training import JOBS, JobMaker, finish, workers_for
from nextrow.files import PathLike, locked
from nextrow.kaggle.replay import warmed_stream
from nextrow.progress import progress
from nextrow.report.plots import BLUE, literal
from nextrow.report.result import Result, check_outputs, publish

_N_PLOTTED, _N_NAMED = 25, 5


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
    """The AUC that the last fold's models lose on its validation days when a feature is shuffled.

    The hold-out is not used, so features can be chosen by this. `metrics["features"]` has each
    one's `loss` and its `std` over the shuffles, largest first. Other arguments are `run`'s.

    Parameters
    ----------
    n_rows : int
        Use at most this many of the validation rows: the last ones.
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
    rows = np.r_[store.rows(*fold.valid)][-n_rows:]
    warm, is_up = warmed_stream(bundle, store, rows[0]), store.resp[rows] > 0
    if is_up.all() or not is_up.any():
        raise NextrowError("these rows' returns all have one sign, so they give no AUC")
    aucs: list[float] = []
    with progress("Shuffling each feature") as report:

        def auc(_: Any, features: np.ndarray, is_up: np.ndarray) -> float:
            scores = bundle.stream(after=warm).scores(features, store.date[rows])
            aucs.append(roc_auc_score(is_up, scores))
            report(len(aucs) / (1 + n_repeats * features.shape[1]))
            return aucs[-1]

        found = permutation_importance(
            _Fitted(), store.features[rows], is_up, scoring=auc, n_repeats=n_repeats, random_state=0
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
    basis = f"{len(rows):,} rows of days {fold.valid}, where the AUC is {aucs[0]:.4f}"
    page = page_about("nextrow importance", facts)
    page.text(f"On {basis}. Features that stand in for each other each look less important.")
    plotted = features[:_N_PLOTTED]
    alt = "The AUC lost by shuffling each of the leading features"
    page.plot(partial(plot_importance, features=plotted), alt, 1 + 0.22 * len(plotted))
    leading = ", ".join(f"{f['name']} ({f['loss']:.4f})" for f in features[:_N_NAMED])
    summary = [("Data", describe_data(facts)), ("Rows", basis), ("AUC lost", leading)]
    return publish(folder, {"data": facts, "auc": aucs[0], "features": features}, page, summary)


def plot_importance(axes: Any, features: list[dict[str, Any]]) -> None:
    names, losses, spreads = ([f[key] for f in features] for key in ("name", "loss", "std"))
    axes.barh(list(map(literal, names)), losses, xerr=spreads, color=BLUE)
    axes.invert_yaxis()
    axes.set_xlabel("AUC lost when shuffled")


class _Fitted(BaseEstimator):
    """scikit-learn asks for an estimator, but the scorer holds the model."""

    def fit(self) -> "_Fitted":
        return self
