"""What the boosting libraries are given, in terms that none of them owns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nextrow.engine.errors import NextrowError, SettingsError, UnsupportedModelError
from nextrow.engine.program import Program
from nextrow.models.learner import Examples, Training
from nextrow.models.library_programs import library_program
from nextrow.models.losses import row_losses

Objective = Callable[[np.ndarray, np.ndarray], tuple[Any, Any]]

_CURVE_ROWS = 5000


@dataclass(frozen=True)
class Boosting:
    """The fit of one booster for each target.

    Attributes
    ----------
    params : dict
        The learner's settings, under the library's names.
    own_params : dict
        What the user gave under the library's names. These win.
    objective : function or None
        The user's, from targets and raw outputs to each row's gradient and curvature.
    """

    training: Training
    params: dict[str, Any]
    own_params: Mapping[str, Any]
    objective: Objective | None
    most_rounds: int
    patience: int

    def merged(self, main_name: Callable[[str], str]) -> dict[str, Any]:
        """All parameters under their main names, with `rounds`, `patience` and `seed` among them.

        The run's seed is added to the user's, so that members still differ.
        """
        own: dict[str, Any] = {}
        given_as: dict[str, str] = {}
        for name, value in self.own_params.items():
            if (main := main_name(name)) in own:
                raise SettingsError(f"params: {given_as[main]} and {name} are one parameter")
            own[main], given_as[main] = value, name
        merged = {"rounds": self.most_rounds, "patience": self.patience, **self.params, **own}
        return merged | {
            "rounds": self.training.rounds or merged["rounds"],
            "seed": self.training.seed + own.get("seed", 0),
        }

    @cached_property
    def watched(self) -> dict[str, Examples]:
        """The rows behind each curve. Scoring every training row would slow each round."""
        train, stop = self.training.train, self.training.stop
        n_rows = len(train.weights)
        sample = train.take(np.arange(0, n_rows, 1 + n_rows // _CURVE_ROWS))
        return {"training": sample} | ({"stop": stop} if stop else {})

    def stops_on_score(self, target: int) -> bool:
        return bool(target == 0 and self.training.stop and self.training.stop_score)

    def loss(self, watched: str, target: int, predictions: np.ndarray) -> float:
        """A point on a curve. On the "stop" rows, it is what stopping watches."""
        training, rows = self.training, self.watched[watched]
        if watched == "stop" and training.stop_score and target == 0:
            return training.stop_score(predictions)
        pair = predictions[:, None], rows.targets[:, [target]]
        losses = row_losses(training.loss, *pair, training.huber_delta[target])
        return float(np.average(losses, weights=rows.weights))

    def report(self, target: int, share: float) -> None:
        self.training.report((target + share) / self.training.n_targets)


def program_of(
    compile: Callable[[], Program], model: Any, d_in: int, library: str, link: str = ""
) -> Program:
    """The compiled booster, or else a call of `model` in its library, and then its `link`."""
    try:
        program = compile()
    except UnsupportedModelError:
        program = library_program(model, d_in, 1, library)
    if link:
        program.activation(program.output, link)
    return program


def weighted_derivatives(
    objective: Objective, targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The libraries leave the rows' weights to a custom objective, so they are applied here."""
    result = objective(targets, outputs)
    try:
        gradient, curvature = result
        curvature = np.broadcast_to(curvature, targets.shape)
        is_sound = np.shape(gradient) == targets.shape and np.isfinite(gradient + curvature).all()
    except (TypeError, ValueError):
        is_sound = False
    if not is_sound:
        raise NextrowError(
            "the objective must return two arrays of finite numbers with a value for each row: "
            "the loss's first and second derivatives by the output"
        )
    weights = np.ones(len(targets)) if weights is None else weights
    return gradient * weights, curvature * weights
