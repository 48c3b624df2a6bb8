"""`make_bundle`: models that were trained elsewhere, served as a run's own are."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nextrow.competitions.competition import Competition
from nextrow.competitions.opening import identify, open_data
from nextrow.competitions.registry import CompetitionSource, competition_metrics, find_competition
from nextrow.datasets.bundles import Bundle
from nextrow.datasets.schema import EQUAL_WEIGHTS, DataOptions, Schema
from nextrow.engine.columns import (
    SYMBOL_ID,
    TIME_ID,
    ColumnPicker,
    category_codes,
    column_key,
    some_of,
)
from nextrow.engine.decision import Decision
from nextrow.engine.ensemble import Blend, Member
from nextrow.engine.errors import NextrowError, SettingsError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.optimise import use_int16
from nextrow.engine.program import INPUT, Program
from nextrow.experiment.preparation import USUAL_METRICS
from nextrow.io.files import PathLike, replacing
from nextrow.metrics.metric import Metric
from nextrow.metrics.registry import find_metric
from nextrow.models.export.models import folds_of
from nextrow.models.outside import Reading, inputs_program, read_model, texts_of


def make_bundle(
    models: Mapping[str, Any],
    features: Sequence[str] | None = None,
    out: PathLike | None = None,
    *,
    data: Any = None,
    metric: str | Metric | None = None,
    competition: CompetitionSource = None,
    decision: Decision | None = None,
    threshold: float | None = None,
    logits: Collection[str] = (),
    fill: Sequence[float] | None = None,
    keep: float = 0.6,
    weights: Mapping[str, float] | None = None,
    last_day_seen: int | None = None,
    sample: Any = None,
    **options: Any,
) -> Bundle:
    """Blend models that you trained yourself into a bundle, to predict, replay or enter.

    What the engine cannot compile is served by its own library.

    Parameters
    ----------
    models : dict
        For each family, a model or a list of models that give the same labels. A model is one that
        `compile_model` takes, any other estimator, or a function of (n, n_features) rows.
    features : names, optional
        What a row holds, in the order that the models expect. By default, those of `data`.
        They may include the time and the symbol.
    out : path, optional
        A folder to save it in.
    data : path, data frame or DayStore, optional
        The table that they were trained on. It shows the keys, the label and the texts.
        Without it, symbols must be whole numbers.
    metric, competition : optional
        As in `run`. They decide whether the bundle answers a value, a trade, a rank or a position.
    decision : Decision, optional
        In place of theirs. A position needs one, for its centre and scale.
    threshold : float, optional
        Of a trade. By default 0.5, and then every member must give probabilities.
    logits : names
        The families whose outputs still need a sigmoid.
    fill : numbers, optional
        What stands for each missing feature in all but trees. By default, a model that cannot take
        missing values gets the previous day's mean.
    keep : float
        The middle share of the values that each stage of the blend averages.
    weights : dict, optional
        Each family's weight, in place of the middle mean of the families.
    last_day_seen : int, optional
        The last day behind any model. Without it, no replay calls a day out of sample.
    sample : (n, n_features) array or frame, optional
        Typical rows, extremes included, which let nets use the faster int16 weights.
    **options
        `target`, `day`, `time`, `symbol` and the other keys of `DataOptions`.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LinearRegression
    >>> table = pd.DataFrame({"date": [1, 1], "ticker": ["A", "B"], "x": [0.0, 1.0], "y": [1, 3]})
    >>> line = LinearRegression().fit(table[["x"]], table["y"])
    >>> make_bundle({"line": line}, data=table, target="y").predict(table)["prediction"].tolist()
    [1.0, 3.0]
    """
    for option, names in (("logits", logits), ("weights", weights or ())):
        if unknown := [name for name in names if name not in models]:
            raise SettingsError(f"{option} names {some_of(unknown)}, which models lacks")
    schema, found = _layout(data, features, options, competition)
    metric = find_metric(
        metric or (found.scoring if found else USUAL_METRICS[schema.purpose]), competition_metrics()
    )
    decision = _decision(decision, metric, threshold)
    features = list(features or schema.features)
    keys, texts = _key_places(features, schema), _texts(features, schema)
    readings = _readings(models, features, texts)
    for reading in readings.values():
        for name, labels in texts_of(reading).items():
            texts[name] = list(dict.fromkeys([*texts.get(name, ()), *labels]))
    is_trade = decision.kind == "trade"
    # The models know the features as they are, so no offset is taken off.
    stored = {
        own: texts[name] for name, own in _own_names(features, schema).items() if name in texts
    }
    changes: dict[str, Any] = {
        "categories": stored,
        "offsets": {},
        "purpose": "trade" if is_trade else "predict",
    }
    for j, is_symbol in keys.items():
        changes |= {"symbols": texts.get(features[j], ())} if is_symbol else {}
    layout = Schema.parse(schema.model_dump() | changes, "the schema").model_dump()

    rows = np.random.default_rng(0).random((256, len(features)))
    if sample is not None:
        rows = np.asarray(
            ColumnPicker(features, category_codes({"categories": texts}))(sample), float
        )
    members = []
    for (family, i), reading in readings.items():
        transforms, program = inputs_program(reading, features, texts, fill), reading.program
        if program.d_out > 1 and (schema.in_steps or not is_trade):
            program.take([0], program.output)  # only a row's trade pools several labels
        if family in logits:
            program.activation(program.output, "sigmoid")
        inputs = Machine(Tables(transforms)).answer(rows)
        outputs = Machine(Tables(program)).answer(inputs)
        wants_chances = is_trade and threshold is None and decision.threshold == 0.5
        if wants_chances and not ((outputs >= 0) & (outputs <= 1)).all():
            raise NextrowError(
                f"{family!r} gives values outside 0 to 1; list it in logits, set threshold, or "
                "give target to predict a number"
            )
        if sample is not None and not schema.in_steps:
            program = use_int16(program, inputs, 1 if is_trade else float(np.abs(outputs).mean()))
        transforms = _after_keys(transforms, keys) if keys else transforms
        members.append(Member(f"{family}, model {i}", family, transforms, program))

    blend = Blend(keep, weights=None if weights is None else dict(weights))
    slug = found.slug if found else None
    bundle = Bundle(
        members,
        blend,
        layout,
        last_day_seen,
        decision=decision,
        metric=metric.name,
        competition=slug,
    )
    if out is not None:
        with replacing(Path(out)) as draft:
            bundle.save(draft)
    return bundle


def _layout(
    data: Any, features: Sequence[str] | None, options: dict[str, Any], named: CompetitionSource
) -> tuple[Schema, Competition | None]:
    """The table's schema, with the features in the order that they were given."""
    given = DataOptions.parse(options, "the options")
    found = None if named is None else find_competition(named)
    if data is not None:
        found = identify(data, given, found)
    whole = (
        found.options.model_copy(update=given.model_dump(exclude_unset=True)) if found else given
    )
    # A model may read the time and the symbol, which a bundle is given apart from the features.
    keys = {column_key(name) for name in (whole.time or TIME_ID, whole.symbol or SYMBOL_ID)}
    values_only = tuple(name for name in features or () if column_key(name) not in keys)
    if data is not None:
        store, found = open_data(
            data, given.changed({"features": values_only} if features else {}), found
        )
        names = tuple(store.schema.features[j] for j in store.feature_places(values_only))
        return store.schema.model_copy(update={"features": names or store.schema.features}), found
    if features is None:
        raise SettingsError("give the features' names, or the data that the models were trained on")
    given = whole
    has_steps = bool(given.symbol or given.time)
    in_steps = given.protocol == "batches" if given.protocol else has_steps
    values = given.model_dump(include={"day", "time", "symbol", "id", "weight"}, exclude_none=True)
    values |= {
        "features": values_only if in_steps else tuple(features),
        "in_steps": in_steps,
        "reveal": None,
    }
    values["purpose"] = given.purpose or ("predict" if given.target else "trade")
    if given.target:
        values = {"weight": EQUAL_WEIGHTS} | values
    if given.labels:
        values["returns"] = given.labels
    return Schema.parse(values, "the options"), found


def _key_places(features: list[str], schema: Schema) -> dict[int, int]:
    """For the place of each feature that is a key: 0 for the time, and 1 for the symbol."""
    keys = [
        column_key(name) if name and schema.in_steps else None
        for name in (schema.time, schema.symbol)
    ]
    return {j: keys.index(key) for j, key in enumerate(map(column_key, features)) if key in keys}


def _own_names(features: list[str], schema: Schema) -> dict[str, str]:
    """What the schema calls each feature that is no key."""
    keys = _key_places(features, schema)
    names = [name for j, name in enumerate(features) if j not in keys]
    if len(names) != len(schema.features):
        raise SettingsError(f"{TIME_ID} and {SYMBOL_ID} can be features only where they are keys")
    return dict(zip(names, schema.features, strict=True))


def _texts(features: list[str], schema: Schema) -> dict[str, list[str]]:
    known = {name: schema.categories.get(own) for name, own in _own_names(features, schema).items()}
    known |= {
        features[j]: schema.symbols for j, key in _key_places(features, schema).items() if key
    }
    return {name: list(labels) for name, labels in known.items() if labels}


def _after_keys(transforms: Program, keys: dict[int, int]) -> Program:
    """The same transforms for a row that lacks the keys, which come from the step."""
    program = Program(transforms.d_in - len(keys))
    values = iter(range(program.d_in))
    order = [program.d_in + keys[j] if j in keys else next(values) for j in range(transforms.d_in)]
    row = program.take(order, program.add("concat", INPUT, program.add("ids", INPUT)))
    program.attach(transforms, row)
    return program


def _decision(given: Decision | None, metric: Metric, threshold: float | None) -> Decision:
    decision = given or metric.decision._replace(threshold=0.5 * (metric.decision.kind == "trade"))
    if decision.kind == "position" and not given:
        raise SettingsError(
            f"{metric.name} scores a position, whose size a prediction does not show; give "
            "decision=nextrow.Decision('position', centre=..., scale=...)"
        )
    if threshold is not None and decision.kind != "trade":
        raise SettingsError(f"threshold is for a trade, and this bundle answers a {decision.kind}")
    return decision if threshold is None else decision._replace(threshold=threshold)


def _readings(
    models: Mapping[str, Any], features: list[str], texts: dict[str, list[str]]
) -> dict[tuple[str, int], Reading]:
    readings = {}
    for family, group in models.items():
        group = group if isinstance(group, list | tuple) else [group]
        for i, model in enumerate(m for each in group for m in folds_of(each) or [each]):
            try:
                readings[family, i] = read_model(model, features, texts)
            except NextrowError as error:
                raise type(error)(f"{family}, model {i}: {error}") from error.__cause__
    return readings
