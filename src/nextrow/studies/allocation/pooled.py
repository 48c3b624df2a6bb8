"""Models of an entity's next step, pooled over entities and fitted on earlier periods only."""

from collections.abc import Callable

import numpy as np

from nextrow.features.column_scaler import ColumnScaler
from nextrow.models.learner import Learner, Training
from nextrow.models.on_arrays import equal_examples, learner_name
from nextrow.models.recipes import fit_recipe
from nextrow.studies.allocation.features import MOST_DEVIATIONS, FeatureMeans, target_features

Predict = Callable[[np.ndarray], np.ndarray]

_MIN_ROWS, _MAX_ROWS = 100, 100_000
# The models are refitted when the labels have grown by these factors. In a period with nothing
# to predict they only earn their weights, so older ones will do. A period with no labels rests on
# them alone, so it gets the newest.
_GROWTH, _IDLE_GROWTH = 1.15, 2.5


def fit_learner(learner: Learner, features: np.ndarray, targets: np.ndarray, seed: int) -> Predict:
    """Fit a core learner as a regressor, on rows in time order."""
    examples = equal_examples(features.astype(np.float32), targets)
    fitted = fit_recipe(learner, Training(examples, task="regression", seed=seed))
    return lambda rows: fitted.predict(rows.astype(np.float32))[:, 0]


class PooledModels:
    """A drift, a ridge regression and a core learner, refitted as the periods go by."""

    def __init__(
        self,
        labels: np.ndarray,
        to_predict: np.ndarray,
        means: FeatureMeans,
        learner: Learner,
        seed: int,
    ) -> None:
        self.names = ("drift", "ridge", learner_name(learner))
        self._labels, self._means, self._learner, self._seed = labels, means, learner, seed
        self._is_labelled = ~np.isnan(labels)
        self._has_step = self._is_labelled & (self._is_labelled.cumsum(axis=0) > 1)
        self._fitted_at = _schedule(self._has_step.sum(axis=1), to_predict.sum(axis=1))
        self._models: dict[int, Predict] = {}
        self._path = np.zeros_like(labels)

    def refit(self, path: np.ndarray) -> None:
        """Learn from `path`: the labels, with the latest predictions in their gaps."""
        changed = ~np.isclose(path, self._path, rtol=0, atol=0, equal_nan=True).all(axis=1)
        self._path = path
        for period in map(int, np.unique(self._fitted_at[self._fitted_at > 0])):
            if period not in self._models or changed[:period].any():
                self._models[period] = self._fit(period)

    def steps(self, path: np.ndarray) -> np.ndarray:
        """Each model's (n_entities,) steps into the period that follows `path`, as columns."""
        if not (fitted_at := self._fitted_at[len(path)]):
            return np.zeros((path.shape[1], len(self.names)))
        return self._models[fitted_at](self._inputs(path))

    def _inputs(self, path: np.ndarray) -> np.ndarray:
        targets = target_features(path, self._is_labelled[: len(path)])
        return np.hstack([targets, self._means.of(len(path))], dtype=np.float32)

    def _fit(self, end: int) -> Predict:
        counts = self._has_step[:end].sum(axis=1)
        rows_after = counts.sum() - counts.cumsum()
        inputs, steps = [], []
        for period in np.flatnonzero((counts > 0) & (rows_after < _MAX_ROWS)):
            has_step = self._has_step[period]
            inputs.append(self._inputs(self._path[:period])[has_step])
            steps.append((self._labels[period] - self._path[period - 1])[has_step])
        # What a whole period shares is the peers' to find. Left in, it would be learnt by heart.
        drift = np.mean([step.mean() for step in steps])
        own = np.concatenate([step - step.mean() * (1 - 1 / len(step)) for step in steps])
        features = np.concatenate(inputs)
        scale, size = ColumnScaler.fit(features), own.std() or 1.0
        features, own = scale(features, MOST_DEVIATIONS), (own - own.mean()) / size
        ridge = _ridge(features, own)
        learner = fit_learner(self._learner, features, own, self._seed)

        def predict(rows: np.ndarray) -> np.ndarray:
            rows = scale(rows, MOST_DEVIATIONS)
            return np.column_stack(
                [np.full(len(rows), drift), size * rows @ ridge, size * learner(rows)]
            )

        return predict


def _schedule(n_steps: np.ndarray, n_gaps: np.ndarray) -> np.ndarray:
    """For each period, the period before which its models are fitted, or 0 if there are none."""
    fitted_at, n_fitted = np.zeros(len(n_steps), int), 0
    for period, n_rows in enumerate(n_steps.cumsum()[:-1], start=1):
        growth = _IDLE_GROWTH if not n_gaps[period] else _GROWTH if n_steps[period] else 1
        if n_rows >= _MIN_ROWS and n_rows > growth * n_fitted:
            fitted_at[period:], n_fitted = period, n_rows
    return fitted_at


def _ridge(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The weights under the penalty that generalised cross-validation prefers."""
    sizes, axes = np.linalg.eigh(features.T @ features)
    along = axes.T @ (features.T @ targets)
    shrunk = 1 / (sizes + len(targets) * np.logspace(-3, 2, 11)[:, None])
    errors = targets @ targets - (shrunk * (2 - shrunk * sizes)) @ along**2
    best = np.argmin(errors / (len(targets) - shrunk @ sizes) ** 2)
    return axes @ (shrunk[best] * along)
