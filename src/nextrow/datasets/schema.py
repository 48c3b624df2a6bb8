"""What a table's columns mean, and what a user may say about them."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_serializer

from nextrow.engine.columns import lagged_labels
from nextrow.settings import Settings

EQUAL_WEIGHTS = "1"


def _split(names: Any) -> Any:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


Names = Annotated[tuple[str, ...], BeforeValidator(_split)]


class DataOptions(Settings):
    """How to read a table. The competition's layout and daily prices need none of these.

    Attributes
    ----------
    day, weight : str
        Column names. A weight of 1 gives all rows the same weight.
    returns : names
        The return that a trade earns, then any others to learn from.
    features : names
        Column names, or patterns such as ``f_*``.
    horizon : int
        How many days ahead the longest return looks. The gap is never shorter.
    symbol, price : str
        Columns of a long price file, if their names are unusual.
    time : str
        With `symbol`, the columns that make a table's rows into batches.
    protocol : {"rows", "batches"}
        By default, batches if the table has `date_id`, `time_id` and `symbol_id`.
    decimal, date_order
        Needed only where the file is ambiguous.
    """

    day: str | None = None
    weight: Annotated[str, BeforeValidator(str)] | None = None
    returns: Names | None = None
    features: Names | None = None
    horizon: int | None = Field(default=None, ge=0)
    symbol: str | None = None
    price: str | None = None
    time: str | None = None
    protocol: Literal["rows", "batches"] | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None


class Schema(Settings):
    """The columns of a day store. `returns[0]` is the one that a trade earns, or is predicted."""

    features: tuple[str, ...]
    kind: Literal["table", "prices"] = "table"
    day: str = "date"
    weight: str = "weight"
    returns: tuple[str, ...] = ("resp",)
    horizon: int = 0
    price_columns: dict[str, str] = Field(default_factory=dict)
    # A store's fingerprint holds the repr, and must stay the same for stores without these.
    time: str | None = Field(default=None, repr=False)
    symbol: str | None = Field(default=None, repr=False)

    @model_serializer(mode="wrap")
    def _without_unused(self, dump: Any) -> dict[str, Any]:
        """Format 1 has no time and no symbol, and its readers refuse a key that they don't know."""
        return {key: value for key, value in dump(self).items() if value is not None}

    @property
    def is_batched(self) -> bool:
        """Whether rows come a time step at a time, with their labels a day later."""
        return self.time is not None

    @property
    def labels(self) -> list[str]:
        """The returns that such a protocol shows a day later."""
        return lagged_labels(self.kind, self.returns)
