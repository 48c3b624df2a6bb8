"""Columns whose numbers are names."""

import numpy as np
from pydantic import Field

from nextrow.engine.program import INPUT, Program
from nextrow.features.transform import Column, FittedTransform, Inputs, Transform


class Categories(Transform):
    """Replace each column by a code for its value, which a net may embed.

    Values that training did not see, rare ones past `most_codes` and missing ones share code 0.
    """

    kind = "categories"
    columns: tuple[str, ...] = Field(min_length=1)
    most_codes: int = Field(default=100, ge=1)

    def fit(self, inputs: Inputs) -> FittedTransform:
        program, columns = Program(len(inputs.columns)), list(inputs.columns)
        order, parts = np.arange(len(columns)), [INPUT]
        for place in inputs.places(self.columns):
            values = inputs.values[:, place]
            distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            known = np.sort(distinct[np.argsort(-counts, kind="stable")[: self.most_codes]])
            # Each known value gets a bucket one float wide, so those are the odd buckets.
            edges = np.column_stack([known, np.nextafter(known, np.float32(np.inf))]).ravel()
            table = np.zeros((len(edges) + 2, 1))
            table[1:-1:2, 0] = np.arange(1, len(known) + 1)
            bucket = program.add("bucket", program.take([place]), edges=[[*edges, np.inf]])
            code = program.add("embed", bucket, table=table)
            order[place] = len(columns) + len(parts) - 1
            parts.append(program.add("coalesce", code, program.constant([0])))
            columns[place] = Column(columns[place].name, len(known) + 1)
        program.take(order, program.add("concat", *parts))
        return FittedTransform(program, columns)


class OneHot(Transform):
    """Replace each column of codes by a column for each code, for a model with no embedding."""

    kind = "one_hot"

    def fit(self, inputs: Inputs) -> FittedTransform:
        program, plain = Program(len(inputs.columns)), inputs.places()
        if len(plain) == len(inputs.columns):
            return FittedTransform(program, inputs.columns)
        columns, parts = [inputs.columns[j] for j in plain], [program.take(plain)] if plain else []
        for place, (name, n_codes) in enumerate(inputs.columns):
            if n_codes:
                parts.append(program.add("embed", program.take([place]), table=np.eye(n_codes)))
                columns += [Column(f"{name}={code}") for code in range(n_codes)]
        program.add("concat", *parts)
        return FittedTransform(program, columns)
