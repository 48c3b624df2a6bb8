"""Updates of whole members while a bundle serves: when they are made, and dropping bad ones."""

from __future__ import annotations

import copy
import math
from contextlib import contextmanager
from time import perf_counter
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from .ensemble import Member
from .gradients import has_gradients
from .lessons import DroppedUpdate, Lesson, Objective
from .lowering import Tables
from .machine import Machine
from .net_updates import GradientSteps, NetUpdater
from .online import Updates
from .program import Program
from .tree_updates import Refits, TreeUpdater, has_trees

# Days of fewer labelled rows than this are learned from together.
_LEAST_ROWS = 100
_LARGEST = float(np.finfo(np.float32).max)
_PARTS = {"steps": GradientSteps, "refits": Refits, "objective": Objective}


class ModelUpdates(NamedTuple):
    """A bundle's nets take `steps`, and its boosters `refits`. Any other member stays frozen."""

    steps: GradientSteps | None
    refits: Refits | None
    objective: Objective

    def settings_for(self, member: Member) -> GradientSteps | Refits | None:
        if has_trees(member.model):
            return self.refits
        return self.steps if has_gradients(member.model) else None

    def as_json(self) -> dict[str, Any]:
        return {name: part and part._asdict() for name, part in self._asdict().items()}

    @property
    def is_sound(self) -> bool:
        values = (*(self.steps or ()), *(self.refits or ()))
        return self.objective.is_sound and all(0 < value < math.inf for value in values)


def updates_from_json(saved: Mapping[str, Any] | None) -> Updates | ModelUpdates | None:
    if saved and "objective" in saved:
        return ModelUpdates(*(saved[name] and kind(**saved[name]) for name, kind in _PARTS.items()))
    return Updates(**saved) if saved else None


class Tutor:
    """Gathers a stream's rows as their labels come, and teaches its members a day at a time.

    Parameters
    ----------
    inputs : dict
        For each member that learns, where its inputs are among the stream's outputs.
    lower : function
        From other models for some members to the stream's tables.

    Attributes
    ----------
    updaters : dict
        Each member as it is now. That of one which is not served is kept, as it may come back.
    most_seconds : float
        What is not done so long after an update began is dropped. With 0, none begins.
    seconds : float
        The time that updates have taken.
    n_dropped : int
        Each is also printed, unless it `is_quiet`.
    """

    def __init__(
        self,
        members: Sequence[Member],
        updates: ModelUpdates,
        inputs: Mapping[int, slice],
        lower: Callable[[Mapping[int, Program]], Tables],
    ) -> None:
        self._members, self._updates, self._inputs = members, updates, inputs
        self._lower = lower
        self._parts: list[Lesson] = []
        self._n_labelled = 0
        self.updaters: dict[int, NetUpdater | TreeUpdater] = {}
        self.most_seconds, self.n_dropped, self.is_quiet = math.inf, 0, False
        self.seconds = 0.0
        # Now, since a step has a deadline and starting up has far more time.
        for i in inputs:
            with self._dropping("the trial of an update"):
                self._new_updater(members[i]).compile_kernels()

    def memory(self) -> tuple[Any, ...]:
        return self.updaters, self._parts, self._n_labelled

    def recall(self, memory: tuple[Any, ...]) -> None:
        updaters, parts, self._n_labelled = memory
        self.updaters, self._parts = {i: copy.copy(u) for i, u in updaters.items()}, list(parts)

    def tables(self) -> Tables:
        return self._lower({i: updater.model for i, updater in self.updaters.items()})

    def add(self, facts: np.ndarray, outputs: np.ndarray, label: np.ndarray) -> None:
        """Rows whose labels are as known as they will be: their day, time, symbol and weight."""
        day, time, symbol, weight = facts.T.copy()
        is_usable = (weight > 0) & (np.abs(weight) + np.abs(label) < _LARGEST)
        # Kaggle sends float32, and a further digit could tip a refit's choice of a split.
        weight, label = np.where(is_usable, [weight, label], 0).astype(np.float32).astype(float)
        if self._parts and not self._n_labelled and self._parts[0].day[0] < day[0]:
            self._parts = []  # days that taught nothing
        self._parts.append(Lesson(outputs.copy(), day, time, symbol, weight, label))
        self._n_labelled += int(is_usable.sum())

    def teach(self, unfinished_day: float, machine: Machine) -> None:
        """Learn from the days before this one, and have the machine serve what was learned."""
        if self._n_labelled < _LEAST_ROWS or self._parts[0].day[0] >= unfinished_day:
            return
        done = [part for part in self._parts if part.day[0] < unfinished_day]
        n_labelled = sum(int(np.count_nonzero(part.weight)) for part in done)
        if n_labelled < _LEAST_ROWS:
            return
        self._parts, self._n_labelled = self._parts[len(done) :], self._n_labelled - n_labelled
        began, day, has_changed = perf_counter(), done[-1].day[0], False

        def check_time() -> None:
            if perf_counter() - began > self.most_seconds:
                raise DroppedUpdate(f"the day's updates took over {self.most_seconds:.0f} s")

        for i, columns in self._inputs.items() if self.most_seconds else ():
            with self._dropping(f"the update of {self._members[i].name} from day {day:.0f}"):
                lesson = Lesson.joined([p._replace(inputs=p.inputs[:, columns]) for p in done])
                before = self.updaters.setdefault(i, self._new_updater(self._members[i]))
                self.updaters[i] = before.taught(lesson, check_time)
                has_changed |= self.updaters[i].model is not before.model
        if has_changed:
            with self._dropping(f"the updates from day {day:.0f}"):
                machine.use(self.tables())
        self.seconds += perf_counter() - began

    @contextmanager
    def _dropping(self, what: str) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except Exception as error:  # no update is worth a submission
            self.n_dropped += 1
            if not self.is_quiet:
                print(f"nextrow: dropped {what}: {str(error) or type(error).__name__}", flush=True)

    def _new_updater(self, member: Member) -> NetUpdater | TreeUpdater:
        settings, objective = self._updates.settings_for(member), self._updates.objective
        if isinstance(settings, GradientSteps):
            return NetUpdater(member.model, settings, objective)
        assert settings is not None
        return TreeUpdater(member.model, settings, objective)
