"""The settings of a run, from a preset or a TOML file."""

import fnmatch
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Union

import tomli_w
from pydantic import (
    Field,
    InstanceOf,
    NonNegativeFloat,
    PlainSerializer,
    PositiveFloat,
)

from nextrow.competitions.competition import Competition
from nextrow.competitions.registry import starting_configs
from nextrow.datasets.schema import DataOptions
from nextrow.engine.errors import SettingsError
from nextrow.features.busy import Busy
from nextrow.features.formulas import Formulas
from nextrow.features.own_features import OwnFeatures
from nextrow.features.targets import Task
from nextrow.features.transform import Transform
from nextrow.io.files import PathLike
from nextrow.metrics.metric import Metric
from nextrow.metrics.portfolio import PortfolioTerms
from nextrow.models.learner import Learner
from nextrow.models.registry import LEARNERS, AnyLearner
from nextrow.settings import Overrides, Settings, override_pairs, read_toml

PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "presets").glob("*.toml"))}

DEFAULT_PRESET = "quick"

Condition = Literal[
    "competition_columns", "competition_days", "competition_size",
    "values", "steps", "intraday", "ranks",
]  # fmt: skip
OwnFeaturesInstance = Annotated[InstanceOf[OwnFeatures], PlainSerializer(lambda f: f.model_dump())]
ConfigSource = Union["Config", Mapping[str, Any], PathLike, None]

_FOLD_SIZES = (
    "validation.holdout_days",
    "validation.n_folds",
    "validation.train_days",
    "validation.valid_days",
)
REFIT_ON_ALL_DAYS = {"validation.holdout_days": 0, "serve": "refit"}


class FoldDays(Settings):
    """A fold's first and last training day, and its first and last validation day."""

    train: tuple[int, int]
    valid: tuple[int, int]


class Validation(Settings):
    """How the days are shared out.

    Attributes
    ----------
    holdout_days : int, optional
        By default, a fifth of the days. With 0, the bundle is trained on all of them.
    valid_days : int, optional
        By default, 33 in each 500 days before the hold-out.
    train_days : int, optional
        Walk forward: each fold, and the refit, uses only this many of its latest days.
    gap : int
        Days between any two parts. It is lengthened to the label horizon if that is longer.
    stop_share : float
        The tail of a fold's training days that early stopping watches.
    folds : list, optional
        Explicit days, instead of `n_folds` and `valid_days`.
    """

    n_folds: int = Field(default=3, ge=1)
    gap: int = Field(default=10, ge=0)
    valid_days: int | None = Field(default=None, ge=1)
    train_days: int | None = Field(default=None, ge=1)
    holdout_days: int | None = Field(default=None, ge=0)
    stop_share: float = Field(default=0.12, gt=0, lt=1)
    folds: tuple[FoldDays, ...] | None = Field(default=None, min_length=1)


class Online(Settings):
    """How a bundle learns from labels as they are revealed.

    Attributes
    ----------
    use : {"tuned", "always", "never"}
        "tuned" serves the best setting only if, on the folds, choosing by earlier days gained on
        later ones by more than luck explains.
    kinds : list of {"linear", "steps", "refits"}
        What the folds try: a linear correction, gradient steps on nets, and refits of boosters.
    half_lives, ridges : lists
        For the linear correction. The folds try every pair; see `Updates`.
    learning_rates : list
        For the steps. There are `n_steps` a day, and the net that is served follows them by
        `step_share`; see `GradientSteps`.
    refit_days : list
        For the refits: the days between them.
    """

    use: Literal["tuned", "always", "never"] = "tuned"
    kinds: tuple[Literal["linear", "steps", "refits"], ...] = ("linear", "steps", "refits")
    learning_rates: tuple[PositiveFloat, ...] = Field(default=(5e-4, 2e-3, 8e-3), min_length=1)
    n_steps: int = Field(default=3, ge=1)
    step_share: float = Field(default=0.4, gt=0, le=1)
    refit_days: tuple[Annotated[int, Field(ge=1)], ...] = Field(default=(2, 12), min_length=1)
    half_lives: tuple[PositiveFloat, ...] = Field(default=(3, 10, 30, 200), min_length=1)
    ridges: tuple[PositiveFloat, ...] = Field(default=(10, 100, 1e3, 1e4, 1e5, 1e6), min_length=1)


class Config(Settings):
    """Everything that decides a run's result, apart from the data itself.

    Attributes
    ----------
    models : dict
        A learner for each family of the ensemble.
    formulas : dict
        Features for every model, by name: each a formula's text, or what `own_features` gives.
    metric : str or Metric, optional
        What the run is judged by. By default the competition's, else utility or R².
    competition : slug or Competition, optional
        Whose layout, metric and limits apply. By default, it is recognised from the data.
    task : {"classification", "regression"}, optional
        Trades come from classifiers unless this is "regression". Values come from regressors.
    loss : {"squared", "huber", "absolute"}, optional
        What regressors minimise, if not the loss that suits the metric.
    seeds : list of int
        Each family is refitted once for each seed. The folds use the first `n_fold_seeds`.
    serve : {"refit", "folds"}
        Whether the bundle holds the refitted models or the folds' own.
    weights : dict or "out_of_fold", optional
        Each family's weight in the blend, by hand or fitted. By default, the middle mean.
    auto_features : bool
        Give every model formulas that suit the table's shape, unless there are `formulas`.
    calibrate : bool
        Scale the blend to fit its out-of-fold labels, where the metric is a squared error.
    minutes : float, optional
        Use fewer folds and seeds if the last fold shows that all would take longer than this.
    bundle : bool
        Without a bundle, the hold-out is scored by the frameworks, and models need not export.
    baseline : bool
        Whether the report holds the run against a ridge regression on the table's own columns.
    threshold : float or "out_of_fold", optional
        By default, 0.5 for classification and 0 for regression.
    threshold_side : str, optional
        Choose one threshold for rows where this feature is above zero, and one for the rest.
    when : dict
        Settings that apply only to some data or metrics; see `conditions_of`.
    """

    data: DataOptions = DataOptions()
    validation: Validation = Validation()
    models: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], AnyLearner] = Field(min_length=1)
    formulas: dict[str, str | OwnFeaturesInstance] = Field(default_factory=dict)
    metric: str | Annotated[InstanceOf[Metric], PlainSerializer(lambda m: m.name)] | None = None
    competition: (
        str | Annotated[InstanceOf[Competition], PlainSerializer(lambda c: c.slug)] | None
    ) = None
    task: Task | None = None
    loss: Literal["squared", "huber", "absolute"] | None = None
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**31)], ...] = Field(default=(0,), min_length=1)
    n_fold_seeds: int = Field(default=1, ge=1)
    serve: Literal["refit", "folds"] = "refit"
    keep: float = Field(default=0.6, gt=0, le=1)
    weights: dict[str, NonNegativeFloat] | Literal["out_of_fold"] | None = None
    auto_features: bool = False
    calibrate: bool = False
    minutes: PositiveFloat | None = None
    bundle: bool = True
    baseline: bool = True
    busy: Busy = Busy()
    online: Online = Online()
    portfolio: PortfolioTerms = PortfolioTerms()
    threshold: float | Literal["out_of_fold"] | None = None
    threshold_side: str | None = None
    when: dict[Condition, dict[str, Any]] = Field(default_factory=dict)

    @property
    def formula_texts(self) -> dict[str, str]:
        return {name: text for name, text in self.formulas.items() if isinstance(text, str)}

    @property
    def features(self) -> tuple[Transform, ...]:
        """`formulas`, as the transforms that come before each model's own."""
        functions = [value for value in self.formulas.values() if not isinstance(value, str)]
        texts = [Formulas(formulas=self.formula_texts)] if self.formula_texts else []
        return (*texts, *functions)

    def learner(self, family: str) -> Learner:
        """The model as its jobs train it."""
        model = self.models[family]
        return model.model_copy(update={"transforms": (*self.features, *model.transforms)})

    def _check_whole(self) -> None:
        """Rules that span keys. They wait for the last override, which may be what mends one."""
        regimes = {learner.regime for learner in self.models.values()}
        if len(set(self.seeds)) < len(self.seeds):
            raise SettingsError("seeds: each may be given once")
        if regimes == {"busy"}:
            raise SettingsError("models: all serve busy rows, and none serves regular ones")
        if self.weights == "out_of_fold" and "busy" in regimes:
            raise SettingsError("weights: with models for busy rows, give the weights by hand")
        if isinstance(self.weights, dict):
            if self.weights.keys() != self.models.keys():
                raise SettingsError(
                    f"weights: it names {', '.join(self.weights) or 'no model'}, and must name "
                    f"each of {', '.join(self.models)}"
                )
            if not any(self.weights.values()):
                raise SettingsError("weights: at least one must be above zero")
        if self.task == "regression" and any(
            getattr(m, "fine_tuning", 0) for m in self.models.values()
        ):
            raise SettingsError("fine_tuning acts on logits, so it needs the classification task")

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(mode="json", exclude_none=True))


def load_config(
    preset: str = DEFAULT_PRESET,
    config: ConfigSource = None,
    overrides: Overrides = (),
    conditions: Collection[Condition] | None = None,
) -> Config:
    """Read `config`, or else the preset, and apply overrides such as "validation.gap=20".

    Given `conditions`, their `when` settings are applied first, so that overrides win.
    """
    source = "the config"
    if config is None and preset not in PRESETS:
        config = starting_configs().get(preset)
    if not isinstance(config, Config | Mapping):
        path = _preset_file(preset) if config is None else Path(config)
        config, source = read_toml(path), str(path)
    if isinstance(config, Config):
        loaded = config
    elif "extends" in config:
        changes = _flattened({key: value for key, value in config.items() if key != "extends"})
        loaded = _overriding(
            load_config(str(config["extends"]), None, (), conditions), changes, source
        )
    else:
        loaded = Config.parse(config, source)
    for condition, table in loaded.when.items():
        # Those that do not apply are still tried, to find a misspelt key on any data.
        changed = loaded
        for key, value in _flattened(table).items():
            if _matches(loaded, key):
                changed = _overridden(changed, key.split("."), value, f"{source}, when.{condition}")
        loaded = changed if condition in (conditions or ()) else loaded
    if conditions is not None:
        loaded = loaded.model_copy(update={"when": {}})
    loaded = _overriding(loaded, override_pairs(overrides))
    loaded._check_whole()
    return loaded


def _preset_file(name: str) -> Path:
    if name not in PRESETS:
        raise SettingsError(
            f"no preset {name!r}; choose one of {', '.join([*PRESETS, *starting_configs()])}"
        )
    return PRESETS[name]


def _flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A TOML table of changes, by dotted key. A table with a `kind` is a whole new model."""
    pairs: dict[str, Any] = {}
    for key, value in table.items():
        is_nested = isinstance(value, Mapping) and "kind" not in value and key != "when"
        pairs |= _flattened(value, f"{prefix}{key}.") if is_nested else {prefix + key: value}
    return pairs


def _overriding(config: Config, changes: dict[str, Any], source: str = "") -> Config:
    """Apply changes, and take out of `when` whatever would later undo them."""
    if "validation.folds" not in changes and any(changes.get(key) for key in _FOLD_SIZES):
        # Sizes given here would be ignored, or contradicted, by a preset's explicit days.
        changes = changes | {"validation.folds": None}
    when = {
        condition: {key: value for key, value in _flattened(table).items() if key not in changes}
        for condition, table in config.when.items()
    }
    config = config.model_copy(update={"when": when})
    for key, value in changes.items():
        config = _overridden(config, key.split("."), value, source or f"setting {key}")
    return config


def _matches(config: Config, key: str) -> bool:
    """False for a pattern whose models the user has removed. Any other key is tried."""
    _, pattern, setting, *_ = *key.split("."), "", ""
    is_known = any(setting in learner.model_fields for learner in LEARNERS.values())
    return "*" not in pattern or not is_known or bool(_named(config.models, pattern, setting))


def _named(values: Mapping[str, Any], pattern: str, setting: str | None) -> list[str]:
    return [
        name
        for name in fnmatch.filter(values, pattern)
        if setting is None or setting in getattr(type(values[name]), "model_fields", ())
    ]


def _overridden(parent: Any, path: list[str], value: Any, source: str) -> Any:
    """A copy with one value changed. A pattern such as `*` names each model that has the key."""
    if not path:
        return value
    if not isinstance(parent, Settings | dict | None):
        raise SettingsError(f"{source}: unknown key {path[0]!r}")
    values, (key, *rest) = dict(parent or {}), path
    keys = _named(values, key, rest[0] if rest else None) if "*" in key else [key]
    is_removal = value is None and isinstance(parent, dict)
    if not keys or ((rest or is_removal) and not set(keys) <= values.keys()):
        known = ", ".join(values)
        raise SettingsError(f"{source}: unknown key {'.'.join(path[:2])!r}; there are {known}")
    values |= {key: _overridden(values.get(key), rest, value, source) for key in keys}
    if isinstance(parent, Settings):
        return type(parent).parse(values, source)
    return {key: child for key, child in values.items() if child is not None}
