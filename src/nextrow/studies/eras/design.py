"""A model's inputs: the centred features, and then their squares, cubes and products."""

from collections.abc import Callable, Sequence

import numpy as np

from nextrow.engine.program import INPUT, Program
from nextrow.features.column_scaler import ColumnScaler
from nextrow.studies.eras.matrix import MIDDLE_CODE
from nextrow.studies.eras.panel import chunks, sample

# The features to multiply: (2, 7) is a product, and (4, 4, 4) a cube.
Term = tuple[int, ...]

_SAMPLE_CELLS = 10_000_000
_MOST_DEVIATIONS = 5


def term_name(term: Term, names: Sequence[str]) -> str:
    """
    >>> term_name((0, 1), "ab"), term_name((1, 1, 1), "ab")
    ('a * b', 'b^3')
    """
    if len(set(term)) == 1:
        return f"{names[term[0]]}^{len(term)}"
    return " * ".join(names[place] for place in term)


class Design:
    """Fitted on `rows` alone, and then applied to any rows of `features`.

    Floats are standardised and clipped, and a missing one becomes the mean. Codes from 0 to 4 are
    only centred, on a whole number, so that they and their cubes still fit in int8.
    """

    def __init__(self, features: np.ndarray, rows: np.ndarray, terms: Sequence[Term] = ()) -> None:
        self._features, self._terms = features, terms
        self.width = features.shape[1] + len(terms)
        self._is_coded = features.dtype == np.int8
        values = features[sample(rows, _SAMPLE_CELLS // self.width)]
        self._scaler = ColumnScaler.fit(values, np.float32)
        if self._is_coded:
            self._centre = self._scaler.mean.round().astype(np.int8)
        else:
            self._term_scaler = ColumnScaler.fit(products(self._centred(values), terms), np.float32)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        inputs, d = np.empty((len(rows), self.width), self._features.dtype), self._features.shape[1]
        for chunk in chunks(*inputs.shape):
            inputs[chunk, :d] = centred = self._centred(self._features[rows[chunk]])
            terms = products(centred, self._terms)
            inputs[chunk, d:] = terms if self._is_coded else self._term_scaler(terms)
        return inputs

    def through(self, function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """A function of these rows' inputs, a chunk at a time."""
        return np.concatenate([function(self(rows[c])) for c in chunks(len(rows), self.width)])

    def before(self, model: Program) -> Program:
        """A program from raw features to this model's answer, with the arithmetic of a call."""
        program, ones = Program(d := self._features.shape[1]), np.ones(d)

        def by(op: str, source: int, values: np.ndarray) -> int:
            return program.add(op, source, program.constant(values))

        def standard(source: int, scaler: ColumnScaler) -> int:
            return by("divide", by("subtract", source, scaler.mean), scaler.deviation)

        if self._is_coded:
            centred = by("subtract", by("coalesce", INPUT, MIDDLE_CODE * ones), self._centre)
        else:
            limits = {"low": -_MOST_DEVIATIONS * ones, "high": _MOST_DEVIATIONS * ones}
            centred = program.add(
                "clip", by("coalesce", standard(INPUT, self._scaler), 0 * ones), **limits
            )
        if self._terms:
            # A product of two takes a one as its third factor.
            factors = by("concat", centred, ones[:1])
            first, second, third = (
                program.take([(*term, d)[k] for term in self._terms], factors) for k in range(3)
            )
            terms = program.add("multiply", first, program.add("multiply", second, third))
            if not self._is_coded:
                terms = standard(terms, self._term_scaler)
            centred = program.add("concat", centred, terms)
        program.attach(model, centred)
        return program

    def _centred(self, values: np.ndarray) -> np.ndarray:
        return values - self._centre if self._is_coded else self._scaler(values, _MOST_DEVIATIONS)


def products(inputs: np.ndarray, terms: Sequence[Term]) -> np.ndarray:
    """(n, n_terms), of the inputs' type."""
    first, second = (inputs.take([term[k] for term in terms], axis=1) for k in (0, 1))
    cubes = [place for place, term in enumerate(terms) if len(term) == 3]
    second[:, cubes] *= first[:, cubes]
    return first * second
