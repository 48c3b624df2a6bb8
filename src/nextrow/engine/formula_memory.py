"""What formulas remember, in plain arrays that grow as symbols and times of day appear."""

from __future__ import annotations

import numpy as np

from .errors import NextrowError
from .formula_graph import FormulaPlan
from .formula_order import LANES

_MOST_BYTES = 16 << 30


class FormulaMemory:
    """`arrays` is all of the state.

    Attributes
    ----------
    arrays : dict
        "symbols" holds each operation's states, one symbol after another, so that a time step
        reads them in order. "at_times" is (times of day, symbols, values), for the "times" so far.
    """

    def __init__(self, plan: FormulaPlan) -> None:
        self._plan, self._width = plan, sum(map(len, plan.first_states))
        self.arrays = {
            "n_slots": np.zeros(1, np.int64),
            "symbols": np.zeros(0),
            "times": np.zeros(0, np.int64),
            "at_times": np.zeros((0, 0, len(plan.first_time_state))),
        }

    @property
    def n_slots(self) -> int:
        return int(self.arrays["n_slots"][0])

    def make_room(self, n_slots: int) -> None:
        """Have states for this many symbols."""
        n_old, old = self.n_slots, self.arrays["symbols"]
        if n_slots <= n_old:
            return
        # A multiple of a vector starts each operation's states on a cache line.
        n_new = max(n_slots, n_old + n_old // 2)
        n_new += -n_new % LANES if n_new > LANES else 0
        new, start = aligned_doubles(_checked(n_new * self._width)), 0
        for first in self._plan.first_states:
            end = start + len(first)
            states = new[start * n_new : end * n_new].reshape(n_new, len(first))
            states[:n_old] = old[start * n_old : end * n_old].reshape(n_old, len(first))
            states[n_old:], start = first, end
        self.arrays.update(symbols=new, n_slots=np.array([n_new]))
        self._grow_times(len(self.arrays["at_times"]))

    def cells(self, times: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Where each row's symbol has its state for that time of day."""
        known = self.arrays["times"]
        starts = np.flatnonzero(np.append(True, times[1:] != times[:-1]))[: len(times)]
        known = self.arrays["times"] = np.append(known, np.setdiff1d(times[starts], known))
        n_held, n_slots, width = self.arrays["at_times"].shape
        if len(known) > n_held:
            self._grow_times(max(len(known), n_held + n_held // 2))
        order = np.argsort(known, kind="stable")
        places = order[np.searchsorted(known, times[starts], sorter=order)]
        return (np.repeat(places, np.diff(np.append(starts, len(times)))) * n_slots + slots) * width

    def show_labels(self, times: np.ndarray, slots: np.ndarray, labels: np.ndarray) -> None:
        """A state takes its symbol's known labels of this reveal, and otherwise stays as it is."""
        if not self._plan.recalls or len(slots) == 0:
            return
        self.make_room(slots.max() + 1)
        order, n_slots = np.argsort(times, kind="stable"), self.n_slots
        for kind, label, place in self._plan.recalls:
            rows = order[np.isfinite(labels[order, label])]
            # Kaggle's labels are float32, so training must not see more digits than that.
            values, own = labels[rows, label].astype(np.float32), slots[rows]
            if kind == "at_time":
                cells = self.cells(times[rows], own)
                self.arrays["at_times"].reshape(-1)[cells + place] = values
                continue
            states = self.arrays["symbols"][place * n_slots : (place + 1) * n_slots]
            present, latest, counts = np.unique(own[::-1], return_index=True, return_counts=True)
            sums = np.bincount(own, values, n_slots)[present]
            states[present] = values[::-1][latest] if kind == "last" else sums / counts

    def _grow_times(self, n_times: int) -> None:
        old, first = self.arrays["at_times"], self._plan.first_time_state
        _checked(n_times * self.n_slots * len(first))
        new = np.tile(first, (n_times, self.n_slots, 1))
        new[: old.shape[0], : old.shape[1]] = old
        self.arrays["at_times"] = new


def aligned_doubles(n: int) -> np.ndarray:
    raw = np.zeros(n + LANES)
    skip = -raw.ctypes.data % 64 // 8
    return raw[skip : skip + n]


def _checked(n_values: int) -> int:
    if 8 * n_values > _MOST_BYTES:
        raise NextrowError(
            f"the formulas would remember {8e-9 * n_values:.0f} GB for these symbols; use shorter "
            "windows or fewer of them, or ewm, which needs no window"
        )
    return n_values
