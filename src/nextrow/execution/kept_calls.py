"""Jobs of any shape, whose results are kept so that a study goes on from where it stopped."""

import importlib
import io
import json
import pickle
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nextrow.engine.errors import NextrowError
from nextrow.engine.program import Program
from nextrow.execution.cluster import Backend, open_workers
from nextrow.execution.code_digests import (
    are_unchanged,
    is_ours,
    loaded_modules,
    modules_of,
    value_digest,
)
from nextrow.execution.library_digests import library_digest
from nextrow.execution.tasks import FunctionTask
from nextrow.execution.workers import Workers
from nextrow.io.files import PathLike, creating, digest, digest_of_text
from nextrow.progress import Report

_RESULT, _ARRAYS, _PROOF = "result", "arrays.npz", "proof.json"


class SharedFile(NamedTuple):
    """Large data that jobs read for themselves. Its content is in their keys, and not its place."""

    path: Path
    content: str

    @classmethod
    def at(cls, path: Path) -> "SharedFile":
        return cls(path.absolute(), digest(path))


@dataclass(frozen=True)
class KeptCall:
    """`function(*arguments, n_threads, report)`, which is given each `SharedFile` as its path.

    It may return arrays, programs, plain values, and nextrow's named tuples of those. `libraries`
    names any beside the framework whose version decides the result.
    """

    name: str
    framework: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    libraries: tuple[str, ...] = ()

    @cached_property
    def _values(self) -> list[Any]:
        return [
            self.function,
            *(a.content if isinstance(a, SharedFile) else a for a in self.arguments),
        ]

    @cached_property
    def modules(self) -> frozenset[str]:
        return modules_of(self._values) | {self.framework, *self.libraries}

    @cached_property
    def has_users_code(self) -> bool:
        packages = {name.partition(".")[0] for name in self.modules if not is_ours(name)}
        return bool(packages - {"numpy", self.framework, *self.libraries} - sys.stdlib_module_names)

    @cached_property
    def key(self) -> str:
        return digest_of_text(value_digest(self._values), library_digest(self.modules))


def _perform(call: KeptCall, folder: Path | None, code: str, n_threads: int, report: Report) -> Any:
    if code != library_digest(call.modules):
        raise NextrowError("its process has other versions of nextrow or its libraries")
    arguments = (a.path if isinstance(a, SharedFile) else a for a in call.arguments)
    result = call.function(*arguments, n_threads, report)
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
        with creating(folder) as draft:
            _write(draft, result, loaded_modules() if call.has_users_code else {})
    return result


@dataclass(frozen=True)
class KeptCalls:
    """Runs calls on the workers, but for those whose results already lie in `folder`."""

    folder: Path
    workers: Workers

    def run(self, calls: Sequence[KeptCall], label: str | None, *, keep: bool = True) -> list[Any]:
        folders = [self.folder / call.key if keep else None for call in calls]
        results = [folder and _read(folder) for folder in folders]
        pending = [
            FunctionTask(
                call.name,
                call.framework,
                partial(_perform, call, folder, library_digest(call.modules)),
            )
            for call, folder, result in zip(calls, folders, results, strict=True)
            if result is None
        ]
        fresh = iter(self.workers.run(pending, label))
        return [next(fresh) if result is None else result for result in results]


@contextmanager
def kept_calls(
    out: PathLike, n_workers: int | None, backend: Backend, n_calls: int
) -> Iterator[KeptCalls]:
    with open_workers(backend, n_workers, n_calls, keep_idle=False) as workers:
        yield KeptCalls(Path(out).absolute() / "jobs", workers)


def _write(folder: Path, result: Any, modules: dict[str, str]) -> None:
    arrays: list[Any] = []

    class ArraysApart(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not isinstance(value, np.ndarray | np.generic):
                return None
            arrays.append(value)
            return len(arrays) - 1

    with (folder / _RESULT).open("wb") as stream:
        ArraysApart(stream).dump(result)
    np.savez(folder / _ARRAYS, *arrays)
    proof = {"result": digest(folder / _RESULT, folder / _ARRAYS), "modules": modules}
    (folder / _PROOF).write_text(json.dumps(proof))


def _read(folder: Path) -> Any:
    """None unless the folder is whole. Only plain data is built, so no code of its own can run."""

    class PlainData(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return arrays[f"arr_{place}"][()]

        def find_class(self, module: str, name: str) -> type:
            found = vars(importlib.import_module(module)).get(name) if is_ours(module) else None
            if not (isinstance(found, type) and issubclass(found, tuple | Program)):
                raise pickle.UnpicklingError(name)
            return found

    with suppress(OSError, ValueError, KeyError, TypeError, pickle.UnpicklingError):
        proof = json.loads((folder / _PROOF).read_bytes())
        is_whole = proof["result"] == digest(folder / _RESULT, folder / _ARRAYS)
        if is_whole and are_unchanged(proof["modules"]):
            with np.load(folder / _ARRAYS) as arrays:
                return PlainData(io.BytesIO((folder / _RESULT).read_bytes())).load()
    return None
