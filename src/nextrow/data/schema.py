"""What a table's columns mean, and what a user may say about them."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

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
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None


class Schema(Settings):
    """The columns of a day store. `returns[0]` is the one that a trade earns."""

    features: tuple[str, ...]
    kind: Literal["table", "prices"] = "table"
    day: str = "date"
    weight: str = "weight"
    returns: tuple[str, ...] = ("resp",)
    horizon: int = 0
    price_columns: dict[str, str] = Field(default_factory=dict)
