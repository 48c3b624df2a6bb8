"""The features and the weight of each stock at each close, as formulas over its repaired bars."""

from collections.abc import Collection

# How many earlier days the features need, without and with the year's return.
QUARTER, YEAR = 63, 252
# `price` and `volume` are repaired. The others are the day's own, and are compared only with each
# other: an adjusted price over a raw one would show later splits.
COLUMNS = ("price", "open", "high", "low", "close", "volume")


def _relative(formula: str) -> str:
    return f"({formula}) - cs_mean({formula})"


def _window(statistic: str, formula: str, n_days: int) -> str:
    return f"ts_{statistic}({formula}, {n_days}, min_count=5)"


# A stock has a row on each day of the market. Where it has no price, so has `_today`.
_HELPERS = {
    "_today": "log(price)",
    "_latest": "ffill(_today)",
    "_daily": "_today - lag(_latest, 1)",
    "_market": "cs_mean(_daily) + 0 * _daily",
    "_volatility": _window("std", "_daily", 21),
    "_calm": "1 / _volatility + 0 * _today",
    "_intraday": "log(close / open)",
    "_log_volume": "log(volume)",
}
_WEIGHT = "fill(clip(_calm / cs_median(_calm), 0.2, 5), 0)"
_OF_CLOSES = {
    **{
        f"return_{n}d": _relative(f"_today - lag(_latest, {n})")
        for n in (1, 2, 3, 5, 10, 21, QUARTER, YEAR)
    },
    **{f"z_return_{n}d": f"return_{n}d / (_unit * sqrt({n}))" for n in (1, 5, 21)},
    "rank_return_1d": "cs_rank(_daily)",
    "volatility_21d": _relative("-log(_calm)"),
    "volatility_trend": f"{_window('std', '_daily', 5)} / {_window('std', '_daily', QUARTER)}",
    "below_high_63d": _relative(f"_today - {_window('max', '_latest', QUARTER)}"),
    "above_low_63d": _relative(f"_today - {_window('min', '_latest', QUARTER)}"),
    "largest_gain_21d": _relative(f"{_window('max', '_daily', 21)} + 0 * _today"),
    "beta_63d": (
        f"{_window('mean', '_daily * _market', QUARTER)} / {_window('mean', '_market**2', QUARTER)}"
    ),
    "market_return_1d": "_market",
}
# Each group is there if the file has its fields.
_OF_FIELDS = {
    ("open", "close"): {
        "intraday_return": _relative("_intraday"),
        "overnight_return": _relative("_daily - _intraday"),
    },
    ("high", "low"): {"day_range": "log(high / low) / _unit"},
    ("high", "low", "close"): {"close_in_range": "clip((close - low) / (high - low), 0, 1)"},
    ("volume",): {
        "volume_surprise": _relative(f"_log_volume - {_window('mean', '_log_volume', 21)}"),
        "volume_trend": _relative(
            f"{_window('mean', '_log_volume', 5)} - {_window('mean', '_log_volume', QUARTER)}"
        ),
    },
}


def price_formulas(fields: Collection[str], least_volatility: float = 0.002) -> dict[str, str]:
    """The features that these fields give, and last of all the weight.

    Moves are measured in a stock's volatility, but no less than `least_volatility`: a run of days
    at a price limit has almost none.

    >>> price_formulas(["close"])["return_5d"]
    '(_today - lag(_latest, 5)) - cs_mean(_today - lag(_latest, 5))'
    """
    formulas = _HELPERS | {"_unit": f"max(_volatility, {least_volatility})"} | _OF_CLOSES
    for needed, group in _OF_FIELDS.items():
        formulas |= group if set(needed) <= set(fields) else {}
    return formulas | {"weight": _WEIGHT}
