"""A user's own one-row step, as a transform."""

from collections.abc import Callable, Sequence

from pydantic import Field

from nextrow.engine.program import INPUT, Program
from nextrow.features.sources import source_of
from nextrow.features.transform import Column, FittedTransform, Inputs, Transform

_ALLOWED_MODULES = ("math", "numpy")


class OwnStep(Transform):
    """Made by `own_step`. No TOML file can name it, so reading a config never runs code."""

    kind = "own_step"
    source: str
    name: str
    columns: tuple[str, ...] = Field(min_length=1)
    outputs: tuple[str, ...] = Field(min_length=1)
    n_state: int = Field(ge=0)

    def fit(self, inputs: Inputs) -> FittedTransform:
        program = Program(len(inputs.columns))
        added = program.add(
            "user_step", program.take(inputs.places(self.columns)),
            source=self.source, name=self.name, d_out=len(self.outputs), n_state=self.n_state,
            by_symbol=True,
        )  # fmt: skip
        program.add("concat", INPUT, program.activation(added, "finite"))
        return FittedTransform(program, [*inputs.columns, *map(Column, self.outputs)])


def own_step(
    function: Callable[..., None],
    *,
    columns: Sequence[str],
    outputs: Sequence[str],
    n_state: int = 0,
) -> OwnStep:
    """Turn `function(row, day, state, out)` into a transform that appends `outputs`.

    It is called for each row in time order, in training and in serving alike, so it cannot look
    ahead. Its source goes into the bundle. It may use numpy, math, plain constants and other such
    functions, and must be something that numba compiles.

    Parameters
    ----------
    columns : names
        What `row` holds, as float32. Missing values are NaN unless a fill comes earlier.
    outputs : names
        What the function writes into `out`. Anything left unwritten is missing.
    n_state : int
        The length of `state`, a float64 array that starts as zeros and is kept between rows.
        Where rows come in steps, each symbol has a state of its own.
    """
    plain = getattr(function, "py_func", function)
    values = {"columns": columns, "outputs": outputs, "n_state": n_state, "name": plain.__name__}
    source = source_of(plain, _ALLOWED_MODULES)
    return OwnStep.parse({"source": source, **values}, f"the step {plain.__name__!r}")
