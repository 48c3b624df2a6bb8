"""What one unit earns on a row, as a function of its target."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from nextrow.engine.errors import NextrowError
from nextrow.engine.formula_parser import compile_formulas
from nextrow.engine.formula_runner import FormulaRunner


class Gain:
    """A formula in `y`, or a function of an array. It must be defined for all of `labels`.

    >>> Gain("max(y, 0)^2", labels=np.array([-1.0, 3.0]))(np.array([-1.0, 2.0]))
    array([0., 4.])
    """

    def __init__(self, gain: str | Callable[[Any], Any], labels: np.ndarray) -> None:
        # A gain has always taken ^ for a power, and ln for a logarithm.
        self._gain = (
            re.sub(r"\bln\b", "log", gain.replace("^", "**")) if isinstance(gain, str) else gain
        )
        self._labels = np.unique(labels[~np.isnan(labels)])
        for label in self._labels[~np.isfinite(self._at(self._labels))][:1]:
            raise NextrowError(
                f"the gain {gain!r} is not a number at the label {label:g}; "
                "give a --gain that suits the target, such as y"
            )

    def __call__(self, targets: np.ndarray) -> np.ndarray:
        """A guess outside the formula's domain gets the gain of a label next to it."""
        gains = self._at(targets)
        if (outside := ~np.isfinite(gains)).any():
            places = np.searchsorted(self._labels, targets[outside])
            gains[outside] = self._at(self._labels.take(places, mode="clip"))
        return gains

    def _at(self, targets: np.ndarray) -> np.ndarray:
        if callable(self._gain):
            with np.errstate(all="ignore"):
                return self._gain(targets) + np.zeros(len(targets))
        plan = compile_formulas({"gain": self._gain}, ["y"])
        if plan.needs_steps or any(map(len, plan.first_states)):
            raise NextrowError(f"the gain {self._gain!r} must rest on its own row's y alone")
        return FormulaRunner(plan).run(targets[:, None], dtype=np.float64)[:, 0]
