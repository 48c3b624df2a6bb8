"""Tell the stocks of a wide table from indicators, volumes and labels, by name and by behaviour."""

import re

import numpy as np

from nextrow.io.table import is_saved_index

# No stock is called any of these.
_WORDS = re.compile(
    r"label|returns?|pct|change|spread|macd|volatility|momentum|turnover|feature|indicator"
    r"|vwap|ratio|weekday|month|quarter|dividends?|splits|zscore|sentiment|prediction|fwd"
)
# These may be tickers, as ATR and ADX are. A period after one, or many of them, gives them away.
_SHORT_WORDS = re.compile(
    r"[sewh]?ma|rsi|atr|adx|cci|roc|obv|mfi|mom|ret|lag|std|stoch|bb|vol|beta|target|signal|year"
    r"|day|week|bid|ask|mid|open|high|low|[fxy]"
)
_RESET_INDEX = re.compile(r"index|level_\d+")
_FEW_ROWS, _ENOUGH_ROWS, _MONTH = 8, 100, 20


def is_index(column: str) -> bool:
    return is_saved_index(column) or bool(_RESET_INDEX.fullmatch(column))


def is_volume(column: str) -> bool:
    return "volume" in _words(column) or column.rstrip(".") in ("Vol", "vol")


def named_as_indicators(columns: list[str]) -> list[str]:
    """The columns whose names say that they are no stocks.

    >>> named_as_indicators(["AAPL", "ATR", "rsi", "SMA_20", "MACD"])
    ['rsi', 'SMA_20', 'MACD']
    """
    short = set(filter(_may_be_indicator, columns))
    are_many = len(short) > max(1, 0.7 * len(columns))
    in_capitals = sum(map(str.isupper, columns)) > len(columns) / 2
    return [
        column
        for column in columns
        if any(map(_WORDS.fullmatch, _words(column)))
        or (column in short and (are_many or re.match(r"[A-Za-z]{2,}[\W_]*\d", column)))
        or (column in short and in_capitals and not column.isupper())
    ]


def unlike_a_price(column: str, values: np.ndarray) -> str | None:
    """Why a column's values, in time order, are no price. None if they may be one."""
    values = values[np.isfinite(values)]
    if len(values) and np.mean(values < 0) > 0.2:
        return "it is often negative"
    if len(values) >= _FEW_ROWS and np.isin(values, (0, 1)).all() and 0 < values.mean() < 1:
        return "it holds only zeros and ones"
    if len(values) >= _FEW_ROWS and values[0] in (0, 1) and (np.diff(values) == 1).all():
        return "it counts the rows"
    level = np.log(values[values > 0])
    # Days on which a price stood still would hide how it moves.
    level = level[np.diff(level, prepend=np.nan) != 0]
    if len(level) < _FEW_ROWS:
        return None
    moves, is_suspect = np.diff(level), _may_be_indicator(column) and len(level) >= _ENOUGH_ROWS
    daily = np.median(np.abs(moves))
    # A price turns on about every other day. A money fund never does, but it hardly moves.
    turns = np.mean(moves[1:] * moves[:-1] < 0)
    if len(level) >= _ENOUGH_ROWS and daily > 0.0005 and 0 < turns < (0.3 if is_suspect else 0.2):
        return "it is as smooth as an average"
    if daily > (0.04 if is_suspect else 0.25):
        return f"it changes by {np.expm1(daily):.0%} on a usual day"
    # A price wanders, and goes about four times as far in a month as in a day. One that is pegged
    # does not, but then it hardly moves at all.
    if len(level) >= _ENOUGH_ROWS and daily > 0.02:
        monthly = np.abs(level[_MONTH:] - level[:-_MONTH]).mean()
        if monthly < 1.6 * np.abs(moves).mean():
            return "it keeps coming back to one level"
    return None


def _may_be_indicator(column: str) -> bool:
    return any(map(_SHORT_WORDS.fullmatch, _words(column)[:1]))


def _words(column: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower())
