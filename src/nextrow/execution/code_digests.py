"""Fingerprints of a user's own code, so that a job is reused exactly while that code stands.

Code in a script or a notebook travels to the worker by value, and is part of the job's key. Code
in modules is imported there, so the worker notes which files it loaded.
"""

import dis
import hashlib
import io
import pickle
import time
import uuid
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel

from nextrow.io.files import digest
from nextrow.user_code import own_modules

_UNDESCRIBABLE = (pickle.PicklingError, TypeError, ValueError, AttributeError, RecursionError)
_worker_began = 0.0


def note_worker_start() -> None:
    """Say that none of the user's modules has been imported yet."""
    global _worker_began
    _worker_began = _worker_began or time.time()


def is_ours(module: str) -> bool:
    return module.startswith("nextrow.")


def value_digest(value: Any) -> str:
    """The same in every process, until the value, or code that it carries, changes."""
    stream = io.BytesIO()
    try:
        _Describer(stream).dump(value)
    except _UNDESCRIBABLE:
        # What cannot be described cannot be recognised, so it is never reused.
        return uuid.uuid4().hex
    return hashlib.sha256(stream.getvalue()).hexdigest()


def modules_of(value: Any) -> frozenset[str]:
    """The modules of the classes and functions that a value holds or refers to."""
    describer = _Describer(io.BytesIO())
    with suppress(*_UNDESCRIBABLE):
        describer.dump(value)
    return frozenset(describer.modules)


def loaded_modules() -> dict[str, str]:
    """The digest of each of the user's modules in this process, by its file."""
    return {
        # After an edit, the file no longer shows what was loaded. Only a worker knows its age.
        str(file): digest(file) if file.stat().st_mtime < _worker_began else "edited meanwhile"
        for file in own_modules()
    }


def are_unchanged(modules: dict[str, str]) -> bool:
    """Whether what `loaded_modules` once gave still holds."""
    files = {Path(name): known for name, known in modules.items()}
    return all(file.is_file() and digest(file) == known for file, known in files.items())


class _Describer(pickle.Pickler):
    """Writes what code does, and leaves out where it stands. The result is never loaded."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self._seen: dict[Any, int] = {}
        self.modules: set[str] = set()
        self.fast = True  # Otherwise the bytes depend on which equal values are one object.

    def persistent_id(self, value: Any) -> Any:
        # Sets never reach `reducer_override`, and their order differs among processes.
        is_set = isinstance(value, set | frozenset)
        return sorted(map(value_digest, value)) if is_set else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType):
            bases = [base for base in getattr(value, "__mro__", ()) if is_ours(base.__module__)]
            self.modules |= {str(part.__module__) for part in (value, *bases)}
        parts = self._parts(value)
        return NotImplemented if parts is None else (tuple, (parts,))

    def _parts(self, value: Any) -> list[Any] | None:
        if isinstance(value, BaseModel):
            return [type(value), dict(value), value.__pydantic_private__]
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property):
            return [value.fget]
        if not isinstance(value, type | FunctionType):
            return [value.py_func] if hasattr(type(value), "overloads") else None
        if value.__module__ != "__main__" and "<locals>" not in value.__qualname__:
            return None
        if value in self._seen:
            return [self._seen[value]]
        self._seen[value] = len(self._seen)
        if isinstance(value, type):
            return [value.__name__, value.__bases__, _members(value)]
        used = {n: value.__globals__[n] for n in _globals(value.__code__) if n in value.__globals__}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, used, cells]


def _members(cls: type) -> dict[str, Any]:
    """Without what Python and pydantic add to a class."""
    return {
        name: member
        for name, member in vars(cls).items()
        if (isinstance(member, FunctionType) and name != "model_post_init")
        or not name.startswith(("__", "_abc_", "model_"))
    }


def _globals(code: CodeType) -> list[str]:
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = [step.argval for step in dis.get_instructions(code) if step.opname in loads]
    inner = [
        name for part in code.co_consts if isinstance(part, CodeType) for name in _globals(part)
    ]
    return names + inner
