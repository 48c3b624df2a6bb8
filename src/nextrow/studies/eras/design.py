"""A model's inputs: the centred features, and then their squares, cubes and products."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np

from nextrow.engine.program import INPUT, Program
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
        self._centre, self._scale = moments(values)
        if self._is_coded:
            self._centre = self._centre.round().astype(np.int8)
        else:
            self._term_centre, self._term_scale = moments(products(self._centred(values), terms))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        inputs, d = np.empty((len(rows), self.width), self._features.dtype), len(self._centre)
        for chunk in chunks(*inputs.shape):
            inputs[chunk, :d] = centred = self._centred(self._features[rows[chunk]])
            terms = products(centred, self._terms)
            inputs[chunk, d:] = (
                terms if self._is_coded else (terms - self._term_centre) / self._term_scale
            )
        return inputs

    def through(self, function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """A function of these rows' inputs, a chunk at a time."""
        return np.concatenate([function(self(rows[c])) for c in chunks(len(rows), self.width)])

    def before(self, model: Program) -> Program:
        """A program from raw features to this model's answer, with the arithmetic of a call."""
        program, ones = Program(d := len(self._centre)), np.ones(len(self._centre))

        def by(op: str, source: int, values: np.ndarray) -> int:
            return program.add(op, source, program.constant(values))

        if self._is_coded:
            centred = by("subtract", by("coalesce", INPUT, MIDDLE_CODE * ones), self._centre)
        else:
            standard = by("divide", by("subtract", INPUT, self._centre), self._scale)
            limits = {"low": -_MOST_DEVIATIONS * ones, "high": _MOST_DEVIATIONS * ones}
            centred = program.add("clip", by("coalesce", standard, 0 * ones), **limits)
        if self._terms:
            # A product of two takes a one as its third factor.
            factors = by("concat", centred, ones[:1])
            first, second, third = (
                program.take([(*term, d)[k] for term in self._terms], factors) for k in range(3)
            )
            terms = program.add("multiply", first, program.add("multiply", second, third))
            if not self._is_coded:
                terms = by("divide", by("subtract", terms, self._term_centre), self._term_scale)
            centred = program.add("concat", centred, terms)
        program.attach(model, centred)
        return program

    def _centred(self, values: np.ndarray) -> np.ndarray:
        if self._is_coded:
            return values - self._centre
        standard = np.nan_to_num((values - self._centre) / self._scale, copy=False)
        return standard.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)


def products(inputs: np.ndarray, terms: Sequence[Term]) -> np.ndarray:
    """(n, n_terms), of the inputs' type."""
    first, second = (inputs.take([term[k] for term in terms], axis=1) for k in (0, 1))
    cubes = [place for place, term in enumerate(terms) if len(term) == 3]
    second[:, cubes] *= first[:, cubes]
    return first * second


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and spread. One with nothing to measure gets 0 and 1."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        mean = np.asarray(np.nanmean(values, axis=0, dtype=np.float64), np.float32)
        spread = np.nanstd(values, axis=0, dtype=np.float64).astype(np.float32)
    return np.nan_to_num(mean), np.where(spread > 0, spread, 1)
