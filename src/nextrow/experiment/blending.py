"""Blend the frameworks' stored predictions, and choose the blend's switch and its decision."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nextrow.datasets.scored_rows import scored_rows
from nextrow.engine.blend import family_shares, middle_mean
from nextrow.engine.decision import Decision
from nextrow.engine.ensemble import Blend
from nextrow.engine.program import Program
from nextrow.execution.jobs import Job
from nextrow.experiment.calibration import fitted_scale
from nextrow.experiment.config import Config
from nextrow.experiment.deciding import fitted_decision, plain_decision
from nextrow.experiment.family_weights import fitted_weights
from nextrow.experiment.scoring import Scorer
from nextrow.features.pipeline import transformed
from nextrow.metrics.distances import R2, RMSE
from nextrow.model_selection.folds import Span


def two_stage_mean(
    members: Iterable[tuple[str, np.ndarray]], blend: Blend, second_keep: float | None = None
) -> np.ndarray:
    """Each family's members label by label, then all families' labels together or by weight.

    `members` has each one's family, and its predictions with the labels along the last axis.
    """
    families: dict[str, list[np.ndarray]] = {}
    for family, predictions in members:
        families.setdefault(family, []).append(predictions)
    labels = [middle_mean(each, blend.keep, axis=0) for each in families.values()]
    keep = second_keep or blend.keep
    if blend.weights:
        shares = family_shares(blend.weights, [*families])
        return blend.scale * np.tensordot(shares, [middle_mean(each, keep) for each in labels], 1)
    return blend.scale * middle_mean(np.concatenate(labels, axis=-1), keep)


def predictions_of(jobs: Iterable[Job], part: str) -> list[tuple[str, np.ndarray]]:
    return [(job.family, job.predictions(part)) for job in jobs]


@dataclass(frozen=True)
class Blender:
    config: Config
    scorer: Scorer

    @property
    def decision(self) -> Decision:
        """With nothing chosen from the data."""
        plain, given = plain_decision(self.scorer.metric, self.config.task), self.config.threshold
        return plain._replace(threshold=given) if isinstance(given, float) else plain

    def fit(self, train: Span) -> Blend:
        """The blend, with its switch fitted on these days."""
        config, store, switch = self.config, self.scorer.store, None
        if any(learner.regime == "busy" for learner in config.models.values()):
            switch = config.busy.fit(store, store.rows(*train))
        weights = config.weights if isinstance(config.weights, dict) else None
        return Blend(config.keep, config.busy.keep, self.decision.threshold, switch, None, weights)

    def weighted(
        self, blend: Blend, rows: np.ndarray, score: np.ndarray, alone: Mapping[str, np.ndarray]
    ) -> tuple[Blend, np.ndarray]:
        """With any weights that are to be fitted on the families, and its own score then."""
        if self.config.weights != "out_of_fold":
            return blend, score
        weights = fitted_weights(self.scorer, self.decision, rows, alone)
        return blend._replace(weights=weights), np.dot([*weights.values()], [*alone.values()])

    def calibrated(self, blend: Blend, rows: np.ndarray, score: np.ndarray) -> Blend:
        """With its scale fitted on these out-of-fold scores, if that is wanted and would count."""
        if not (self.config.calibrate and isinstance(self.scorer.metric, R2 | RMSE)):
            return blend
        return blend._replace(scale=fitted_scale(scored_rows(self.scorer.store, rows, score)))

    def tuned(self, blend: Blend, rows: np.ndarray, score: np.ndarray) -> tuple[Blend, Decision]:
        """With what is to be chosen chosen on these out-of-fold scores.

        A threshold for each side is served as one threshold, and an offset to one side's scores.
        """
        config, store, plain = self.config, self.scorer.store, self.decision

        def best(chosen: np.ndarray | slice) -> Decision:
            scored = scored_rows(store, rows[chosen], score[chosen])
            return fitted_decision(self.scorer.metric, plain, scored)

        if not config.threshold_side:
            is_given = plain.kind == "trade" and config.threshold != "out_of_fold"
            return blend, plain if is_given else best(slice(None))
        (side,) = store.feature_places([config.threshold_side])
        positive, offset = store.features[rows, side] > 0, Program(store.features.shape[1])
        above, below = best(positive), best(~positive)
        shift = offset.constant([below.threshold - above.threshold])
        offset.add("select", offset.is_positive(side), shift, offset.constant([0]))
        return blend._replace(offset=offset), below

    def scores(self, blend: Blend, jobs: Sequence[Job], part: str, rows: np.ndarray) -> np.ndarray:
        """Without the blend's offset."""

        def of_bag(regime: str, keep: float) -> np.ndarray:
            bag = [job for job in jobs if job.spec.learner.regime in ("all", regime)]
            return two_stage_mean(predictions_of(bag, part), blend, keep)

        score = of_bag("regular", blend.keep)
        if blend.switch:
            score = np.where(self.run(blend.switch, rows), of_bag("busy", blend.busy_keep), score)
        return score

    def run(self, program: Program | None, rows: np.ndarray) -> np.ndarray:
        """A blend's switch or offset for these rows. None gives zeros."""
        store = self.scorer.store
        return transformed(program, store, rows)[:, 0] if program else np.zeros(len(rows))
