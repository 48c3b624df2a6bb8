"""The base of everything that a user configures."""

import inspect
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_serializer
from pydantic._internal._model_construction import ModelMetaclass

from nextrow.engine.errors import SettingsError
from nextrow.user_code import import_named, name_of

Overrides = Mapping[str, Any] | Iterable[str]


_PARAMETERS = re.compile(r"^(?:Parameters|Attributes)\n-+\n(.*?)(?=\n\n|\Z)", re.M | re.S)


class _Described(ModelMetaclass):
    """Makes `help()` and tab completion show a class's settings, inherited ones included."""

    @property
    def __signature__(cls) -> inspect.Signature:
        """Pydantic has none until a class is first used, and then lists the oldest field first."""
        fields = cls.model_fields  # type: ignore[attr-defined]
        newest_first = [name for base in cls.__mro__ for name in inspect.get_annotations(base)]
        return inspect.Signature(
            [
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=_default(fields[name])
                )
                for name in sorted(fields, key=newest_first.index)
            ]
        )

    @__signature__.setter
    def __signature__(cls, pydantics: Any) -> None:
        pass

    def __dir__(cls) -> list[str]:
        """Without pydantic's own names, which would fill 500 lines of `help()`."""
        hidden = {*dir(BaseModel), "_abc_impl"}
        return [n for n in super().__dir__() if n not in hidden and not n.startswith("_")]


def _default(field: Any) -> Any:
    return (
        inspect.Parameter.empty
        if field.is_required()
        else field.get_default(call_default_factory=True)
    )


def _with_inherited_settings(cls: type) -> str:
    """The docstring, with those of its bases' settings as "Other Parameters"."""
    bases = [base for base in cls.__mro__[1:] if issubclass(base, Settings)]
    own, inherited = inspect.cleandoc(cls.__doc__ or ""), ""
    known: set[str] = set()
    for base in (cls, *bases):
        section = _PARAMETERS.search(inspect.cleandoc(base.__doc__ or ""))
        for entry in re.split(r"\n(?=\S)", section[1]) if section else ():
            names = set(re.split(" : |\n", entry)[0].split(", "))
            inherited += f"\n{entry}" * (base is not cls and not names <= known)
            known |= names
    if not inherited:
        return own
    text, heading, examples = own.partition("\n\nExamples\n")
    return f"{text}\n\nOther Parameters\n----------------{inherited}{heading}{examples}"


class Settings(BaseModel, metaclass=_Described):
    """Frozen values. An unknown key is refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__doc__ and cls.__module__.startswith("nextrow."):
            cls.__doc__ = _with_inherited_settings(cls)

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str) -> Self:
        """Validate `values`. An error names `source` and each bad key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise SettingsError(f"{source}: " + "; ".join(map(_describe, error.errors()))) from None

    def changed(self, overrides: Overrides) -> Self:
        """A copy with changes by dotted key, such as "terms.fee=0". They are checked together."""
        values = self.model_dump(exclude_unset=True)
        for key, value in override_pairs(overrides).items():
            group, _, name = key.partition(".")
            is_nested = name and isinstance(getattr(self, group, None), Settings)
            values |= {group: values.get(group, {}) | {name: value}} if is_nested else {key: value}
        return self.parse(values, "the settings")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"{path}: cannot read it as TOML: {error}") from None


def override_pairs(overrides: Overrides) -> dict[str, Any]:
    """From a dict, or from texts of KEY=VALUE with the value in TOML."""
    return dict(overrides if isinstance(overrides, Mapping) else map(_parse_override, overrides))


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise SettingsError(f"cannot read the setting {text!r}; write it as KEY=VALUE")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), None if value.strip().lower() == "none" else value.strip()


def _describe(fault: Any) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        return f"unknown key {key!r}"
    if fault["type"] == "value_error":
        return f"{key}: {fault['ctx']['error']}".removeprefix(": ")
    given = "" if fault["type"] == "missing" else f" (got {fault['input']!r})"
    return f"{key}: {fault['msg'].lower()}{given}"


class Kinded(Settings):
    """Settings that a config chooses by `kind`, from a table of the built-in ones."""

    kind: ClassVar[str] = ""

    @model_serializer(mode="wrap")
    def _with_kind(self, dump: Any) -> dict[str, Any]:
        return {"kind": self._kind_name(), **dump(self)}

    @classmethod
    def _kind_name(cls) -> str:
        """A user's class in a module goes by the name that imports it again."""
        is_importable = cls.__module__ != "__main__" and "<locals>" not in cls.__qualname__
        if is_importable and not cls.__module__.startswith("nextrow."):
            return name_of(cls)
        return cls.kind or cls.__name__


def by_kind(kinds: Callable[[], Mapping[str, type[Kinded]]]) -> BeforeValidator:
    """A validator that builds the right class from a table with a `kind`, or a kind alone."""

    def build(value: Any) -> Any:
        if isinstance(value, str):
            value = {"kind": value}
        if not isinstance(value, Mapping):
            return value
        kind, known = value.get("kind"), kinds()
        found = import_named(str(kind)) if ":" in str(kind) else known.get(str(kind))
        if not (isinstance(found, type) and issubclass(found, Kinded)):
            raise ValueError(
                f"the kind is {kind!r}; it must be one of {', '.join(known)}, or name your own "
                "subclass of one as FILE.py:CLASS"
            )
        return found.model_validate({k: v for k, v in value.items() if k != "kind"})

    return BeforeValidator(build)
