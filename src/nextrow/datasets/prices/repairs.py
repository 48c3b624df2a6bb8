"""Find stale closes, splits and misprints as each day comes, from that day and earlier ones."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

Fields = Mapping[str, np.ndarray]

# What a split multiplies a price by, in logs. Three for two has no common reverse.
_WHOLE = np.log([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100, 1000])
_SPLITS = np.concatenate([[-np.log(1.5)], -_WHOLE, _WHOLE])
_LEAST_JUMP, _LEAST_SPIN_OFF, _PLAIN_SPLIT, _LEAST_MISPRINT, _OTHER_UNIT = np.log(
    [1.3, 1.75, 3.7, 18, 90]
)
# A jump is measured in the stock's usual daily moves, against the market's.
_ODD, _RARE, _UNHEARD_OF = 8, 12, 20
_FIRST_MOVE, _LEAST_MOVE, _DECAY = 0.018, 0.005, 0.06
_NEWS_VOLUME, _LEAST_VOLUMES, _LEAST_MARKET = np.log(4), 5, 5


class RepairedDay(NamedTuple):
    """Arrays with a value for each stock."""

    price: np.ndarray  # comparable from day to day; NaN if there is none
    is_fresh: np.ndarray  # whether it is a price to trade at
    is_jump: np.ndarray  # whether it moved far more than it usually does, even after repair
    removed: np.ndarray  # the log of the false move that was taken out on this day
    volume: np.ndarray  # in shares that are comparable from day to day


class Repairer:
    """Remembers what it needs of each stock's past. `keeps_jumps` takes every move as real."""

    _FIRST = {  # noqa: RUF012
        "quote": np.nan,
        "close": np.nan,
        "has_moved": 0.0,
        "n_days_waited": 1.0,
        "variance": _FIRST_MOVE**2,
        "log_volume": 0.0,
        "n_volumes": 0.0,
        "last_removed": 0.0,
        "price_scale": 1.0,
        "volume_scale": 1.0,
        "is_adjusted": 0.0,
    }

    def __init__(self, *, keeps_jumps: bool = False) -> None:
        self._keeps_jumps = keeps_jumps
        self._past = {name: np.zeros(0) for name in self._FIRST}

    def step(self, fields: Fields) -> RepairedDay:
        """Take one day's fields, each with a value for every stock. New stocks come last."""
        past, missing = self._past, np.full(len(next(iter(fields.values()))), np.nan)
        if n_new := len(missing) - len(past["quote"]):
            for name, first in self._FIRST.items():
                past[name] = np.append(past[name], np.full(n_new, first))
        close, adjusted = fields.get("close", missing), fields.get("adjusted", missing)
        quote = self._quote(close, adjusted, fields.get("named"))
        # Shares that are priced as the quote is, so that a split changes neither.
        volume = fields.get("volume", missing) * np.where(np.isnan(close), 1, close / quote)
        volume = fields.get("adjusted_volume", volume)

        # What has never moved, as cash has not, is not stale for standing still.
        stands_still = (quote == past["quote"]) | (close == past["close"])
        is_fresh = ~np.isnan(quote) & ~(stands_still & (past["has_moved"] > 0))
        move = np.where(is_fresh, np.log(quote / past["quote"]), np.nan)
        has_move = ~np.isnan(move)
        own_move = move - (np.median(move[has_move]) if has_move.sum() >= _LEAST_MARKET else 0)
        usual = np.sqrt(past["variance"] * past["n_days_waited"]).clip(_LEAST_MOVE)
        removed = np.zeros(len(quote))
        if not self._keeps_jumps:
            for stock in np.flatnonzero(np.abs(own_move) > _LEAST_JUMP).tolist():
                removed[stock] = self._false_move(stock, own_move[stock], usual[stock], volume)
        own_move -= removed
        past["price_scale"] /= np.exp(removed)
        past["volume_scale"] *= np.exp(np.where(np.abs(removed) < _OTHER_UNIT, removed, 0))
        volume = volume * past["volume_scale"]

        self._remember(is_fresh, np.minimum(np.abs(own_move), 4 * usual), volume)
        past["has_moved"][has_move & (move != 0)] = 1
        for name, values in (("quote", quote), ("close", close), ("last_removed", removed)):
            np.copyto(past[name], values, where=is_fresh)
        is_jump = np.abs(own_move) > np.maximum(_LEAST_JUMP, _ODD * usual)
        is_jump &= not self._keeps_jumps
        return RepairedDay(quote * past["price_scale"], is_fresh, is_jump, removed, volume)

    def _quote(
        self, close: np.ndarray, adjusted: np.ndarray, named: np.ndarray | None
    ) -> np.ndarray:
        """The price that the user named, or else a stock's adjusted close once it has had one."""
        past = self._past
        best = adjusted if named is None else named
        # The close before a stock's first adjusted one is in other units, and starts no move.
        is_first = ~np.isnan(best) & (past["is_adjusted"] == 0)
        if is_first.any():
            had_closes = is_first & ~np.isnan(past["quote"] * close)
            past["price_scale"][had_closes] *= (close / best)[had_closes]
            past["volume_scale"][had_closes] *= (best / close)[had_closes]
            past["quote"][had_closes] *= (best / close)[had_closes]
            past["is_adjusted"][is_first] = np.where(best == adjusted, 2, 1)[is_first]
        return np.where(past["is_adjusted"] > 0, best, close)

    def _false_move(self, stock: int, move: float, usual: float, volume: np.ndarray) -> float:
        """The part of a stock's large move, in logs, that no holder gained or lost."""
        past, size = {name: values[stock] for name, values in self._past.items()}, abs(move)
        slack = np.clip(4 * usual, 0.03, 0.08)
        if past["last_removed"] and abs(move + past["last_removed"]) < slack:
            return -past["last_removed"]
        if size < (_RARE if size > _PLAIN_SPLIT else _UNHEARD_OF) * usual:
            return 0.0
        split = _SPLITS[np.abs(_SPLITS - move).argmin()]
        is_round = abs(move - split) < (slack if size > _LEAST_SPIN_OFF else slack / 2)
        if is_round and size > _OTHER_UNIT:
            return split
        # News brings many more shares and much more money to the market. A split brings neither.
        surge = np.log(volume[stock] * past["volume_scale"]) - past["log_volume"] + min(move, 0)
        knows_volume = past["n_volumes"] >= _LEAST_VOLUMES and not np.isnan(surge)
        if knows_volume and surge > _NEWS_VOLUME:
            return 0.0
        if past["is_adjusted"] == 2 and size < _LEAST_MISPRINT:
            return 0.0
        if is_round:
            return split
        return move if size > (_LEAST_SPIN_OFF if knows_volume else _LEAST_MISPRINT) else 0.0

    def _remember(self, is_fresh: np.ndarray, size: np.ndarray, volume: np.ndarray) -> None:
        past = self._past
        change = size**2 / past["n_days_waited"] - past["variance"]
        past["variance"] += np.where(np.isnan(change), 0, _DECAY * change)
        past["n_days_waited"] = np.where(is_fresh, 1, past["n_days_waited"] + 1)
        has_volume = is_fresh & ~np.isnan(volume)
        past["n_volumes"] += has_volume
        share = np.maximum(_DECAY, 1 / past["n_volumes"].clip(1))
        reach = np.where(past["n_volumes"] > 1, _NEWS_VOLUME, np.inf)
        change = (np.log(volume) - past["log_volume"]).clip(-reach, reach)
        past["log_volume"] += np.where(has_volume, share * change, 0)
