"""What a table's columns mean, and what a user may say about them."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from nextrow.engine.reveal import Reveal
from nextrow.engine.stored_schema import completed, shown_labels
from nextrow.settings import Settings

EQUAL_WEIGHTS = "1"
NEVER: Literal["never"] = "never"


def _split(names: Any) -> Any:
    """At commas, but for those in brackets, as in forward_return(close, 5)."""
    if not isinstance(names, str):
        return names
    return [name.strip() for name in re.split(r",(?![^()]*\))", names)]


Names = Annotated[tuple[str, ...], BeforeValidator(_split)]


def _reveal(text: Any) -> Any:
    if isinstance(text, tuple | list) or text is None or text == NEVER:
        return text
    if not (match := re.fullmatch(r"\s*([1-9]\d{0,5})[ _-]*(day|step)s?\s*", str(text).lower())):
        raise ValueError(f"{text!r} must be a delay such as 2days or 12steps, or never")
    return Reveal(int(match[1]), f"{match[2]}s")


class DataOptions(Settings):
    """How to read a table. A competition's layout and daily prices need none of these.

    Attributes
    ----------
    target : names
        The label to predict, then any others that only help a model to learn. One that the
        table lacks can be made from a price, as in ``forward_return(close, 5)``.
    returns : names
        In place of `target`: the return that a trade earns, then any others.
    pooled : names
        The other labels that are the first one at other horizons, and so share in the answer.
    features : names
        Column names, patterns such as ``f_*``, or either after a ``!`` to leave it out. By default
        all other columns with `target`, and otherwise ``feature_*``.
    inputs : names
        Names or patterns of columns to store for formulas to read, where the table has them. A run
        finds these itself.
    day : str
        Day numbers, dates or timestamps. A timestamp gives the time step too.
    time, symbol, id : str
        The time step within the day, what the row is about, and a name for each row.
    weight : str
        By default a column called `weight`. With none, or with 1, all rows weigh the same.
    horizon : int
        How many days ahead the longest label looks. The gap is never shorter.
    reveal : str
        When a label becomes known, such as "2 days", "12 steps" or "never". By default, on the
        first morning that `horizon` allows.
    purpose : {"trade", "predict"}
        For a competition that wants the other one than its columns suggest.
    price : str
        The price column of a long price file, if its name is unusual.
    stocks : names
        The columns of a wide price file that are stocks, if some do not look it.
    splits : {"repair", "keep"}
        Whether jumps in a price that look like splits or misprints are taken out.
    protocol : {"rows", "batches"}
        Whether rows arrive one at a time, or a time step at a time.
    decimal, date_order
        Needed only where the file is ambiguous.
    encoding : str
        Of a text file that is not UTF-8, such as "cp1252".
    """

    day: str | None = None
    weight: Annotated[str, BeforeValidator(str)] | None = None
    target: Names | None = None
    returns: Names | None = None
    pooled: Names | None = None
    features: Names | None = None
    inputs: Names | None = None
    horizon: int | None = Field(default=None, ge=0)
    reveal: Annotated[Reveal | Literal["never"] | None, BeforeValidator(_reveal)] = None
    purpose: Literal["trade", "predict"] | None = None
    id: str | None = None
    symbol: str | None = None
    price: str | None = None
    stocks: Names | None = None
    splits: Literal["repair", "keep"] | None = None
    time: str | None = None
    protocol: Literal["rows", "batches"] | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    encoding: str | None = None

    @model_validator(mode="after")
    def _has_one_aim(self) -> Self:
        if self.target and self.returns:
            raise ValueError("give target to predict a number, or returns to trade, and not both")
        return self

    @property
    def labels(self) -> tuple[str, ...]:
        return self.target or self.returns or ()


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
    inputs_only : names
        Those of the features that only formulas read. No model sees them.
    categories : dict
        The texts of each text feature. A row holds a place in these.
    price_days : (int, int) or None
        The first day of a price file, and how many days it has.
    wide : names
        The features that float32 would blur. If there are any, the store holds float64.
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
    inputs_only: tuple[str, ...] = ()
    categories: dict[str, tuple[str, ...]] = Field(default_factory=dict, repr=False)
    wide: tuple[str, ...] = ()
    offsets: dict[str, float] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _completed(cls, values: Any) -> Any:
        return completed(values) if isinstance(values, dict) else values

    @property
    def labels(self) -> list[str]:
        """The labels that a reveal shows."""
        return shown_labels(self.kind, self.returns)
