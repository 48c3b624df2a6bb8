"""Updates of whole members while a bundle serves: when they are made, and dropping bad ones."""

from __future__ import annotations

import math
import time
from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np

from .ensemble import Member
from .errors import NextrowError
from .gradients import has_gradients
from .lessons import DroppedUpdate, Lesson, Objective
from .net_updates import GradientSteps, NetUpdater
from .program import Program
from .tree_updates import Refits, TreeUpdater, has_trees

# Days of fewer labelled rows than this are learned from together.
_LEAST_ROWS = 100
_SETTINGS = {"steps": GradientSteps, "refits": Refits}


class ModelUpdates(NamedTuple):
    """How each family of a bundle learns from revealed labels. One that is not named is frozen."""

    families: dict[str, GradientSteps | Refits]
    objective: Objective

    def __str__(self) -> str:
        return ", and ".join(dict.fromkeys(map(str, self.families.values())))

    def as_json(self) -> dict[str, Any]:
        kinds = {kind: name for name, kind in _SETTINGS.items()}
        families = {f: {"kind": kinds[type(s)], **s._asdict()} for f, s in self.families.items()}
        return {"families": families, "objective": self.objective._asdict()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> ModelUpdates:
        families = {family: dict(values) for family, values in saved["families"].items()}
        settings = {f: _SETTINGS[values.pop("kind")](**values) for f, values in families.items()}
        return cls(settings, Objective(**saved["objective"]))

    def check(self, members: Sequence[Member]) -> None:
        values = [value for settings in self.families.values() for value in settings]
        if not (self.objective.is_sound and all(0 < value < math.inf for value in values)):
            raise NextrowError("updates need a loss for values, and settings above zero")
        for member in members:
            settings = self.families.get(member.family)
            if settings and not suits(settings, member.model):
                raise NextrowError(f"{member.name}: it cannot take {settings}")


def suits(settings: GradientSteps | Refits, model: Program) -> bool:
    return (has_gradients if isinstance(settings, GradientSteps) else has_trees)(model)


class Tutor:
    """Gathers a stream's rows as their labels come, and teaches its members a day at a time.

    Parameters
    ----------
    inputs : dict
        For each member that learns, where its inputs are among the stream's outputs.

    Attributes
    ----------
    updaters : dict
        Each member as it is now. That of one which is not served is kept, as it may come back.
    most_seconds : float
        What is not done so long after an update began is dropped.
    n_dropped : int
    """

    def __init__(
        self, members: Sequence[Member], updates: ModelUpdates, inputs: Mapping[int, slice]
    ) -> None:
        self._members, self._updates, self._inputs = members, updates, inputs
        self._parts: list[Lesson] = []
        self._n_labelled = 0
        self.updaters: dict[int, NetUpdater | TreeUpdater] = {}
        self.most_seconds, self.n_dropped, self.is_quiet = math.inf, 0, False

    @property
    def models(self) -> dict[int, Program]:
        return {i: updater.model for i, updater in self.updaters.items()}

    def add(self, facts: np.ndarray, outputs: np.ndarray, label: np.ndarray) -> None:
        """Rows whose labels are as known as they will be: their day, time, symbol and weight."""
        day, time, symbol, weight = facts.T.copy()
        is_usable = (weight > 0) & np.isfinite(weight + label)
        weight, label = np.where(is_usable, [weight, label], 0.0)
        self._parts.append(Lesson(outputs.copy(), day, time, symbol, weight, label))
        self._n_labelled += np.count_nonzero(is_usable)

    def teach(self, unfinished_day: float) -> bool:
        """Learn from the rows of the days before this one. Returns whether any member changed."""
        if self._n_labelled < _LEAST_ROWS or self._parts[0].day[0] >= unfinished_day:
            return False
        done = [part for part in self._parts if part.day[0] < unfinished_day]
        n_labelled = sum(np.count_nonzero(part.weight) for part in done)
        if n_labelled < _LEAST_ROWS:
            return False
        self._parts, self._n_labelled = self._parts[len(done) :], self._n_labelled - n_labelled
        lesson, before, deadline = Lesson.joined(done), self.models, time.monotonic()
        deadline += self.most_seconds

        def check_time() -> None:
            if time.monotonic() > deadline:
                raise DroppedUpdate(f"the day's updates took over {self.most_seconds:.0f} s")

        for i, columns in self._inputs.items():
            updater = self.updaters.setdefault(i, self._new_updater(self._members[i]))
            own = lesson._replace(inputs=np.ascontiguousarray(lesson.inputs[:, columns]))
            try:
                with np.errstate(all="ignore"):
                    self.updaters[i] = updater.taught(own, check_time)
            except Exception as error:  # nothing in an update is worth a submission
                self.n_dropped += 1
                if not self.is_quiet:
                    print(
                        f"nextrow: dropped the update of {self._members[i].name} from day "
                        f"{lesson.day[-1]:.0f}: {str(error) or type(error).__name__}",
                        flush=True,
                    )
        return any(m is not before.get(i, self._members[i].model) for i, m in self.models.items())

    def _new_updater(self, member: Member) -> NetUpdater | TreeUpdater:
        settings, objective = self._updates.families[member.family], self._updates.objective
        if isinstance(settings, GradientSteps):
            return NetUpdater(member.model, settings, objective)
        return TreeUpdater(member.model, settings, objective)
