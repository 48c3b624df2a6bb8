"""`nextrow book backtest`."""

from typing import Any

from nextrow.io.files import PathLike
from nextrow.report.result import Result, check_outputs
from nextrow.settings import Overrides
from nextrow.studies.book.bars import open_bars
from nextrow.studies.book.forecasts import forecasting
from nextrow.studies.book.labels import bars_needed, check_length, walk_forward, with_targets
from nextrow.studies.book.pages import BacktestPage
from nextrow.studies.book.results import OUTPUTS, Evaluation
from nextrow.studies.book.settings import StudySettings


def backtest(
    events: Any,
    out: PathLike,
    *,
    config: PathLike | None = None,
    overrides: Overrides = (),
    workers: int | None = None,
    **reading: Any,
) -> Result:
    """Forecast a feed's mid on purged walk-forward folds, and trade the forecasts after costs.

    Parameters
    ----------
    events : path or data frame
        Order-book events, or the bars that `build_features` made of them.
    config, overrides
        A TOML file of `StudySettings`, and changes such as `{"fee": 0.0002}`.
    reading
        `symbol`, `decimal` and `date_order`.
    """
    settings = StudySettings.load(config, overrides)
    check_outputs(out, OUTPUTS)
    with open_bars(events, settings, **reading) as bars:
        settings = settings.changed(bars.facts.get("settings", {}))
        check_length(bars.name, len(bars.quotes), bars_needed(settings), settings)
        labelled = with_targets(bars.quotes, settings)
        with forecasting(bars.file, labelled, settings, workers) as forecast:
            forecasts = forecast(walk_forward(len(labelled), settings), settings, "Training")
        evaluation = Evaluation(bars, labelled, forecasts, settings)
        return evaluation.publish(out, BacktestPage("Order-book backtest", evaluation.metrics))
