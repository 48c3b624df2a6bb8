"""Features that are too far from zero for float32, which models compute in."""

import numpy as np

from nextrow.engine.program import INPUT, Program
from nextrow.features.transform import Column, FittedTransform, Inputs, Transform


class Offsets(Transform):
    """Take the schema's offset off each of `columns`. A pipeline adds this where it is needed.

    Those that are `kept` stay, for a transform that needs their true size, and get a shifted copy.
    """

    kind = "offsets"
    columns: tuple[str, ...]
    kept: tuple[str, ...] = ()

    def fit(self, inputs: Inputs) -> FittedTransform:
        schema, d_in = inputs.schema, len(inputs.columns)
        program, columns, order = Program(d_in), list(inputs.columns), list(range(d_in))
        shifted = program.add(
            "offset",
            INPUT,
            columns=[schema.features.index(name) for name in self.columns],
            offsets=np.array([schema.offsets[name] for name in self.columns]),
        )
        for j, name in enumerate(self.columns):
            if name in self.kept:
                order.append(d_in + j)
                columns.append(Column(f"shifted({name})"))
            else:
                order[inputs.places([name])[0]] = d_in + j
        program.take(order, program.add("concat", INPUT, shifted))
        return FittedTransform(program, columns)
