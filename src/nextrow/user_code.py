"""A user's own classes and functions, named in settings as "module:name" or "file.py:name".

Importing one runs it, so reading settings does that only inside `trusting`.
"""

import pkgutil
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

_TRUSTED_FOLDER: ContextVar[Path | None] = ContextVar("trusted_folder", default=None)
_LIBRARIES = (Path(sysconfig.get_path("stdlib")), Path(__file__).parent)


@contextmanager
def trusting(trust_code: bool = True, folder: Path = Path()) -> Iterator[None]:
    """Let `import_named` import. It looks in `folder`, such as a config's, as well."""
    token = _TRUSTED_FOLDER.set(folder if trust_code else _TRUSTED_FOLDER.get())
    try:
        yield
    finally:
        _TRUSTED_FOLDER.reset(token)


def import_named(name: str) -> Any:
    """What `name` stands for. A failure is a ValueError, which a validator can pass on.

    Examples
    --------
    >>> with trusting():
    ...     import_named("math:sqrt")(4)
    2.0
    """
    if (folder := _TRUSTED_FOLDER.get()) is None:
        raise ValueError(
            f"{name!r} is Python code, which would be imported and run. If you trust it, pass "
            "--trust-code or trust_code=True"
        )
    module, _, attribute = name.rpartition(":")
    places = [folder, Path()]
    if module.endswith(".py"):
        places, module = [(place / module).parent for place in places], Path(module).stem
    # Workers get this path too, and import the module by its name.
    sys.path += [str(p.resolve()) for p in places if str(p.resolve()) not in sys.path]
    try:
        return pkgutil.resolve_name(f"{module}:{attribute}")
    except Exception as error:
        raise ValueError(f"cannot import {name!r}: {type(error).__name__}: {error}") from None


def name_of(value: Any) -> str:
    """What settings call a class or a function."""
    return f"{value.__module__}:{value.__qualname__}"


def own_modules() -> dict[Path, ModuleType]:
    """The user's own modules that have been imported, by their files."""
    modules = [module for module in [*sys.modules.values()] if isinstance(module, ModuleType)]
    files = {Path(vars(module).get("__file__") or ""): module for module in modules}
    return {file: module for file, module in files.items() if is_own(file) and file.is_file()}


def is_own(file: Path) -> bool:
    """Whether a source file belongs to neither Python, nextrow nor an installed package."""
    if not file.is_absolute() or {"site-packages", "dist-packages"} & set(file.parts):
        return False
    return not any(file.is_relative_to(place) for place in _LIBRARIES)
