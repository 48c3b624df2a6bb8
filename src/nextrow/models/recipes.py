"""What can be done around any learner's fit, such as a model for each side."""

from dataclasses import replace

import numpy as np

from nextrow.engine.errors import NextrowError, UnsupportedModelError
from nextrow.engine.program import INPUT, Program
from nextrow.features.transform import places_of
from nextrow.models.learner import Examples, Fitted, Learner, Training
from nextrow.models.library_programs import library_program, require_rows_apart

_EXPOSURE_ROWS, _APART_ROWS = 100_000, 64
_LEAST_RECENCY = 1e-9


def fit_recipe(learner: Learner, training: Training) -> Fitted:
    """The result can always be exported."""
    if learner.recency_days:
        training = replace(training, train=_by_recency(training.train, learner.recency_days))
    fitted = (_fit_sides if learner.per_side else _fit_servable)(learner, training)
    return _neutralized(fitted, training, learner.neutralize) if learner.neutralize else fitted


def _by_recency(train: Examples, half_life: float) -> Examples:
    """Age is counted in days that have rows. The weights keep their mean."""
    day = np.append(0, np.cumsum(np.diff(train.day) != 0))
    weights = train.weights * np.exp2((day - day[-1]) / half_life).clip(_LEAST_RECENCY)
    return train._replace(
        weights=np.float32(train.weights.mean() / weights.mean()) * weights.astype(np.float32)
    )


def _fit_servable(learner: Learner, training: Training) -> Fitted:
    """What the engine cannot compile is left to its library."""
    fitted = learner.fit(training)

    def predict(features: np.ndarray) -> np.ndarray:
        predictions = np.asarray(fitted.predict(features))
        shape = len(features), training.n_targets
        if predictions.shape not in (shape, shape[: 1 if shape[1] == 1 else 2]):
            raise NextrowError(f"its predict gave shape {predictions.shape}, and must give {shape}")
        return predictions.reshape(shape)

    def export() -> Program:
        try:
            program = fitted.export()
        except UnsupportedModelError:
            sizes = training.n_features, training.n_targets
            program = library_program(fitted.predict, *sizes, learner.framework)
        if any(node.op == "library" for node in program.nodes):
            rows = training.train.features
            require_rows_apart(program, rows[:: 1 + len(rows) // _APART_ROWS])
        return program

    return fitted._replace(predict=predict, export=export)


def _fit_sides(learner: Learner, training: Training) -> Fitted:
    (side,) = places_of([str(learner.per_side)], training.columns)

    def on_side(examples: Examples, positive: bool) -> Examples:
        rows = np.flatnonzero((examples.features[:, side] > 0) == positive)
        if len(rows) < 2:
            raise NextrowError(f"per_side needs rows on both sides of zero in {learner.per_side!r}")
        return examples.take(rows)

    def fit_side(positive: bool) -> Fitted:
        stop = training.stop and on_side(training.stop, positive)
        train, checkpoint = (
            on_side(training.train, positive),
            training.checkpoint.part(f"{positive}"),
        )
        # A score needs all the stopping rows, so each side stops on its loss.
        half = replace(training, train=train, stop=stop, stop_score=None, checkpoint=checkpoint)
        return _fit_servable(learner, half)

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
