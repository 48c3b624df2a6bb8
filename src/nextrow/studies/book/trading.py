"""From chances to a signal, to orders, and to what they earn."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from nextrow.studies.book.settings import StudySettings

# Thresholds start once this share of their window has been seen.
_WARM_UP = 0.1


class TradedPath(NamedTuple):
    """A strategy's bars, with their positions and log returns, and its round trips."""

    path: pd.DataFrame
    trades: pd.DataFrame


def with_signal(path: pd.DataFrame, settings: StudySettings) -> pd.DataFrame:
    """Add the smoothed signal, and thresholds that come from earlier bars alone."""
    edge = (path["prob_positive"] - path["prob_negative"]) * (1 - path["prob_mild"])
    signal, expected = (
        values.ewm(span=settings.smoothing, adjust=False).mean()
        for values in (edge, path["expected_return"])
    )
    window = max(2, settings.n_bars(60 * settings.window_minutes))
    earlier = signal.shift().rolling(window, min_periods=math.ceil(_WARM_UP * window))
    return path.assign(
        signal_score=signal,
        smoothed_return=expected,
        buy_threshold=earlier.quantile(settings.buy_quantile),
        close_threshold=earlier.quantile(settings.close_quantile),
    )


def trade(path: pd.DataFrame, settings: StudySettings, hurdle: float) -> TradedPath:
    """Trade on a path with a signal. A wish is met at the next bar's quote, if that is live."""
    buys = path["signal_score"] > path["buy_threshold"]
    if hurdle:
        buys &= path["smoothed_return"] > hurdle * path["round_trip_cost"]
    closes, is_live = path["signal_score"] < path["close_threshold"], path["is_live"].to_numpy()
    may_enter, may_exit = (
        1 + np.flatnonzero(wish.to_numpy()[:-1] & is_live[1:]) for wish in (buys, closes)
    )
    end = _last_exit(path, settings)
    may_enter, may_exit = may_enter[may_enter < min(end, len(path))], np.append(may_exit, end)
    spans, free_from = [], 0
    while (i := may_enter.searchsorted(free_from)) < len(may_enter):
        earliest = min(may_enter[i] + settings.min_hold, end)
        spans.append((may_enter[i], may_exit[may_exit.searchsorted(earliest)]))
        free_from = spans[-1][1] + 1
    return _settle(path, spans, settings.fee)


def buy_and_hold(path: pd.DataFrame, settings: StudySettings) -> TradedPath:
    first, end = int(path["is_live"].argmax()), _last_exit(path, settings)
    may_trade = first < end and path["is_live"].any()
    return _settle(path, [(first, end)] if may_trade else [], settings.fee)


def _last_exit(path: pd.DataFrame, settings: StudySettings) -> int:
    """The last live bar, or a place past the end if positions stay open."""
    if not settings.close_position:
        return len(path)
    return len(path) - 1 - int(path["is_live"].to_numpy()[::-1].argmax())


def _settle(path: pd.DataFrame, spans: list[tuple[int, int]], fee: float) -> TradedPath:
    """All capital is in each trade, which buys at the ask, sells at the bid, and pays two fees."""
    bid, ask, mid = (path[name].to_numpy() for name in ("best_bid", "best_ask", "mid"))
    entries, exits = np.array(spans, int).reshape(-1, 2).T
    change = np.zeros(len(path) + 1, np.int8)
    change[entries], change[exits] = 1, -1
    change = change[:-1]
    position = change.cumsum()
    gross = np.append(0.0, position[:-1] * np.diff(np.log(mid)))
    paid = np.select(
        [change > 0, change < 0], [mid / (ask * (1 + fee)), bid * (1 - fee) / mid], 1.0
    )
    net = gross + np.log(paid)
    path = path.assign(
        position=position,
        turnover=np.abs(change),
        gross_log_return=gross,
        net_log_return=net,
        gross_equity=np.exp(gross.cumsum()),
        net_equity=np.exp(net.cumsum()),
    )
    is_open, exits, time = exits == len(path), exits.clip(max=len(path) - 1), path["time"].array
    exit_price = np.where(is_open, mid[exits], bid[exits])
    trades = {
        "entry_time": time[entries],
        "exit_time": time[exits],
        "entry_price": ask[entries],
        "exit_price": exit_price,
        "hold_seconds": (time[exits] - time[entries]).total_seconds(),
        "gross_return": mid[exits] / mid[entries] - 1,
        "net_return": exit_price * (1 - fee * ~is_open) / (ask[entries] * (1 + fee)) - 1,
        "is_open": is_open,
    }
    return TradedPath(path, pd.DataFrame(trades))


def trade_events(path: pd.DataFrame) -> pd.DataFrame:
    """Each entry and exit, with the signal of the bar before, which asked for it."""
    asked = path[["signal_score", "buy_threshold", "close_threshold"]].shift()
    is_entry = path["position"] > 0
    events = path[["time"]].assign(
        event=np.where(is_entry, "entry", "exit"),
        price=path["best_ask"].where(is_entry, path["best_bid"]),
    )
    return events.join(asked)[path["turnover"] > 0]
