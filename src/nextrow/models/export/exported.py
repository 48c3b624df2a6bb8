"""What is read from somebody's model."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from nextrow.engine.program import Program


class Export(NamedTuple):
    """A model's program, and what is needed to answer as the model does.

    Attributes
    ----------
    own_outputs : function
        What the model itself gives where the program does: an array, or a tuple, list or dict of
        them, which the program lays side by side.
    names : list of str, optional
        The columns that it was fitted on.
    categories : dict
        For each column that was categorical in a frame, the labels that its codes stand for.
    classes : array, optional
        If `predict` gives a class, and the program its probabilities.
    has_probabilities : bool
        False for a classifier whose program only ranks the classes.
    frame_labels : list of lists, optional
        LightGBM's labels, which go to a frame's category columns in their order.
    precision : float
        How far the model's own arithmetic may be from float32, as a share of its outputs.
    """

    program: Program
    own_outputs: Callable[[np.ndarray], Any]
    names: list[str] | None = None
    categories: dict[int, list[Any]] | None = None
    classes: np.ndarray | None = None
    has_probabilities: bool = True
    frame_labels: list[list[Any]] | None = None
    precision: float = 1e-3
    example: Any = None  # of its own outputs, which shows their nesting and shapes

    @property
    def is_net(self) -> bool:
        return all(node.op != "forest" for node in self.program.nodes)


def leaves(outputs: Any) -> list[Any]:
    """The arrays in nested tuples, lists and dicts. A dict's go by its sorted keys."""
    if isinstance(outputs, Mapping):
        outputs = [outputs[key] for key in sorted(outputs, key=str)]
    if isinstance(outputs, tuple | list):
        return [leaf for part in outputs for leaf in leaves(part)]
    return [] if outputs is None else [outputs]


def nested_like(outputs: Any, values: Iterator[Any]) -> Any:
    """The reverse of `leaves`."""
    if isinstance(outputs, Mapping):
        parts = {key: nested_like(outputs[key], values) for key in sorted(outputs, key=str)}
        return {key: parts[key] for key in outputs}
    if isinstance(outputs, tuple | list):
        rebuilt = getattr(outputs, "_make", list if isinstance(outputs, list) else tuple)
        return rebuilt([nested_like(part, values) for part in outputs])
    return None if outputs is None else next(values)
