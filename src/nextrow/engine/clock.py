"""The clock that keeps a kernel inside its time limit, by choosing which members to serve."""

from __future__ import annotations

import math
import time
from collections import Counter, deque
from typing import Callable, NamedTuple, Sequence

from .ensemble import Member

# Shares of the time limit. Members go if the run would end after the first, and come back if it
# would then end before the second. The gap keeps them from going to and fro.
_SHED_AT, _RETURN_AT, _LAST_RESORT = 0.9, 0.85, 0.97
_READING, _WORTH_SAVING = 0.002, 0.01
# The share of a call's limit that its updates may take, before the rest of them are dropped.
UPDATES_SHARE_OF_CALL = 0.6
# The pace is that of the latest readings without the slowest, which may hold a single wait.
_N_READINGS, _N_IGNORED = 6, 2


class _Reading(NamedTuple):
    n_rows: int
    own: float
    outside: float


class Clock:
    """Times each answer, and plans for the rows that are left.

    Parameters
    ----------
    n_rows, limit_seconds
        The size of the hidden test, which need only be roughly right, and its time limit.
    began : float
        What `now` gave when the kernel started.
    call_seconds : float, optional
        The limit for one call.

    Attributes
    ----------
    active : list of int
        The members to serve.
    is_passing : bool
        Whether there is no time for any member.
    most_update_seconds : float
        What one call may spend on updating whole models. It is 0 once they must stop.
    """

    def __init__(
        self,
        members: Sequence[Member],
        n_rows: int,
        limit_seconds: float,
        began: float,
        now: Callable[[], float] = time.monotonic,
        call_seconds: float | None = None,
    ) -> None:
        self._members, self._n_rows, self._limit = members, n_rows, limit_seconds
        self._began, self._now = began, now
        self._readings: deque[_Reading] = deque(maxlen=_N_READINGS)
        self._started = self._reading_began = now()
        self._n_read, self._own, self._not_read = 0, 0.0, 0.0
        self._choices = shedding_order(members)
        self.active = self._choices[0]
        self.is_passing, self.n_done, self.n_fewest = False, 0, len(members)
        self.most_update_seconds = UPDATES_SHARE_OF_CALL * (call_seconds or math.inf)
        # Updates are rare and slow, so no reading shows them. Their seconds, for a unit of cost.
        self._updating = 0.0

    def start(self) -> None:
        """Our own work on a step begins."""
        self._started = self._now()

    def stop(self, n_rows: int, update_seconds: float = 0.0) -> bool:
        """It has ended, with so long spent on updates. Returns whether `active` has changed."""
        now = self._now()
        if update_seconds:
            self._updating += update_seconds / _cost(self._members, self.active)
            self._started += update_seconds
            self._not_read += update_seconds
        self.n_done += n_rows
        self._n_read += n_rows
        self._own += now - self._started
        seconds = now - self._reading_began
        if seconds < _READING * self._limit or self.is_passing or not self._n_read:
            return False
        self._readings.append(
            _Reading(self._n_read, self._own, seconds - self._own - self._not_read)
        )
        self._reading_began, self._n_read, self._own, self._not_read = now, 0, 0.0, 0.0
        return len(self._readings) == _N_READINGS and self._plan(now - self._began)

    def _plan(self, elapsed: float) -> bool:
        by_pace = sorted(self._readings, key=lambda r: (r.own + r.outside) / r.n_rows)
        n_read, own, outside = map(sum, zip(*by_pace[:-_N_IGNORED]))
        # The number of rows is only roughly known, so some are always expected to be left.
        scale = max(self._n_rows - self.n_done, 0.02 * self._n_rows) / n_read
        cost = _cost(self._members, self.active)
        updating = self._updating * cost * n_read / self.n_done
        own_left, unavoidable = scale * (own + updating), elapsed + scale * outside
        projected = unavoidable + own_left

        choices = self._choices

        def affordable(end: float) -> list[int]:
            budget = cost * (end * self._limit - unavoidable) / (own_left + 1e-9)
            return next((c for c in choices if _cost(self._members, c) <= budget), choices[-1])

        if projected <= _SHED_AT * self._limit:
            # Costs are rough guesses, so with time for twice the work one more is always tried.
            has_slack = projected + own_left <= _RETURN_AT * self._limit
            trial = choices[max(choices.index(self.active) - has_slack, 0)]
            return self._serve(max(trial, affordable(_RETURN_AT), key=len), projected)
        # If the API alone is slow, fewer members would cost accuracy and save nothing.
        if own_left < _WORTH_SAVING * self._limit:
            return False
        kept = affordable(_SHED_AT)
        if len(kept) < len(self.active):
            return self._serve(kept, projected)
        # Updates gain more than further members do, so they are the last to go.
        if updating:
            self.most_update_seconds = self._updating = 0.0
            self._log(projected, "making no further updates")
        elif elapsed > self._limit / 2 and unavoidable > _LAST_RESORT * self._limit:
            self.is_passing = True
            self._log(projected, "passing on all further rows")
        return False

    def _serve(self, chosen: list[int], projected: float) -> bool:
        changed = sorted(set(chosen) ^ set(self.active))
        if changed:
            verb = "shed" if len(chosen) < len(self.active) else "brought back"
            names = "; ".join(self._members[i].name for i in changed)
            self._log(projected, f"{verb} {names}. Members left: {len(chosen)}")
            self.active, self.n_fewest = chosen, min(self.n_fewest, len(chosen))
            self._readings.clear()
        return bool(changed)

    def _log(self, projected: float, response: str) -> None:
        print(
            f"nextrow: after {self.n_done} rows the run is heading for {projected:.0f} s, with a "
            f"limit of {self._limit:.0f} s; {response}",
            flush=True,
        )


def shedding_order(members: Sequence[Member]) -> list[list[int]]:
    """All the members, then one fewer at a time, until one is left for each regime.

    The largest families lose members first, which keeps the blend's variety for longest.
    """
    choices = [list(range(len(members)))]
    regimes = {"regular", *(member.regime for member in members)} - {"all"}
    while True:
        kept = choices[-1]
        sizes = Counter(members[i].family for i in kept)
        n_serving = {r: sum(members[i].regime in ("all", r) for i in kept) for r in regimes}
        needed = {r for r in regimes if n_serving[r] == 1}
        needless = [i for i in kept if not any(members[i].regime in ("all", r) for r in needed)]
        if not needless:
            return choices
        last = max(needless, key=lambda i: (sizes[members[i].family], members[i].cost, i))
        choices.append([i for i in kept if i != last])


def _cost(members: Sequence[Member], chosen: Sequence[int]) -> float:
    return sum(max(members[i].cost, 1) for i in chosen)
