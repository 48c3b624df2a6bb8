"""`nextrow book backtest`."""

from typing import Any

from nextrow.execution.cluster import Backend
from nextrow.io.files import PathLike
from nextrow.report.result import Result, check_outputs
from nextrow.settings import Overrides
from nextrow.studies.book.forecasts import forecasting
from nextrow.studies.book.labels import bars_needed, check_length, walk_forward, with_targets
from nextrow.studies.book.pages import BacktestPage
from nextrow.studies.book.results import OUTPUTS, Backtest
from nextrow.studies.book.settings import StudySettings


def backtest(
    events: Any,
    out: PathLike,
    *,
    config: PathLike | None = None,
    overrides: Overrides = (),
    model: Any = None,
    workers: int | None = None,
    backend: Backend = "local",
    **reading: Any,
) -> Result:
    """Forecast a feed's mid on purged walk-forward folds, and trade the forecasts after costs.

    Parameters
    ----------
    events : path or data frame
        Order-book events, or the bars that `build_features` made of them.
    config, overrides
        A TOML file of `StudySettings`, and changes such as `{"fee": 0.0002}`.
    model : kind, Learner or estimator, optional
        In place of the settings' `model.kind`, which is LightGBM by default.
    workers, backend
        Where jobs run, as for `nextrow.run`. Those that `out` has seen are not run again.
    reading
        `symbol`, `decimal`, `date_order` and `encoding`.
    """
    settings = StudySettings.load(config, overrides)
    check_outputs(out, OUTPUTS)
    with forecasting(events, out, settings, model, workers, backend, **reading) as forecaster:
        bars, settings = forecaster.bars, forecaster.settings
        check_length(bars.name, len(bars.quotes), bars_needed(settings), settings)
        labelled = with_targets(bars.quotes, settings)
        evaluation = Backtest(forecaster, labelled, walk_forward(len(labelled), settings), settings)
        return evaluation.publish(out, BacktestPage("Order-book backtest", evaluation.metrics))
