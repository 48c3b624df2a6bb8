"""A task, its log, and how its failure gets back to the caller."""

import io
import marshal
import os
import pickle
import sys
import traceback
from bdb import BdbQuit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any, NoReturn, Protocol

import cloudpickle

from nextrow.engine import errors
from nextrow.engine.errors import NextrowError, TrainingError
from nextrow.execution.code_digests import note_worker_start
from nextrow.progress import Report
from nextrow.user_code import is_own

GPU_FRAMEWORKS = ("torch", "tensorflow")

_HOW_TO_DEBUG = "pass workers=0 or --workers 0, which runs the jobs in your own process"


class Task(Protocol):
    """Work for a process that has loaded no framework but its own.

    `log` is the file for all that it prints, if that is to be kept.
    """

    @property
    def name(self) -> str: ...

    @property
    def framework(self) -> str: ...

    @property
    def uses_gpu(self) -> bool: ...

    @property
    def log(self) -> Path | None: ...

    def __call__(self, n_threads: int, report: Report) -> Any: ...


@dataclass(frozen=True)
class FunctionTask:
    """A task from `function(n_threads, report)`. It is pickled, so pass large arrays as files."""

    name: str
    framework: str
    function: Callable[[int, Report], Any]
    log: Path | None = None

    @property
    def uses_gpu(self) -> bool:
        return self.framework in GPU_FRAMEWORKS

    def __call__(self, n_threads: int, report: Report) -> Any:
        return self.function(n_threads, report)


@dataclass(frozen=True)
class Failure:
    """What went wrong in another process. `frames` are the user's own: file, line and function."""

    cause: str
    kind: type[NextrowError] = TrainingError
    frames: tuple[tuple[str, int | None, str], ...] = ()

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        if isinstance(error, NextrowError):
            return cls(str(error), getattr(errors, type(error).__name__, NextrowError))
        if isinstance(error, BdbQuit):
            return cls(f"a debugger cannot reach a worker; {_HOW_TO_DEBUG}")
        if isinstance(error, MemoryError):
            return cls(f"it ran out of memory ({error}); try fewer workers, or a smaller model")
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if _is_users(frame.filename)]
        cause = f"{type(error).__name__}: {error}"
        if own:
            return cls(cause, frames=tuple((f.filename, f.lineno, f.name) for f in own))
        if isinstance(error, OSError):
            return cls(str(error))
        return cls(f"{cause} ({frames[-1].filename}, line {frames[-1].lineno})")

    def error(self, task: Task) -> NextrowError:
        """It is worded by the caller, who alone has the lines of a notebook's cells."""
        lines = [f"{task.name}: {self.cause}"]
        if self.frames:
            stack = traceback.format_list([traceback.FrameSummary(*f) for f in self.frames])
            lines += ["In your code (most recent call last):", "".join(stack).rstrip()]
            lines += [f"To debug it, {_HOW_TO_DEBUG}."]
        if task.log and task.log.is_file() and self.kind is TrainingError:
            lines += [f"Its log is {task.log}"]
        return self.kind("\n".join(lines))


def _is_users(filename: str) -> bool:
    is_generated = filename.startswith("<") and not filename.startswith("<frozen")
    return is_generated or is_own(Path(filename))


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # cloudpickle would drop the code's file name, which a traceback needs.
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def packed(task: Task) -> bytes:
    """Code in a script or a notebook goes along by value."""
    stream = io.BytesIO()
    _Pickler(stream).dump(task)
    return stream.getvalue()


def perform(packed_task: bytes, log: Path | None, n_threads: int, report: Report) -> Any:
    """In a worker: what the task returned, or its `Failure`."""
    note_worker_start()
    sys.breakpointhook = _refuse_breakpoint
    try:
        with _printing_to(log):
            return pickle.loads(packed_task)(n_threads, report)
    except Exception as error:
        return Failure.of(error)


def _refuse_breakpoint(*arguments: Any, **options: Any) -> NoReturn:
    raise BdbQuit


@contextmanager
def _printing_to(log: Path | None) -> Iterator[None]:
    """By file descriptor, since libraries print from C. A task that runs again adds to its log."""
    if log is None:
        yield
        return
    earlier = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with log.open("ab") as file:
        for descriptor in earlier:
            os.dup2(file.fileno(), descriptor)
    try:
        yield
    except Exception:
        traceback.print_exc()
        raise
    finally:
        for descriptor, target in earlier.items():
            os.dup2(target, descriptor)
            os.close(target)
