"""What a job gives its model: rows, transformed as its training days decide, and their targets."""

from collections.abc import Callable

import numpy as np

from nextrow.datasets.scored_rows import scored_rows
from nextrow.datasets.store import DayStore, release
from nextrow.engine.errors import NextrowError
from nextrow.execution.row_context import context_of, keys_of, rows_around
from nextrow.execution.specs import Spec
from nextrow.features.rows import KEPT_ZERO_WEIGHT
from nextrow.features.sharing import FoldFeatures
from nextrow.features.targets import loss_weights
from nextrow.metrics.metric import Metric
from nextrow.model_selection.folds import Span
from nextrow.models.learner import Examples, Fitted, Training


class JobInputs:
    """Making it fits the transforms and the targets. The same spec always gives the same inputs."""

    def __init__(self, spec: Spec, store: DayStore) -> None:
        self._spec, self._store, learner, goal = spec, store, spec.learner, spec.goal
        self.train_rows = self.learning_rows(spec.train)
        self._context = context_of(learner, store, store.rows(*spec.train))
        spans = [span for span in (spec.train, spec.stop, spec.valid, spec.served) if span]
        first = store.days[0] if self._context == "history" else spec.train[0]
        rows = None if spec.most_rows else store.rows(first, max(last for _, last in spans))
        self._features = FoldFeatures(learner.all_transforms, store, self.train_rows, rows)
        self.transforms, self.columns = self._features.program, self._features.columns
        self._targets_of, self.n_served = learner.targets.fit(
            store, self.train_rows, goal.task, goal.served, learner.uses_auxiliary_targets
        )

    def learning_rows(self, span: Span) -> np.ndarray:
        """Those of these days that it trains or stops on."""
        spec, store = self._spec, self._store
        rows = spec.learner.rows.choose(store, store.rows(*span), spec.seed)
        if len(rows) < 2:
            raise NextrowError(f"days {span} leave it fewer than two rows with a label and weight")
        return rows[: spec.most_rows]

    def answered_rows(self, span: Span) -> np.ndarray:
        return np.r_[self._store.rows(*span)][: self._spec.most_rows]

    def features(self, rows: np.ndarray) -> np.ndarray:
        return self._features.of(rows)

    def seen_rows(self, rows: np.ndarray) -> np.ndarray:
        """All that the model must see to answer these. A rehearsal is spared earlier days."""
        is_cut = self._spec.most_rows and self._context == "history"
        return rows_around(self._store, rows, "day" if is_cut else self._context)

    def examples(self, rows: np.ndarray) -> Examples:
        """With the other `seen_rows` among them, which have no target and no weight."""
        store, loss_weight = self._store, self._spec.learner.loss_weight
        weight = np.where(store.weight[rows] > 0, store.weight[rows], KEPT_ZERO_WEIGHT)
        n_returns = None if loss_weight == "abs_resp" else 1
        seen = self.seen_rows(rows)
        day, step, symbol = keys_of(store, seen)

        def spread(values: np.ndarray) -> np.ndarray:
            if len(seen) == len(rows):
                return values
            result = np.zeros((len(seen), *values.shape[1:]), np.float32)
            result[seen.searchsorted(rows)] = values
            return result

        result = Examples(
            self.features(seen),
            spread(self._targets_of(rows)),
            spread(loss_weights(loss_weight, weight, store.returns[rows, :n_returns])),
            day,
            spread((weight * store.resp[rows]).astype(np.float32)),
            *((step, symbol) if store.schema.in_steps else ()),
        )
        for array in (store.returns, store.weight, store.date):
            release(array)
        return result

    def training(self) -> Training:
        spec, goal = self._spec, self._spec.goal
        train, stop, stop_score = self.examples(self.train_rows), None, None
        if spec.stop:
            stop = self.examples(stop_rows := self.learning_rows(spec.stop))
            if goal.stop_metric:
                places = self.seen_rows(stop_rows).searchsorted(stop_rows)
                stop_score = _stop_score(goal.stop_metric, self._store, stop_rows, places)
        return Training(
            train, stop, spec.rounds, goal.task, spec.seed,
            columns=self.columns, loss=goal.loss, stop_score=stop_score, context=self._context,
        )  # fmt: skip

    def predictions(self, fitted: Fitted, span: Span) -> np.ndarray:
        """(n, n_served), for every row of these days."""
        rows = self.answered_rows(span)
        if not fitted.predict_with_keys:
            return fitted.predict(self.features(rows))[:, : self.n_served]
        seen = self.seen_rows(rows)
        predictions = fitted.predict_with_keys(self.features(seen), keys_of(self._store, seen))
        return predictions[seen.searchsorted(rows), : self.n_served]


def _stop_score(
    metric: Metric, store: DayStore, rows: np.ndarray, places: np.ndarray
) -> Callable[[np.ndarray], float]:
    """`places` are where the rows are among those that are predicted."""
    scored = scored_rows(store, rows)

    def stop_score(predictions: np.ndarray) -> float:
        score = predictions[places]
        answer = metric.decision.answers(score, scored.weight, scored.step)
        value = metric.value(scored.answering(score, answer))
        return float(np.nan_to_num(-metric.sign * value, nan=np.inf))

    return stop_score
