"""The settings of an allocation study. The defaults are those of PROHACK 2020."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field, field_validator

from nextrow.io.dates import DateOrder
from nextrow.io.table import Decimal
from nextrow.models.learner import Learner
from nextrow.models.nets import NetLearner
from nextrow.models.on_arrays import choose_learner
from nextrow.models.registry import AnyLearner
from nextrow.models.trees.boosters import TreeLearner
from nextrow.settings import Settings

Rule = Literal["mean", "ramp", "hard"]

# The core's defaults suit millions of rows, and a panel has thousands.
_SMALL_TREES = {"rounds": 60, "learning_rate": 0.1, "min_leaf_rows": 20, "n_bins": 31}
_SMALL_NET = {"epochs": 10, "batch_size": 256}


class Options(Settings):
    """What `run` takes as keywords, and the command as options.

    Attributes
    ----------
    period, entity, target : str
        Columns.
    features : names or patterns, optional
        By default, every other column that holds numbers.
    budget, cap : float
        The most that all rows get together, and that one row gets.
    floor, floor_column, floor_below
        Rows whose `floor_column` is below `floor_below` get at least this share of the budget.
    gain : str or function
        What one unit earns on a row, from its target `y`.
    rule : {"mean", "ramp", "hard"}
        The mean of the best allocations over plausible targets, a ramp over the predicted ranks,
        or the best allocation for the predictions as they stand.
    ramp_width : float, optional
        As a share of the rows that the budget fills. By default it fits the forecast's uncertainty.
    look_ahead : bool
        Use rows later than the one predicted. That is fair in a contest, and wrong in a forecast.
    learner : kind, dict, Learner or estimator
        The core learner beside the ridge regression and the peers.
    rounds, draws : int
        How many refill rounds, and how many sets of labels to hide for validation.
    masking : {"pattern", "random"}
        Hide them in the test rows' pattern, or at random.
    error_weight : float
        The score is 0.8 x the prediction's RMSE + 0.2 x this x the allocation's.
    """

    period: str = "galactic year"
    entity: str = "galaxy"
    target: str = "y"
    features: tuple[str, ...] | None = None
    decimal: Decimal | None = None
    date_order: DateOrder | None = None
    encoding: str | None = None

    budget: float = Field(default=50_000, gt=0)
    cap: float = Field(default=100, gt=0)
    floor: float = Field(default=0.1, ge=0, le=1)
    floor_column: str = "existence expectancy index"
    floor_below: float = 0.7
    gain: str | Callable[[Any], Any] = "(3 - log(y + 0.01))**2 / 1000"
    rule: Rule = "mean"
    ramp_width: float | None = Field(default=None, gt=0, le=2)

    look_ahead: bool = False
    learner: AnyLearner = Field(default="lightgbm", validate_default=True)
    rounds: int = Field(default=3, ge=1, le=20)
    draws: int = Field(default=10, ge=0, le=100)
    masking: Literal["pattern", "random"] = "pattern"
    error_weight: float = Field(default=0.01, ge=0)
    seed: int = Field(default=0, ge=0, lt=2**31)

    @field_validator("features", mode="before")
    @classmethod
    def _listed(cls, names: Any) -> Any:
        return (
            [n.strip() for n in names.split(",") if n.strip()] if isinstance(names, str) else names
        )

    @field_validator("learner", mode="before")
    @classmethod
    def _sized_for_a_panel(cls, learner: Any) -> Learner:
        return choose_learner(learner, usual={TreeLearner: _SMALL_TREES, NetLearner: _SMALL_NET})
