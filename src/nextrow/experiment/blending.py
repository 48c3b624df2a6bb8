"""Blend the frameworks' stored predictions, and choose the blend's switch and threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nextrow.datasets.store import DayStore
from nextrow.engine.blend import middle_mean
from nextrow.engine.ensemble import Blend
from nextrow.engine.program import Program
from nextrow.execution.jobs import Job
from nextrow.experiment.config import Config
from nextrow.experiment.thresholds import best_threshold, default_threshold
from nextrow.features.pipeline import transformed
from nextrow.model_selection.folds import Span


def two_stage_mean(jobs: Sequence[Job], part: str, keep: float, second_keep: float) -> np.ndarray:
    """Each family's members label by label, then all families' labels together."""
    labels = [
        middle_mean([job.predictions(part) for job in jobs if job.family == family], keep, axis=0)
        for family in dict.fromkeys(job.family for job in jobs)
    ]
    return middle_mean(np.hstack(labels), second_keep)


@dataclass(frozen=True)
class Blender:
    config: Config
    store: DayStore

    def fit(self, train: Span) -> Blend:
        """The blend, with its switch fitted on these days and its threshold not yet tuned."""
        config, switch = self.config, None
        if any(learner.regime == "busy" for learner in config.models.values()):
            switch = config.busy.fit(self.store, self.store.rows(*train))
        default = default_threshold(config.task)
        threshold = config.threshold if isinstance(config.threshold, float) else default
        return Blend(config.keep, config.busy.keep, threshold, switch)

    def tuned(self, blend: Blend, rows: np.ndarray, score: np.ndarray) -> Blend:
        """With the threshold chosen on these out-of-fold scores, if the config asks for that.

        A threshold for each side is served as one threshold, and an offset to one side's scores.
        """
        config, store = self.config, self.store
        if config.threshold != "out_of_fold" and not config.threshold_side:
            return blend

        def best(chosen: np.ndarray | slice) -> float:
            weight, resp = store.weight[rows[chosen]], store.resp[rows[chosen]]
            return best_threshold(weight, resp, score[chosen], blend.threshold)

        if not config.threshold_side:
            return blend._replace(threshold=best(slice(None)))
        (side,), offset = (
            store.feature_places([config.threshold_side]),
            Program(store.features.shape[1]),
        )
        positive = store.features[rows, side] > 0
        above, below = best(positive), best(~positive)
        is_above = offset.is_positive(side)
        offset.add("select", is_above, offset.constant([below - above]), offset.constant([0]))
        return blend._replace(threshold=below, offset=offset)

    def scores(self, blend: Blend, jobs: Sequence[Job], part: str, rows: np.ndarray) -> np.ndarray:
        """Without the blend's offset."""

        def of_bag(regime: str, keep: float) -> np.ndarray:
            bag = [job for job in jobs if job.spec.learner.regime in ("all", regime)]
            return two_stage_mean(bag, part, blend.keep, keep)

        score = of_bag("regular", blend.keep)
        if blend.switch:
            score = np.where(self.run(blend.switch, rows), of_bag("busy", blend.busy_keep), score)
        return score

    def run(self, program: Program | None, rows: np.ndarray) -> np.ndarray:
        """A blend's switch or offset for these rows. None gives zeros."""
        return transformed(program, self.store, rows)[:, 0] if program else np.zeros(len(rows))
