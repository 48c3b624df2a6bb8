"""`nextrow book search`: choose settings on the earlier bars, and report on the last ones alone."""

import math
from importlib.metadata import version
from pathlib import Path
from typing import Any

import optuna
import pandas as pd
import polars as pl

from nextrow.engine.errors import NextrowError
from nextrow.io.files import PathLike, digest, digest_of_text, source_digest
from nextrow.model_selection.folds import Span
from nextrow.report.page import show
from nextrow.report.result import Result, check_outputs
from nextrow.research import search as searches
from nextrow.settings import Overrides
from nextrow.studies.book import plots, scoring, trading
from nextrow.studies.book.bar_file import BarFile
from nextrow.studies.book.bars import Bars, open_bars
from nextrow.studies.book.forecasts import Forecasts, forecasting
from nextrow.studies.book.labels import Fold, bars_needed, check_length, walk_forward, with_targets
from nextrow.studies.book.pages import BacktestPage, returns_line
from nextrow.studies.book.results import OUTPUTS, Evaluation, as_toml, csv_writer
from nextrow.studies.book.settings import StudySettings

HISTORY, BEST = "parameter_tuning.csv", "best.toml"
# Each setting's range, and whether it is drawn on a log scale.
_SPACE: dict[str, tuple[float, float, bool]] = {
    "model.learning_rate": (0.02, 0.2, True),
    "model.n_leaves": (4, 63, True),
    "model.min_leaf_rows": (20, 400, True),
    "model.feature_share": (0.1, 0.7, False),
    "model.row_share": (0.5, 1.0, False),
    "model.l2": (0.1, 100.0, True),
    "buy_quantile": (0.6, 0.98, False),
    "close_quantile": (0.02, 0.55, False),
    "window_minutes": (15, 180, True),
}
_SHARES = {
    "searched_net_return": "+.2%",
    "searched_gross_return": "+.2%",
    "searched_max_drawdown": ".2%",
}
_SAMPLERS: dict[str, searches.Sampler] = {"optuna": "tpe", "tpe": "tpe", "random": "random"}


def search(
    events: Any,
    out: PathLike,
    *,
    trials: int = 20,
    sampler: str = "optuna",
    holdout: float = 0.25,
    config: PathLike | None = None,
    overrides: Overrides = (),
    workers: int | None = None,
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
    config, overrides
        As for `backtest`. A setting that is given here is held fixed.
    """
    if sampler not in _SAMPLERS:
        raise NextrowError(f"the sampler is {sampler!r}; it must be optuna or random")
    if not 0.05 <= holdout <= 0.9:
        raise NextrowError(f"the hold-out's share is {holdout}; it must be from 0.05 to 0.9")
    settings = StudySettings.load(config, overrides)
    check_outputs(out, (*OUTPUTS, HISTORY, BEST))
    with open_bars(events, settings, **reading) as bars:
        settings = settings.changed(bars.facts.get("settings", {}))
        n_needed = math.ceil(bars_needed(settings) / (1 - holdout)) + 1
        check_length(bars.name, len(bars.quotes), n_needed, settings)
        n_searched = int(len(bars.quotes) * (1 - holdout))
        # The labels are made after the cut, so not even one of them can reach past it.
        searched = with_targets(bars.quotes[:n_searched], settings)
        how = Path(out), trials, _SAMPLERS[sampler], workers
        study = _run_trials(bars.file, searched, settings, *how)
        return _judge_best(study, bars, n_searched, settings, out)


def _judge_best(
    study: optuna.Study, bars: Bars, n_searched: int, settings: StudySettings, out: PathLike
) -> Result:
    history = pd.DataFrame(
        {"trial": number, "searched_net_return": trial.value, **trial.user_attrs, **trial.params}
        for number, trial in enumerate(searches.ended_trials(study), start=1)
    )
    best_place = int(history["searched_net_return"].argmax())  # on a tie, the unsearched settings
    chosen = searches.ended_trials(study)[best_place].params
    best = settings.changed(chosen)

    labelled = with_targets(bars.quotes, settings)
    last_fold = [Fold.before(Span(n_searched, len(labelled) - 1), settings)]
    with forecasting(bars.file, labelled, settings, n_workers=1) as forecast:
        evaluation = Evaluation(bars, labelled, forecast(last_fold, best, "Training"), best)
        unsearched = _figures(forecast(last_fold, settings, None), settings)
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
        BEST: lambda path: path.write_text(warning + as_toml(best)),
    }
    return evaluation.publish(
        out, page, [("Search", about), ("Unsearched", returns_line(unsearched))], outputs
    )


def _run_trials(
    file: BarFile,
    labelled: pl.DataFrame,
    settings: StudySettings,
    folder: Path,
    n_trials: int,
    sampler: searches.Sampler,
    n_workers: int | None,
) -> optuna.Study:
    given = _flat(settings.model_dump(exclude_unset=True))
    space = {name: bounds for name, bounds in _SPACE.items() if name not in given}
    # A quantile that is given bounds the other.
    if "buy_quantile" in space and settings.close_quantile > _SPACE["buy_quantile"][0]:
        space["buy_quantile"] = (settings.close_quantile, _SPACE["buy_quantile"][1], False)
    if "close_quantile" in space and settings.buy_quantile < _SPACE["close_quantile"][1]:
        space["close_quantile"] = (_SPACE["close_quantile"][0], settings.buy_quantile, False)
    if not space:
        raise NextrowError(f"nothing is left to search, since all of {', '.join(_SPACE)} are given")
    key = digest_of_text(
        digest(file.path),
        str(len(labelled)),
        settings.model_dump_json(),
        *space,
        sampler,
        source_digest("studies/book", "models"),
        version("lightgbm"),
    )
    usual, folds = _flat(settings.model_dump()), walk_forward(len(labelled), settings)
    with forecasting(file, labelled, settings, n_workers) as forecast:

        def objective(trial: optuna.Trial) -> float:
            values = {name: _draw(trial, name, *bounds) for name, bounds in space.items()}
            tried = settings.changed(values)
            figures = _figures(forecast(folds, tried, None), tried)
            for name in ("gross_return", "n_trades", "max_drawdown"):
                trial.set_user_attr(f"searched_{name}", figures[name])
            return figures["net_return"]

        first = [{name: usual[name] for name in space}]
        return searches.search(
            objective, folder, key, n_trials, sampler=sampler, seed=settings.seed, first=first
        )


def _draw(trial: optuna.Trial, name: str, low: float, high: float, is_log: bool) -> float:
    if isinstance(low, int) and isinstance(high, int):
        return trial.suggest_int(name, low, high, log=is_log)
    return trial.suggest_float(name, low, high, log=is_log)


def _flat(values: dict[str, Any]) -> dict[str, Any]:
    return values | {f"model.{name}": value for name, value in values.get("model", {}).items()}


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
