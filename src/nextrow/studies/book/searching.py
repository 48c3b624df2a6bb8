"""`nextrow book search`: choose settings on the earlier bars, and report on the last ones alone."""

import math
from pathlib import Path
from typing import Any

import pandas as pd

from nextrow.engine.errors import SettingsError
from nextrow.execution.cluster import Backend
from nextrow.io.files import PathLike, digest_of_text, source_digest
from nextrow.model_selection.folds import Span
from nextrow.models.nets import NetLearner
from nextrow.models.trees.boosters import TreeLearner
from nextrow.report.page import show
from nextrow.report.result import Result, check_outputs
from nextrow.research.search import Sampler
from nextrow.research.space import Range, Space, space_for
from nextrow.research.value_search import Tried, search_values
from nextrow.settings import Overrides
from nextrow.studies.book import plots, scoring, trading
from nextrow.studies.book.forecasts import Forecaster, Forecasts, forecasting, learner_of
from nextrow.studies.book.labels import (
    BarFold,
    bars_needed,
    check_length,
    walk_forward,
    with_targets,
)
from nextrow.studies.book.pages import BacktestPage, returns_line
from nextrow.studies.book.results import OUTPUTS, Backtest, csv_writer
from nextrow.studies.book.settings import StudySettings

HISTORY, BEST = "parameter_tuning.csv", "best.toml"
# A fold has far fewer rows than the core's ranges are meant for.
_TREES = {
    "learning_rate": "0.02..0.2", "n_leaves": "4..63", "depth": "2..8", "min_leaf_rows": "20..400",
    "feature_share": "0.1..0.7", "row_share": "0.5..1", "l2": "0.1..100",
}  # fmt: skip
_SHARES = {
    "searched_net_return": "+.2%",
    "searched_gross_return": "+.2%",
    "searched_max_drawdown": ".2%",
}
_SAMPLERS: dict[str, Sampler] = {"optuna": "tpe", "tpe": "tpe", "random": "random"}


def search(
    events: Any,
    out: PathLike,
    *,
    trials: int = 20,
    sampler: str = "optuna",
    holdout: float = 0.25,
    config: PathLike | None = None,
    overrides: Overrides = (),
    model: Any = None,
    vary: Overrides = (),
    workers: int | None = None,
    backend: Backend = "local",
    **reading: Any,
) -> Result:
    """Search the model's settings and the thresholds for the best return after costs.

    Parameters
    ----------
    trials : int
        In all. A second call with the same `out` goes on from the saved history.
    sampler : {"optuna", "random"}
    holdout : float
        The last share of the bars. No trial sees it, and the report is on it alone.
    vary : dict, or list of "KEY=VALUES"
        The model's settings to search and their ranges, as for `nextrow.tune`.
    config, overrides, model, workers, backend
        As for `backtest`. A setting that is given here is held fixed.
    """
    if sampler not in _SAMPLERS:
        raise SettingsError(f"the sampler is {sampler!r}; it must be optuna or random")
    if not 0.05 <= holdout <= 0.9:
        raise SettingsError(f"the hold-out's share is {holdout}; it must be from 0.05 to 0.9")
    settings = StudySettings.load(config, overrides)
    check_outputs(out, (*OUTPUTS, HISTORY, BEST))
    with forecasting(events, out, settings, model, workers, backend, **reading) as forecaster:
        bars, settings = forecaster.bars, forecaster.settings
        n_needed = math.ceil(bars_needed(settings) / (1 - holdout)) + 1
        check_length(bars.name, len(bars.quotes), n_needed, settings)
        n_searched = int(len(bars.quotes) * (1 - holdout))
        tried = _run_trials(forecaster, n_searched, vary, Path(out), trials, _SAMPLERS[sampler])
        return _judge_best(tried, forecaster, n_searched, out)


def _judge_best(
    tried: list[Tried], forecaster: Forecaster, n_searched: int, out: PathLike
) -> Result:
    history = pd.DataFrame(
        {"trial": number, **figures}
        | {k: str(v) if isinstance(v, list | dict) else v for k, v in values.items()}
        for number, (values, figures) in enumerate(tried, start=1)
    )
    best_place = int(history["searched_net_return"].argmax())  # on a tie, the unsearched settings
    settings, chosen = forecaster.settings, tried[best_place].values
    labelled = with_targets(forecaster.bars.quotes, settings)
    last_fold = [BarFold.before(Span(n_searched, len(labelled) - 1), settings)]
    evaluation = Backtest(forecaster, labelled, last_fold, settings.changed(chosen))
    unsearched = _figures(forecaster(labelled, last_fold, settings), settings)
    last_searched = str(labelled["time"][n_searched - 1])
    evaluation.metrics["default_settings"] = unsearched
    evaluation.metrics["search"] = {
        "n_trials": len(history),
        "best_trial": best_place + 1,
        "best": chosen,
        "last_searched": last_searched,
    }
    finding = (
        f"Trial {best_place + 1} of {len(history)} was best"
        if history["searched_n_trades"].any()
        else "No trial found a trade worth its cost, so the settings stay as given. They were tried"
    )
    about = (
        f"{finding} on the bars up to {last_searched}. "
        "The returns below are from the later bars, which no trial saw."
    )
    page = BacktestPage("Order-book search: the untouched last period", evaluation.metrics)
    _add_search(page, history, about)
    warning = f"# Chosen on bars up to {last_searched}. A backtest on those would flatter it.\n"
    outputs = {
        HISTORY: csv_writer(history),
        BEST: lambda path: path.write_text(warning + evaluation.toml),
    }
    return evaluation.publish(
        out, page, [("Search", about), ("Unsearched", returns_line(unsearched))], outputs
    )


def _run_trials(
    forecaster: Forecaster,
    n_bars: int,
    vary: Overrides,
    folder: Path,
    n_trials: int,
    sampler: Sampler,
) -> list[Tried]:
    settings = forecaster.settings
    # The labels are made after the cut, so not even one of them can reach past it.
    labelled, folds = (
        with_targets(forecaster.bars.quotes[:n_bars], settings),
        walk_forward(n_bars, settings),
    )

    def judge(values: dict[str, Any]) -> dict[str, float]:
        tried = settings.changed(values)
        figures = _figures(forecaster(labelled, folds, tried, is_trial=True), tried)
        names = "net_return", "gross_return", "n_trades", "max_drawdown"
        return {f"searched_{name}": figures[name] for name in names}

    space, usual = _space(forecaster, vary)
    training = forecaster.calls(labelled, folds, settings)[-1].key
    key = digest_of_text(training, settings.model_dump_json(), source_digest("studies/book"))
    return search_values(
        judge, space, usual, folder, key, n_trials, sampler=sampler, seed=settings.seed
    )


def _space(forecaster: Forecaster, vary: Overrides) -> tuple[Space, dict[str, Any]]:
    """The ranges of the settings that were not given, and every setting's present value."""
    settings, learner = forecaster.settings, learner_of(forecaster.settings, forecaster.model)
    if not vary and isinstance(learner, TreeLearner):
        vary = {name: ends for name, ends in _TREES.items() if hasattr(learner, name)}
    # Of a learner with no usual ranges, only the thresholds are searched.
    of_model = space_for(learner, vary) if vary or isinstance(learner, NetLearner) else {}
    space = {
        f"model.{k}": span
        for k, span in of_model.items()
        if k not in (settings.model.model_extra or {})
    }
    usual = {f"model.{name}": getattr(learner, name, None) for name in of_model} | dict(settings)
    # A quantile that is given bounds the other.
    thresholds = {
        "buy_quantile": Range(max(0.6, settings.close_quantile), 0.98),
        "close_quantile": Range(0.02, min(0.55, settings.buy_quantile)),
        "window_minutes": Range(15, 180),
    }
    space |= {
        k: span
        for k, span in thresholds.items()
        if k not in settings.model_fields_set and span.low <= span.high
    }
    if not space:
        raise SettingsError(
            f"nothing is left to search: {', '.join([*of_model, *thresholds])} are all given"
        )
    return space, usual


def _figures(forecasts: Forecasts, settings: StudySettings) -> dict[str, Any]:
    path = trading.with_signal(forecasts.path, settings)
    return scoring.trading_figures(trading.trade(path, settings, settings.hurdle), settings)


def _add_search(page: BacktestPage, history: pd.DataFrame, about: str) -> None:
    page.heading("The search")
    page.text(f"{about} Trial 1 has the unsearched settings.")
    page.named_plot("trials", plots.plot_trials, history, 2.7)
    top = history.nlargest(5, "searched_net_return").set_index("trial")
    page.table(
        {"": name.removeprefix("searched_")}
        | {f"trial {n}": show(value, _SHARES.get(name, "")) for n, value in values.items()}
        for name, values in top.items()
    )
    page.text(
        "The best of many trials is lucky, so these returns are no estimate of the future.",
        quiet=True,
    )
