"""Gradient steps on all layers of a net, from the newest labels."""

from __future__ import annotations

import copy
from typing import Callable, NamedTuple

import numpy as np

from .gradients import Pass, States
from .lanes import run_starts
from .lessons import DroppedUpdate, Lesson, Objective
from .program import Program

# A pass holds every layer's values for so many rows, and a gradient goes no further back.
_PASS_ROWS = 4096
# Adam's. Days come seldom and the newest matters most, so little momentum is kept.
_MOMENTUM, _SQUARES_KEPT, _EPSILON = 0.5, 0.99, 1e-8
# A step that makes its own rows' loss this much worse has overshot.
_MOST_LOSS_RATIO = 1.1


class GradientSteps(NamedTuple):
    """So many steps of Adam, each on all the rows whose labels have just been revealed.

    The net that is served then moves a `share` of the way to the net that took the steps. Below 1,
    that averages away some of each day's noise.
    """

    learning_rate: float
    n_steps: int
    share: float = 1.0


class NetUpdater:
    """A net as it has been updated so far. `taught` keeps its weights, and gives the next one."""

    def __init__(self, model: Program, settings: GradientSteps, objective: Objective) -> None:
        self.model = self._stepping = model
        self._settings, self._objective = settings, objective
        self._moments: dict[tuple[int, str], tuple[np.ndarray, np.ndarray]] = {}
        self._n_steps, self._boldness = 0, 1.0
        self._states: States = {}

    def compile_kernels(self) -> None:
        rows = Lesson(np.zeros((2, self.model.d_in), np.float32), *np.zeros((5, 2)))
        Pass(self.model, rows, {}).gradients(rows.label)

    def taught(self, lesson: Lesson, check_time: Callable[[], None]) -> NetUpdater:
        starts = run_starts(lesson.day + 1j * lesson.time)
        cuts = starts[run_starts(starts // _PASS_ROWS)].tolist()
        parts = [lesson.take(slice(*pair)) for pair in zip(cuts, [*cuts[1:], None])]
        objective, learned = self._objective, copy.copy(self)
        unit = lesson.weight.sum() * objective.spread**2
        for _ in range(self._settings.n_steps):
            states, total = dict(self._states), {}  # type: ignore[var-annotated]
            for part in parts:
                check_time()
                forward = Pass(learned._stepping, part, states)
                pulls = objective.pulls(forward.answers - part.label)
                found = forward.gradients(pulls * part.weight / unit)
                total = {name: total.get(name, 0) + gradient for name, gradient in found.items()}
            learned._step(total)
        moves = {name: _at(learned._stepping, name) - _at(self.model, name) for name in total}
        learned.model = _moved(self.model, moves, self._settings.share)
        before, after = (self._loss(model, parts[0]) for model in (self.model, learned.model))
        if not after <= _MOST_LOSS_RATIO * before:
            # From the same place, steps of the same size would fail again on every later day.
            self._stepping, self._boldness = self.model, self._boldness / 2
            raise DroppedUpdate("it made the loss on its own rows worse")
        learned._boldness = min(1.0, 1.25 * self._boldness)
        # A lesson is whole days, so only states that carry on are of any more use.
        nodes = self.model.nodes
        learned._states = {k: v for k, v in states.items() if not nodes[k[0]].settings["restarts"]}
        return learned

    def _loss(self, model: Program, rows: Lesson) -> float:
        error = Pass(model, rows, dict(self._states)).answers - rows.label
        return self._objective.total(error, rows.weight)

    def _step(self, gradients: dict[tuple[int, str], np.ndarray]) -> None:
        self._n_steps += 1
        self._moments, moves = dict(self._moments), {}
        for name, gradient in gradients.items():
            mean, square = self._moments.get(name, (0.0, 0.0))
            mean = _MOMENTUM * mean + (1 - _MOMENTUM) * gradient
            square = _SQUARES_KEPT * square + (1 - _SQUARES_KEPT) * gradient * gradient
            if not np.isfinite(square).all():
                raise DroppedUpdate("its gradients were not finite")
            self._moments[name] = mean, square
            moves[name] = mean / (np.sqrt(square / (1 - _SQUARES_KEPT**self._n_steps)) + _EPSILON)
        rate = self._boldness * self._settings.learning_rate / (1 - _MOMENTUM**self._n_steps)
        self._stepping = _moved(self._stepping, moves, -rate)


def _at(model: Program, name: tuple[int, str]) -> np.ndarray:
    return model.nodes[name[0]].arrays[name[1]]


def _moved(model: Program, moves: dict[tuple[int, str], np.ndarray], factor: float) -> Program:
    moved = copy.copy(model)
    moved.nodes = nodes = list(model.nodes)
    for (number, part), move in moves.items():
        arrays = nodes[number].arrays
        nodes[number] = nodes[number]._replace(
            arrays={**arrays, part: arrays[part] + factor * move}
        )
    return moved
