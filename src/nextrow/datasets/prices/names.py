"""What vendors call the columns of a price file."""

import re
from collections.abc import Iterable

DATES: tuple[str, ...] = ("date", "day", "datetime", "timestamp", "time", "trade date", "open time")
DATES += ("datadate", "dtyyyymmdd", "dlycaldt", "index level 0")
SYMBOLS = ("ticker", "symbol", "name", "stock", "asset", "code", "tic", "permno", "ts code")
FIELDS = {
    "adjusted": ("adj close", "adjusted close", "adjusted", "close adj", "adj price"),
    "close": ("close", "close last", "price", "last", "close price", "closing price", "px last"),
    "open": ("open", "open price"),
    "high": ("high", "high price"),
    "low": ("low", "low price"),
    "volume": ("volume", "vol"),
    "adjusted_volume": ("adj volume", "adjusted volume", "volume adj"),
}
# CRSP's names. It marks the middle of the quotes, on a day with no trade, with a minus sign.
SIGNED_CLOSES = ("prc", "dlyprc")
FIELDS["close"] += SIGNED_CLOSES
CLOSES = {"adjusted", "close"}

NOT_PRICES = (
    "; if this is not a table of prices, name its columns with --day, --target (or --returns) "
    "and --features"
)

_PAIR = re.compile(r"""\(['"](.*)['"], ['"](.*)['"]\)$""")


def bare(name: str) -> str:
    """A name's letters and digits.

    >>> bare("<VOL>"), bare("Adj. Close**")
    ('vol', 'adjclose')
    """
    return re.sub(r"[\W_]", "", name.lower())


_FIELD_OF = {bare(name): field for field, names in FIELDS.items() for name in names}
_FIELD = "|".join(
    sorted(
        (name.replace(" ", r"[\W_]*") for names in FIELDS.values() for name in names),
        key=len,
        reverse=True,
    )
)


def called(names: Iterable[str], columns: Iterable[str]) -> list[str]:
    """The columns that have one of these names, in the order of the names."""
    spellings = {bare(column): column for column in reversed(list(columns))}
    return [spellings[key] for key in map(bare, names) if key in spellings]


def field_of(column: str) -> str | None:
    return _FIELD_OF.get(bare(column))


def paired_roles(columns: list[str]) -> dict[str, tuple[str, str]]:
    """The field and the stock in names such as "('Close', 'AAPL')", "Close_AAPL" or "A Close".

    Empty unless some of them are closes, since LOW.US is a stock and not the low of one.
    """
    texts = {column: _PAIR.sub(r"\1_\2", column) for column in columns}
    readings = [
        {
            column: (_FIELD_OF[bare(match["field"])], match["stock"])
            for column, text in texts.items()
            if (match := re.fullmatch(form, text, re.IGNORECASE))
        }
        for form in (
            rf"(?P<field>{_FIELD})[\s_.]+(?P<stock>.+)",
            rf"(?P<stock>.+?)[\s_.]+(?P<field>{_FIELD})",
        )
    ]
    roles = max(readings, key=len)
    return roles if sum(field in CLOSES for field, _ in roles.values()) > 1 else {}
