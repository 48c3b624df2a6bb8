"""A user's function as a metric."""

import inspect
from collections.abc import Callable
from typing import Any, get_args

import numpy as np

from nextrow.engine.errors import SettingsError
from nextrow.metrics.metric import Loss, Metric
from nextrow.metrics.scored import Scored


class _FunctionMetric(Metric):
    form = ".4g"
    stops_on_score = True
    chance = "constant and shuffled predictions"

    def __init__(self, function: Callable[..., Any], name: str, is_higher: bool, loss: Loss):
        self.name = self.title = name
        self.higher_is_better, self.loss, self._function = is_higher, loss, function
        weights = {"weight", "sample_weight"} & inspect.signature(function).parameters.keys()
        self._weight_names = sorted(weights)

    def daily(self, rows: Scored) -> np.ndarray:
        values = np.array([self._of_day(rows, day) for day in rows.each_day()])
        return np.column_stack([np.where(np.isfinite(values), values, 0), np.isfinite(values)])

    def baseline(self, rows: Scored) -> Scored:
        """The function may be of errors or of order, so skill must beat the best of these."""
        mixed = np.random.default_rng(0).permutation(rows.answer)
        unskilled = map(rows.answering, (mixed, 0.0, rows.label.mean(), np.median(rows.label)))
        return max(unskilled, key=lambda r: np.nan_to_num(self.sign * self.value(r), nan=-np.inf))

    def _of_day(self, rows: Scored, day: slice) -> float:
        weights = dict.fromkeys(self._weight_names, rows.weight[day].copy())
        try:
            with np.errstate(all="ignore"):
                value = self._function(rows.label[day].copy(), rows.answer[day].copy(), **weights)
            return float(value)
        except Exception as error:
            raise SettingsError(
                f"the metric {self.name} must give one number for a day's labels and predictions, "
                f"and failed on day {rows.day[day.start]}: {type(error).__name__}: {error}"
            ) from error


def make_metric(
    function: Callable[..., Any],
    *,
    higher_is_better: bool,
    loss: Loss = "squared",
    name: str | None = None,
) -> Metric:
    """Turn `function(label, prediction)`, of one day's rows, into a metric: its mean over the days.

    A parameter called `weight` or `sample_weight` gets the rows' weights. Days on which the
    function gives NaN are left out.

    Parameters
    ----------
    higher_is_better : bool
    loss : {"squared", "huber", "absolute", "log"}
        What models minimise. With "log" they predict the chance that the label is above zero.
    name : str, optional
        By default, the function's.

    Examples
    --------
    >>> worst = make_metric(lambda y, p: abs(y - p).max(), higher_is_better=False, name="worst")
    >>> worst.value(Scored.of(day=[0, 0, 1], weight=1, label=[1, 2, 3], score=[1, 0, 2]))
    1.5
    """
    if loss not in get_args(Loss):
        raise SettingsError(f"the loss is {loss!r}; it must be one of {', '.join(get_args(Loss))}")
    name = name or getattr(function, "__name__", "").strip("<>") or "own_metric"
    return _FunctionMetric(function, name, higher_is_better, loss)
