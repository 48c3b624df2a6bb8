"""What can be done around any learner's fit: a model for each side, and neutralisation."""

from dataclasses import replace

import numpy as np

from nextrow.engine.errors import NextrowError
from nextrow.engine.program import INPUT, Program
from nextrow.features.transform import places_of
from nextrow.models.learner import Examples, Fitted, Learner, Training

_EXPOSURE_ROWS = 100_000


def fit_recipe(learner: Learner, training: Training) -> Fitted:
    fitted = _fit_sides(learner, training) if learner.per_side else learner.fit(training)
    return _neutralized(fitted, training, learner.neutralize) if learner.neutralize else fitted


def _fit_sides(learner: Learner, training: Training) -> Fitted:
    (side,) = places_of([str(learner.per_side)], training.columns)

    def on_side(examples: Examples, positive: bool) -> Examples:
        rows = np.flatnonzero((examples.features[:, side] > 0) == positive)
        if len(rows) < 2:
            raise NextrowError(f"per_side needs rows on both sides of zero in {learner.per_side!r}")
        return examples.take(rows)

    def fit_side(positive: bool) -> Fitted:
        stop = training.stop and on_side(training.stop, positive)
        return learner.fit(replace(training, train=on_side(training.train, positive), stop=stop))

    above, below = fit_side(True), fit_side(False)

    def export() -> Program:
        program = Program(training.n_features)
        branches = (program.attach(fitted.export(), INPUT) for fitted in (above, below))
        program.add("select", program.is_positive(side), *branches)
        return program

    def predict(features: np.ndarray) -> np.ndarray:
        return np.where(features[:, [side]] > 0, above.predict(features), below.predict(features))

    rounds = round((above.rounds + below.rounds) / 2)
    native = {"above": above.native, "below": below.native}
    return Fitted(predict, export, rounds, native=native, curves=above.curves)


def _neutralized(fitted: Fitted, training: Training, share: float) -> Fitted:
    """The exposure is fitted once on training rows, so serving costs one more small layer."""
    places, rows = training.value_places, training.train.features
    sample = rows[:: 1 + len(rows) // _EXPOSURE_ROWS]
    centre = np.ma.masked_invalid(sample[:, places]).mean(axis=0).filled(0).astype(np.float32)

    def centred(features: np.ndarray) -> np.ndarray:
        return np.nan_to_num(features[:, places] - centre).astype(np.float64)

    predictions = fitted.predict(sample)
    exposure = (
        share * np.linalg.lstsq(centred(sample), predictions - predictions.mean(axis=0), 1e-6)[0]
    )

    def export() -> Program:
        program = Program(training.n_features)
        inputs = program.affine(program.take(places), shift=-centre)
        inputs = program.add("coalesce", inputs, program.constant(np.zeros(len(places))))
        program.add(
            "subtract", program.attach(fitted.export(), INPUT), program.dense(inputs, exposure.T)
        )
        return program

    return fitted._replace(
        predict=lambda x: fitted.predict(x) - centred(x) @ exposure, export=export
    )
