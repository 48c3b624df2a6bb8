"""Put models that were trained elsewhere in a bundle."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nextrow.datasets.bundles import Bundle
from nextrow.datasets.schema import Schema
from nextrow.engine.columns import some_of
from nextrow.engine.ensemble import Blend, Member
from nextrow.engine.errors import NextrowError, UnsupportedModelError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.optimise import use_int16
from nextrow.engine.program import INPUT, Program
from nextrow.features.transform import Column, places_of
from nextrow.io.files import PathLike, replacing
from nextrow.models.export.models import export_model


def make_bundle(
    models: Mapping[str, Any],
    features: Sequence[str],
    out: PathLike | None = None,
    *,
    logits: Collection[str] = (),
    fill: Sequence[float] | None = None,
    keep: float = 0.6,
    threshold: float | None = None,
    last_day_seen: int | None = None,
    sample: Any = None,
) -> Bundle:
    """Blend your own Torch, Keras, LightGBM and XGBoost models into a bundle.

    Parameters
    ----------
    models : dict
        For each family, a model or a list of models that give the same labels.
    features : names
        What a row holds, in the order that the models expect.
    out : path, optional
        A folder to save it in.
    logits : names
        The families whose outputs still need a sigmoid.
    fill : numbers, optional
        What nets get for each missing feature. By default, the previous day's mean. Boosters
        get missing values as they are.
    threshold : float, optional
        By default 0.5, and then every member must give probabilities.
    last_day_seen : int, optional
        The last day behind any model. Without it, no replay calls a day out of sample.
    sample : (n, n_features) array-like, optional
        Typical rows, which let nets use the faster int16 weights; see `compile_model`.
    """
    features = list(features)
    if unknown := [name for name in logits if name not in models]:
        raise NextrowError(f"logits names {some_of(unknown)}, which models lacks")
    rows = (
        np.random.default_rng(0).random((256, len(features)))
        if sample is None
        else np.asarray(sample)
    )
    members = []
    for family, group in models.items():
        for i, model in enumerate(group if isinstance(group, list | tuple) else [group]):
            transforms, program = _programs(model, features, fill)
            if family in logits:
                program.activation(program.output, "sigmoid")
            inputs = Machine(Tables(transforms)).answer(rows)
            outputs = Machine(Tables(program)).answer(inputs)
            if threshold is None and not ((outputs >= 0) & (outputs <= 1)).all():
                raise NextrowError(
                    f"{family!r} gives values outside 0 to 1; list it in logits, or set threshold"
                )
            program = program if sample is None else use_int16(program, inputs)
            members.append(Member(f"{family}, model {i}", family, transforms, program))

    schema = Schema(features=tuple(features))
    blend = Blend(keep, threshold=0.5 if threshold is None else threshold)
    bundle = Bundle(members, blend, schema.model_dump(), last_day_seen)
    if out is not None:
        with replacing(Path(out)) as draft:
            bundle.save(draft)
    return bundle


def _programs(
    model: Any, features: list[str], fill: Sequence[float] | None
) -> tuple[Program, Program]:
    export, transforms = export_model(model, len(features)), Program(len(features))
    if export.categories:
        raise UnsupportedModelError("a bundle's rows are numbers; train on the categories' codes")
    if export.classes is not None and len(export.classes) > 2:
        raise UnsupportedModelError("a bundle blends the chance of a gain, not several classes")
    if export.names:
        transforms.take(places_of(export.names, [*map(Column, features)]))
    elif export.is_net and fill is None:
        transforms.add("past_day_mean", INPUT, n_days=1, decay=0)
    elif export.is_net:
        transforms.add("coalesce", INPUT, transforms.constant(np.full(len(features), fill)))
    return transforms, export.program
