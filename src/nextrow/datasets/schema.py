"""What a table's columns mean, and what a user may say about them."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from nextrow.engine.reveal import Reveal
from nextrow.engine.stored_schema import completed, shown_labels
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
    stocks : names
        The columns of a wide price file that are stocks, if some do not look it.
    splits : {"repair", "keep"}
        Whether jumps in a price that look like splits or misprints are taken out.
    time : str
        With `symbol`, the columns that make a table's rows into batches.
    protocol : {"rows", "batches"}
        By default, batches if the table has `date_id`, `time_id` and `symbol_id`.
    decimal, date_order
        Needed only where the file is ambiguous.
    encoding : str
        Of a text file that is not UTF-8, such as "cp1252".
    """

    day: str | None = None
    weight: Annotated[str, BeforeValidator(str)] | None = None
    returns: Names | None = None
    features: Names | None = None
    horizon: int | None = Field(default=None, ge=0)
    symbol: str | None = None
    price: str | None = None
    stocks: Names | None = None
    splits: Literal["repair", "keep"] | None = None
    time: str | None = None
    protocol: Literal["rows", "batches"] | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    encoding: str | None = None


class Schema(Settings):
    """Which columns are keys, features, weight and labels, and when a label becomes known.

    Attributes
    ----------
    returns : names
        All labels. The first is predicted, or is what a trade earns.
    pooled : names
        The first label, and those that are the same return at other horizons.
    purpose : {"trade", "predict"}
        Whether the user asked for a decision to trade, or for the label's value.
    horizon : int
        How many days ahead the longest label looks. The gap is never shorter.
    label_days : int
        Over how many days the first label overlaps its successors; 1 if it does not.
    day, time, symbol, id, weight : str
        The user's names for these columns. None, or a weight of "1", where there is none.
    in_steps : bool
        Whether the rows that share a day and a time arrive together, or else one at a time.
    reveal : Reveal or None
        When the labels are shown to a model that serves. None is never.
    symbols : names
        A row's symbol is a place in these. Empty if the symbols are whole numbers.
    categories : dict
        The texts of each text feature. A row holds a place in these.
    price_days : (int, int) or None
        The first day of a price file, and how many days it has.
    wide : bool
        Whether the features are stored in float64, since float32 would lose one's changes.
    offsets : dict
        What is taken off each feature that is too far from zero for float32.
    """

    features: tuple[str, ...]
    kind: Literal["table", "prices"] = "table"
    day: str = "date"
    weight: str = "weight"
    returns: tuple[str, ...] = ("resp",)
    horizon: int = 0
    label_days: int = 1
    price_columns: dict[str, str] = Field(default_factory=dict)
    price_days: tuple[int, int] | None = None
    time: str | None = None
    symbol: str | None = None
    id: str | None = None
    in_steps: bool = False
    reveal: Reveal | None = None
    purpose: Literal["trade", "predict"] = "trade"
    pooled: tuple[str, ...] = ()
    symbols: tuple[str, ...] = Field(default=(), repr=False)
    categories: dict[str, tuple[str, ...]] = Field(default_factory=dict, repr=False)
    wide: bool = False
    offsets: dict[str, float] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _completed(cls, values: Any) -> Any:
        return completed(values) if isinstance(values, dict) else values

    @property
    def is_batched(self) -> bool:
        return self.in_steps

    @property
    def labels(self) -> list[str]:
        """The labels that a reveal shows."""
        return shown_labels(self.kind, self.returns)
