"""scikit-learn's scalers, imputers and other transformers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from nextrow.engine.errors import UnsupportedModelError
from nextrow.engine.forest import MISSING_GOES_LEFT
from nextrow.engine.program import INPUT, Program

# For each output, the input column that it rises with. MIXED if it reads several.
MIXED = -1
_LARGEST = 1e25


def name_in_sklearn(model: Any) -> str:
    """Empty for a subclass, which may do anything."""
    return type(model).__name__ if type(model).__module__.startswith("sklearn.") else ""


def as_fitted(model: Any, rows: np.ndarray) -> Any:
    """A frame, if the model was fitted on one."""
    names = getattr(model, "feature_names_in_", None)
    return rows if names is None else pd.DataFrame(rows, columns=names)


def add_step(program: Program, step: Any, node: int, sources: np.ndarray) -> tuple[int, np.ndarray]:
    """Append a fitted transformer, and return its node and the sources of its outputs."""
    name = name_in_sklearn(step)
    if step == "passthrough" or (name == "FunctionTransformer" and step.func is None):
        return node, sources
    if name == "Pipeline":
        for _, inner in step.steps:
            node, sources = add_step(
                program, "passthrough" if inner is None else inner, node, sources
            )
        return node, sources
    if name in _SCALERS:
        return _SCALERS[name](program, step, node), sources
    if name in ("PCA", "TruncatedSVD"):
        is_white = getattr(step, "whiten", False)
        spread = np.sqrt(step.explained_variance_)[:, None] if is_white else 1
        centred = program.affine(node, shift=-getattr(step, "mean_", 0))
        node = program.dense(centred, step.components_ / spread)
        return node, np.full(len(step.components_), MIXED)
    if name and hasattr(step, "get_support"):
        columns = step.get_support(indices=True)
        return program.take(columns, node), sources[columns]
    if name == "SimpleImputer":
        parts = _imputed(program, step, node, sources)
    elif name == "FeatureUnion" and not step.transformer_weights:
        kept = [inner for _, inner in step.transformer_list if inner != "drop"]
        parts = [add_step(program, inner, node, sources) for inner in kept]
    elif name == "ColumnTransformer" and not step.transformer_weights:
        parts = [
            add_step(program, inner, program.take(columns, node), sources[columns])
            for label, inner, _ in step.transformers_
            if inner != "drop" and (columns := step._transformer_to_input_indices[label])
        ]
    else:
        raise UnsupportedModelError(f"the engine lacks the transformer {type(step).__name__}")
    nodes, their_sources = zip(*parts, strict=True)
    return program.add("concat", *nodes), np.concatenate(their_sources)


def _imputed(
    program: Program, step: Any, node: int, sources: np.ndarray
) -> list[tuple[int, np.ndarray]]:
    if not pd.isna(step.missing_values):
        raise UnsupportedModelError("the engine lacks a SimpleImputer of anything but NaN")
    try:
        fills = step.statistics_.astype(float)
    except ValueError:
        raise UnsupportedModelError("the engine lacks a SimpleImputer of text") from None
    kept = np.flatnonzero(~np.isnan(fills))
    filled = program.add("coalesce", program.take(kept, node), program.constant(fills[kept]))
    parts = [(filled, sources[kept])]
    if step.add_indicator and len(marked := step.indicator_.features_):
        values = program.take(marked, node)
        parts.append(
            (program.affine(program.add("at_least", values, values), -1, 1), sources[marked])
        )
    return parts


def _centred(program: Program, node: int, centre: Any, spread: Any) -> int:
    """In two steps, so that a small spread is not lost beside a large centre."""
    node = node if centre is None else program.affine(node, shift=-centre)
    return node if spread is None else program.affine(node, 1 / spread)


def _min_max(program: Program, step: Any, node: int) -> int:
    low, high = np.outer(step.feature_range, np.ones_like(step.scale_))
    node = program.affine(program.affine(node, shift=-step.data_min_), step.scale_, low)
    return program.add("clip", node, low=low, high=high) if step.clip else node


def _max_abs(program: Program, step: Any, node: int) -> int:
    node, ones = _centred(program, node, None, step.scale_), np.ones_like(step.scale_)
    return program.add("clip", node, low=-ones, high=ones) if getattr(step, "clip", False) else node


_SCALERS: dict[str, Callable[[Program, Any, int], int]] = {
    "StandardScaler": lambda p, s, x: _centred(p, x, s.mean_ if s.with_mean else None, s.scale_),
    "RobustScaler": lambda p, s, x: _centred(p, x, s.center_, s.scale_),
    "MinMaxScaler": _min_max,
    "MaxAbsScaler": _max_abs,
}


def pulled_back(
    trees: Program, transform: Callable[[np.ndarray], np.ndarray], sources: np.ndarray, d_in: int
) -> Program:
    """Trees that read raw rows, and answer as `trees` do on transformed ones.

    Running the steps in float32 would now and then round a value across a threshold. So each
    threshold becomes the largest raw value that the steps themselves keep at or below it.
    """
    rounded = {INPUT: False}  # the nodes that hold the row, and whether as float32
    program, numbers = Program(d_in), {INPUT: INPUT}
    for number, node in enumerate(trees.nodes[1:], 1):
        values, source = node.parameters, node.inputs[0]
        if node.op == "concat" and node.inputs == (INPUT,):
            rounded[number], numbers[number] = True, INPUT
            continue
        if node.op == "forest" and source in rounded and values["missing"].max() < 2:
            dtype = np.float32 if rounded[source] else np.float64
            values |= _raw_splits(values, lambda x, t=dtype: transform(x).astype(t), sources, d_in)
        elif rounded.keys() & set(node.inputs):
            raise UnsupportedModelError(
                "the engine lacks, in a pipeline, a number that means missing"
            )
        numbers[number] = program.add(node.op, *(numbers[i] for i in node.inputs), **values)
    return program


def _raw_splits(
    forest: dict[str, np.ndarray], transform: Callable[..., Any], sources: np.ndarray, d_in: int
) -> dict[str, np.ndarray]:
    splits = np.flatnonzero(forest["left"])
    outputs, thresholds = forest["feature"][splits], forest["value"][splits]
    columns = sources[outputs]
    if (columns == MIXED).any():
        raise UnsupportedModelError(
            "the engine lacks trees after a step that mixes columns, as PCA"
        )
    # Each split gets a cell of its own column, so that one call of the steps tries them all.
    lines = pd.Series(columns).groupby(columns).cumcount().to_numpy()
    table = np.zeros((lines.max(initial=0) + 1, d_in))

    def goes_left(values: np.ndarray) -> np.ndarray:
        table[lines, columns] = values
        return transform(table)[lines, outputs] <= thresholds

    def as_floats(keys: np.ndarray) -> np.ndarray:
        """Floats of one sign are in the order of their bits."""
        return np.copysign(np.abs(keys).view(np.float64), keys)

    high = np.full(len(splits), _LARGEST).view(np.int64)
    low = -high
    always, never = goes_left(as_floats(high)), ~goes_left(as_floats(low))
    for _ in range(64):
        middle = (low & high) + ((low ^ high) >> 1)  # their sum would overflow
        is_left = goes_left(as_floats(middle))
        low, high = np.where(is_left, middle, low), np.where(is_left, high, middle)
    filled = transform(np.full((1, d_in), np.nan))[0, outputs]
    raw = {name: forest[name].copy() for name in ("feature", "value", "missing")}
    raw["feature"][:] = 0
    raw["feature"][splits] = columns
    raw["value"][splits] = np.select([always, never], [np.inf, -np.inf], as_floats(low))
    raw["missing"][splits] = np.where(
        np.isnan(filled), forest["missing"][splits], MISSING_GOES_LEFT * (filled <= thresholds)
    )
    return raw
