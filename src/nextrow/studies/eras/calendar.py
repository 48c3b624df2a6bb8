"""How a layout spells its eras, how long they are, and how many of them a target looks ahead."""

import math
import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from nextrow.engine.errors import NextrowError

HIDDEN_ERA = -1

_DAYS_A_WEEK = 7
# Numerai's own benchmarks leave out four weeks more than a target spans.
_SPARE_WEEKS = 4


@dataclass(frozen=True)
class EraCalendar:
    """
    Attributes
    ----------
    layout : {"months", "weeks", "dates"}
        Eras are spelt `era1`, `0001` or as a date. A date's number counts days from 1970.
    target : str, optional
        Its name tells how far it looks ahead.
    """

    layout: Literal["months", "weeks", "dates"]
    target: str | None

    @property
    def era_length(self) -> int:
        """From one era's number to the next."""
        return _DAYS_A_WEEK if self.layout == "dates" else 1

    @property
    def horizon(self) -> int:
        """In eras. Today's targets look 60 trading days ahead, unless their name says 20."""
        if self.layout == "months":
            return 1
        return 4 if re.search(r"_20d?$", str(self.target)) else 12

    @property
    def usual_gap(self) -> int:
        return self.horizon + _SPARE_WEEKS * (self.layout != "months")

    def overlap(self, eras: np.ndarray) -> int:
        """How many of these eras one target spans. A file may keep only every fourth.

        >>> EraCalendar("weeks", "target").overlap(np.array([1, 5, 9, 13]))
        3
        """
        steps = np.diff(np.unique(eras))
        return math.ceil(self.horizon * self.era_length / np.median(steps)) if len(steps) else 1

    def name(self, era: Any) -> int | str:
        return str(np.datetime64(int(era), "D")) if self.layout == "dates" else int(era)

    def number(self, name: int | str) -> int:
        try:
            is_date = self.layout == "dates" and "-" in str(name)
            return int(np.datetime64(str(name), "D").astype(int)) if is_date else int(name)
        except ValueError:
            example = "2024-01-05" if self.layout == "dates" else "575"
            raise NextrowError(f"{name!r} is not an era, such as {example}") from None
