"""The settings of a run, from a preset or a TOML file."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from nextrow.data.schema import DataOptions
from nextrow.engine.errors import NextrowError
from nextrow.features.targets import Task
from nextrow.files import PathLike
from nextrow.learners.registry import AnyLearner
from nextrow.settings import Settings

PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "presets").glob("*.toml"))}

Overrides = Mapping[str, Any] | Iterable[str]


class Validation(Settings):
    """How the days are shared out.

    Attributes
    ----------
    holdout_days : int, optional
        By default, a fifth of the days. With 0, the bundle is trained on all of them.
    valid_days : int, optional
        By default, 33 in each 500 days before the hold-out.
    gap : int
        Days between any two parts. It is lengthened to the label horizon if that is longer.
    stop_share : float
        The tail of a fold's training days that early stopping watches.
    """

    n_folds: int = Field(default=3, ge=1)
    gap: int = Field(default=10, ge=0)
    valid_days: int | None = Field(default=None, ge=1)
    holdout_days: int | None = Field(default=None, ge=0)
    stop_share: float = Field(default=0.12, gt=0, lt=1)


class Config(Settings):
    """Everything that decides a run's result, apart from the data itself.

    Attributes
    ----------
    models : dict
        A learner for each family of the ensemble.
    seeds : list of int
        Each family is refitted once for each seed. The folds use the first `n_fold_seeds`.
    serve : {"refit", "folds"}
        Whether the bundle holds the refitted models or the folds' own.
    threshold : float, optional
        By default, 0.5 for classification and 0 for regression.
    """

    data: DataOptions = DataOptions()
    validation: Validation = Validation()
    models: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], AnyLearner] = Field(min_length=1)
    task: Task = "classification"
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**31)], ...] = Field(default=(0,), min_length=1)
    n_fold_seeds: int = Field(default=1, ge=1)
    serve: Literal["refit", "folds"] = "refit"
    keep: float = Field(default=0.6, gt=0, le=1)
    threshold: float | None = None

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("each seed may be given once")
        return seeds


def load_config(
    preset: str = "quick",
    config: Config | Mapping[str, Any] | PathLike | None = None,
    overrides: Overrides = (),
) -> Config:
    """Read `config`, or else the preset, and apply overrides such as "validation.gap=20"."""
    if config is None and preset not in PRESETS:
        raise NextrowError(f"no preset {preset!r}; choose one of {', '.join(PRESETS)}")
    if not isinstance(config, Config | Mapping):
        path = PRESETS[preset] if config is None else Path(config)
        try:
            config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise NextrowError(f"{path}: cannot read it as TOML: {error}") from None
        config = Config.parse(config, str(path))
    loaded = config if isinstance(config, Config) else Config.parse(config, "the config")
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_parse_override, overrides)
    for key, value in pairs:
        loaded = _overridden(loaded, key.split("."), value, f"setting {key}")
    return loaded


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise NextrowError(f"cannot read the setting {text!r}; write it as KEY=VALUE")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), None if value.strip().lower() == "none" else value.strip()


def _overridden(parent: Any, path: list[str], value: Any, source: str) -> Any:
    """A copy with one value changed. `*` stands for each model that has the key after it."""
    if not path:
        return value
    if not isinstance(parent, Settings | dict):
        raise NextrowError(f"{source}: unknown key {path[0]!r}")
    values, (key, *rest) = dict(parent), path
    keys = [key]
    if key == "*" and rest:
        keys = [
            k for k, child in values.items() if rest[0] in getattr(type(child), "model_fields", ())
        ]
    if rest and not (keys and set(keys) <= values.keys()):
        raise NextrowError(
            f"{source}: unknown key {'.'.join(path[:2])!r}; there are {', '.join(values)}"
        )
    values |= {key: _overridden(values.get(key), rest, value, source) for key in keys}
    if isinstance(parent, Settings):
        return type(parent).parse(values, source)
    return {key: child for key, child in values.items() if child is not None}
