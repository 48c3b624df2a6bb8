"""The source of a user's function and of all that it needs, as it goes into a bundle."""

import ast
import dis
import inspect
import textwrap
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, ModuleType
from typing import Any

from nextrow.engine.errors import NextrowError


def source_of(function: Callable[..., Any], modules: Sequence[str]) -> str:
    """It may use these modules, plain constants and other such functions."""
    return "\n\n".join(_definitions(function.__name__, function, modules, {}).values())


def _definitions(
    name: str, value: Any, modules: Sequence[str], found: dict[str, str]
) -> dict[str, str]:
    """Add source that defines `name`, and all that it needs, to `found`."""
    value = getattr(value, "py_func", value)
    if name in found:
        return found
    if isinstance(value, ModuleType) and value.__name__.partition(".")[0] in modules:
        found[name] = f"import {value.__name__} as {name}"
    elif inspect.isfunction(value):
        found[name] = _function_source(name, value)
        for needed, its_value in _outside_values(value).items():
            _definitions(needed, its_value, modules, found)
    else:
        try:
            found[name] = f"{name} = {ast.literal_eval(repr(value))!r}"
        except (ValueError, SyntaxError):
            raise NextrowError(
                f"your function uses {name!r}, a {type(value).__name__}, which cannot go into a "
                f"bundle; it may use {', '.join(modules)}, numbers, tuples and other functions"
            ) from None
    return found


def _function_source(name: str, function: Any) -> str:
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    except (OSError, SyntaxError):
        definition = ast.Pass()
    if not isinstance(definition, ast.FunctionDef):
        raise NextrowError(f"cannot find the source of {name!r}; use def, in a file or a notebook")
    definition.name, definition.decorator_list, definition.returns = name, [], None
    for argument in definition.args.args:
        argument.annotation = None
    try:
        defaults = [ast.literal_eval(repr(value)) for value in function.__defaults__ or ()]
    except (ValueError, SyntaxError):
        raise NextrowError(f"the defaults of {name!r} must be plain constants") from None
    definition.args.defaults = [ast.parse(repr(value), mode="eval").body for value in defaults]
    return ast.unparse(definition)


def _outside_values(function: Any) -> dict[str, Any]:
    """The globals and enclosing variables that it reads, in its lambdas and comprehensions too."""

    def names(code: CodeType) -> Iterator[str]:
        yield from (
            step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"
        )
        for inner in code.co_consts:
            yield from names(inner) if isinstance(inner, CodeType) else ()

    known = function.__globals__
    found = {name: known[name] for name in names(function.__code__) if name in known}
    return found | dict(inspect.getclosurevars(function).nonlocals)
