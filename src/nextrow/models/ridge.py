"""Ridge regression: the quick linear model that any other should beat."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from nextrow.engine.program import Program
from nextrow.models.learner import Curves, Examples, Fitted, Learner, Training

# From the strongest to the weakest, so that more rounds fit more closely, as in any learner.
_PENALTIES = 10.0 ** np.arange(2, -4.5, -0.5)
_SAMPLE_ROWS, _CHUNK_VALUES, _TAIL = 20_000, 1 << 18, 0.001


class LinearModel(NamedTuple):
    """A fitted ridge regression, in arrays.

    Attributes
    ----------
    places : list of int
        The features that are numbers. Each is clipped between `low` and `high`, and then has
        `centre` taken off and is multiplied by `scale`. A missing one becomes 0.
    n_codes : dict
        For the place of each category, how many codes it has. Each code becomes an input of 0 or 1.
    weights : (n_inputs + 1, n_targets) array
        For the numbers, then the codes, and last the intercept.
    """

    places: list[int]
    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    n_codes: dict[int, int]
    weights: np.ndarray

    def inputs(self, features: np.ndarray) -> np.ndarray:
        values = features.take(self.places, axis=1).astype(np.float32, copy=False)
        np.minimum(np.maximum(values, self.low, out=values), self.high, out=values)
        values -= self.centre
        values *= self.scale
        values[np.isnan(values)] = 0
        codes = [features[:, [place]] == np.arange(n) for place, n in self.n_codes.items()]
        return np.hstack([values, *codes, np.ones((len(features), 1), np.float32)])

    def predict(self, features: np.ndarray) -> np.ndarray:
        parts = _parts(len(features), len(self.weights))
        return np.vstack([self.inputs(features[rows]) @ self.weights for rows in parts])

    def program(self, d_in: int) -> Program:
        program, first = Program(d_in), len(self.places)
        total = program.constant(self.weights[-1])
        if self.places:
            values = program.add("clip", program.take(self.places), low=self.low, high=self.high)
            values = program.affine(program.affine(values, shift=-self.centre), self.scale)
            values = program.add("coalesce", values, program.constant(np.zeros(first)))
            total = program.dense(values, self.weights[:first].T, self.weights[-1])
        for place, n in self.n_codes.items():
            effect = program.add("embed", program.take([place]), table=self.weights[first:][:n])
            total, first = program.add("add", total, effect), first + n
        return program


class Ridge(Learner):
    """A linear model, fitted by penalised least squares in one pass over the rows.

    It clips and scales its inputs, gives a missing value its column's mean, and gives each code of
    a category its own effect. In classification it learns the labels of 0 and 1 as numbers.

    Attributes
    ----------
    penalty : float, optional
        What is added to the diagonal of the inputs' correlations. By default the stopping days
        choose among 13, from 100 down to 0.0001, and each counts as a round.

    Examples
    --------
    >>> Ridge(penalty=0.1, transforms=["rank_gauss"]).penalty
    0.1
    """

    kind = "ridge"
    penalty: float | None = Field(default=None, gt=0)

    def fit(self, training: Training) -> Fitted:
        model = _unfitted(training)
        penalties = [self.penalty] if self.penalty else _PENALTIES[: training.rounds]
        path = _solutions(model, training.train, np.array(penalties))
        limits = (0.001, 0.999) if training.task == "classification" else (-np.inf, np.inf)
        losses = []
        if training.stop:
            answers = model._replace(weights=np.hstack(path)).predict(training.stop.features)
            losses = [training.stop_loss(a.clip(*limits)) for a in np.hsplit(answers, len(path))]
        rounds = int(np.argmin(losses)) + 1 if losses else len(path)
        model = model._replace(weights=path[rounds - 1])

        def export() -> Program:
            program = model.program(training.n_features)
            low, high = np.outer(limits, np.ones(training.n_targets))
            program.add("clip", program.output, low=low, high=high)
            return program

        return Fitted(
            lambda features: model.predict(features).clip(*limits),
            export,
            rounds,
            native=model,
            curves=Curves(stop=losses),
        )


def _unfitted(training: Training) -> LinearModel:
    features, places = training.train.features, training.value_places
    sample = features[:: 1 + len(features) // _SAMPLE_ROWS].T[places].astype(np.float32)
    terms = np.zeros((4, len(places)), np.float32)
    for j, column in enumerate(sample):
        if len(values := np.sort(column[np.isfinite(column)])):
            n_tail = int(_TAIL * len(values))
            values = values.clip(values[n_tail], values[-1 - n_tail]).astype(np.float64)
            scale = 1 / values.std() if values[0] < values[-1] else 0
            terms[:, j] = values[0], values[-1], values.mean(), scale
    low, high, centre, scales = terms
    n_codes = {place: training.columns[place].n_codes for place in training.code_places}
    weights = np.zeros((len(places) + sum(n_codes.values()) + 1, training.n_targets), np.float32)
    return LinearModel(places, low, high, centre, scales, n_codes, weights)


def _solutions(model: LinearModel, train: Examples, penalties: np.ndarray) -> list[np.ndarray]:
    """The weights for each penalty. The intercept has none."""
    width, total = len(model.weights), train.weights.sum(dtype=np.float64)
    target_mean = np.einsum("i,ij->j", train.weights, train.targets, dtype=np.float64) / total
    gram, moments = np.zeros((width, width)), np.zeros(model.weights.shape)
    for rows in _parts(len(train.weights), width):
        root = np.sqrt(train.weights[rows, None])
        inputs = model.inputs(train.features[rows]) * root
        gram += inputs.T @ inputs
        moments += inputs.T @ ((train.targets[rows] - target_mean).astype(np.float32) * root)
    mean = gram[-1, :-1] / total
    variances, axes = np.linalg.eigh(gram[:-1, :-1] / total - np.outer(mean, mean))
    along = axes.T @ moments[:-1] / total
    slopes = [axes @ (along / (variances.clip(0) + penalty)[:, None]) for penalty in penalties]
    return [np.vstack([s, target_mean - mean @ s]).astype(np.float32) for s in slopes]


def _parts(n_rows: int, width: int) -> list[slice]:
    """Few enough rows at a time to stay in the cache."""
    size = max(_CHUNK_VALUES // width, 1000)
    return [slice(start, start + size) for start in range(0, max(n_rows, 1), size)]
