"""What a competition is made of."""

import copy
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import translate
from functools import cached_property
from typing import Any

import polars as pl

from nextrow.competitions.api import Api, Submission
from nextrow.competitions.files import Files
from nextrow.datasets.schema import NEVER, DataOptions
from nextrow.engine.bundle import Bundle
from nextrow.engine.columns import column_key, some_of
from nextrow.engine.decision import Decision
from nextrow.engine.errors import SettingsError
from nextrow.engine.reveal import Reveal
from nextrow.metrics.metric import Metric
from nextrow.metrics.registry import find_metric
from nextrow.report.latency import TimeLimit


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Competition:
    """A table's layout, a metric, a decision, an API and its limits.

    Parameters
    ----------
    slug, title : str
        The last part of its address on Kaggle, and a short name.
    data : dict
        How to read its table: the keys of `DataOptions`.
    metric : Metric or str
    submission : Submission
    decision : Decision, optional
        By default, the metric's own.
    api : IteratorApi or GatewayApi, optional
        Without one, it is entered with a file.
    limit : TimeLimit, optional
        The hidden test's rows and hours. An API needs one.
    config : dict, optional
        What a run starts from, in the form of a config file.
    columns : tuple of str
        A table that has all of these is recognised as this competition's.
    train_file : str
        The table within the competition's folder.
    read : function, optional
        From its `Files` to a Polars frame, if the table must be rearranged or joined with others.
    side_files : tuple of str
        The other files that `read` may read.
    sends : tuple of str
        The names or patterns of the features and labels that its API shows, if `data` lacks them.
    is_shuffled : bool
        Whether the test's rows have no time, so that nothing can be remembered between them.
    stand_in : function, optional
        From a seed, a signal strength and a number of days to made-up tables, by file name.

    Examples
    --------
    >>> Competition(
    ...     slug="next-days-move",
    ...     data={"day": "date", "symbol": "ticker", "target": "move", "features": "x_*"},
    ...     metric="rank_ic",
    ...     submission=Submission("submission.csv", keys=("date", "ticker")),
    ... )
    <the competition next-days-move>
    """

    slug: str
    data: Mapping[str, Any]
    metric: Metric | str
    submission: Submission
    title: str = ""
    decision: Decision | None = None
    api: Api | None = None
    limit: TimeLimit | None = None
    config: Mapping[str, Any] | None = None
    columns: tuple[str, ...] = ()
    train_file: str = "train.csv"
    read: Callable[[Files], pl.DataFrame] | None = None
    side_files: tuple[str, ...] = ()
    sends: tuple[str, ...] = ()
    is_shuffled: bool = False
    stand_in: Callable[..., Mapping[str, pl.DataFrame]] | None = None

    def __post_init__(self) -> None:
        if self.api and not self.limit:
            raise SettingsError(f"{self.slug}: a competition with an API needs a limit")
        if not self.options.day:
            raise SettingsError(f"{self.slug}: its data must name the day column")

    def __repr__(self) -> str:
        return f"<the competition {self.slug}>"

    @cached_property
    def options(self) -> DataOptions:
        return DataOptions.parse(self.data, f"the data of {self.slug}")

    @cached_property
    def scoring(self) -> Metric:
        """`metric` as an object, with the competition's decision."""
        metric = copy.copy(find_metric(self.metric))
        metric.decision = self.decision or metric.decision
        return metric

    @property
    def reveal(self) -> Reveal | None:
        """When its API shows labels: as `data` says, or else the next day. None is never."""
        options = self.options
        if options.reveal == NEVER or options.protocol == "rows":
            return None
        return options.reveal or Reveal(1)

    @property
    def key_names(self) -> dict[str, str]:
        """What its API calls the day, time, symbol and weight, where the data has them."""
        names = {role: getattr(self.options, role) for role in ("day", "time", "symbol", "weight")}
        return {role: name for role, name in names.items() if name}

    def recognises(self, columns: Iterable[str]) -> bool:
        return bool(self.columns) and {*map(column_key, self.columns)} <= {
            *map(column_key, columns)
        }

    def misfit(self, bundle: Bundle) -> str | None:
        """Why this bundle could not be entered, if so."""
        options, kinds = self.options, (bundle.decision.kind, self.scoring.decision.kind)
        named = (*(options.features or ["*"]), *(options.inputs or ()), *options.labels)
        sent = re.compile("|".join(translate(column_key(name)) for name in self.sends or named))
        read = [*bundle.features, *(bundle.labels if bundle.reveal else ())]
        if unsent := [n for n in read if not sent.match(column_key(n))]:
            return f"the bundle reads {some_of(unsent)}, which {self.slug} will not send"
        if options.protocol and bundle.in_steps != (options.protocol == "batches"):
            return f"the bundle was not trained on {options.protocol}, which {self.slug} sends"
        if kinds[0] != kinds[1] and set(kinds) != {"value", "centred"}:
            return f"the bundle's decision is {kinds[0]!r}, and that of {self.slug} is {kinds[1]!r}"
        if bundle.reveal and bundle.reveal != self.reveal:
            return f"the bundle sees labels after {bundle.reveal}, which {self.slug} does not show"
        if self.is_shuffled and bundle.remembers:
            return f"the bundle remembers earlier rows, and {self.slug} shuffles its test's rows"
        return None
