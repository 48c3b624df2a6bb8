"""Spikes: values that a continuous feature repeats exactly, in a good share of its rows."""

import numpy as np
from pydantic import Field

from nextrow.engine.program import INPUT, Program
from nextrow.features.transform import Column, FittedTransform, Inputs, Transform


def find_spikes(values: np.ndarray, least_share: float) -> tuple[np.ndarray, np.ndarray]:
    """Each column's spike, or NaN if it has none, and the share of rows at its commonest value."""
    spikes, shares = np.full(values.shape[1], np.nan, np.float32), np.zeros(values.shape[1])
    for j, column in enumerate(values.T):
        distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        # A column of two values is a flag, with nothing continuous to stand out from.
        if len(distinct) > 2:
            shares[j] = counts.max() / len(column)
            spikes[j] = distinct[counts.argmax()] if shares[j] >= least_share else np.nan
    return spikes, shares


class SpikeCodes(Transform):
    """Append a code for each feature with a spike: at it, missing, or a bucket of the distance.

    Put it before any fill. Later transforms leave codes alone, and a net may embed them.
    """

    kind = "spike_codes"
    least_share: float = Field(default=0.05, gt=0, le=1)
    most_columns: int = Field(default=42, ge=1)
    n_buckets: int = Field(default=8, ge=1)

    def fit(self, inputs: Inputs) -> FittedTransform:
        program, places = Program(len(inputs.columns)), np.array(inputs.places())
        spikes, shares = find_spikes(inputs.values[:, places], self.least_share)
        found = np.sort(np.argsort(-shares, kind="stable")[: self.most_columns])
        found = found[~np.isnan(spikes[found])]
        if len(found) == 0:
            return FittedTransform(program, inputs.columns)
        edges = []
        for column, spike in zip(inputs.values[:, places[found]].T, spikes[found], strict=True):
            cuts = np.nanquantile(
                column[column != spike], np.arange(1, self.n_buckets) / self.n_buckets
            )
            edges.append(np.sort([*cuts, spike, np.nextafter(spike, np.float32(np.inf))]))
        missing_code = self.n_buckets + 2
        codes = program.add("bucket", program.take(places[found]), edges=edges)
        codes = program.add("coalesce", codes, program.constant([missing_code] * len(found)))
        program.add("concat", INPUT, codes)
        added = [
            Column(f"spike({inputs.columns[j].name})", missing_code + 1) for j in places[found]
        ]
        return FittedTransform(program, inputs.columns + added)
