"""The metrics that have a name."""

from collections.abc import Iterable

from nextrow.engine.columns import column_key
from nextrow.engine.errors import SettingsError
from nextrow.metrics.correlations import IC, Pearson, RankIC, Sharpe
from nextrow.metrics.distances import MAE, R2, RMSE
from nextrow.metrics.metric import Metric
from nextrow.metrics.trading import AUC, Profit, Utility

METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        Utility(), Profit(), AUC(), R2(), RMSE(), MAE(), IC(), RankIC(), Pearson(), Sharpe(),
    )
}  # fmt: skip


def find_metric(metric: object, more: Iterable[Metric] = ()) -> Metric:
    """A metric, or the one of that name. `more` adds to the built-in ones, as competitions do."""
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        raise SettingsError(
            "a function does not say which way is better; give "
            "nextrow.make_metric(function, higher_is_better=...), or an instance of nextrow.Metric"
        )
    known = {other.name: other for other in more} | METRICS
    if (name := column_key(metric).replace("-", "_")) not in known:
        raise SettingsError(f"no metric {metric!r}; choose one of {', '.join(known)}")
    return known[name]
