"""What runs tasks: the queue that all kinds of worker share, and the caller's own process."""

import sys
import threading
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple, Self, TextIO

from nextrow.engine.errors import NextrowError, SettingsError
from nextrow.execution.tasks import Failure, Task
from nextrow.progress import Report, ignore, progress


class Workers(ABC):
    """Runs up to `n_workers` tasks at a time. Use it in a `with` block."""

    n_workers = 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:  # noqa: B027
        pass

    def expect(self, frameworks: Iterable[str]) -> None:  # noqa: B027
        """Get ready for tasks that are soon to come, given the framework of each."""

    @abstractmethod
    def run(self, tasks: Sequence[Task], label: str | None = None) -> list[Any]:
        """The tasks' values, in order. The first failure is raised. A label shows progress."""


class InProcess(Workers):
    """One task after another in the caller's process, where prints and debuggers work."""

    def __init__(self, n_threads: int) -> None:
        self._n_threads = n_threads

    def run(self, tasks: Sequence[Task], label: str | None = None) -> list[Any]:
        return [self._run_one(task) for task in tasks]

    def _run_one(self, task: Task) -> Any:
        # A progress bar would write over a debugger's prompt.
        print(task.name, file=sys.stderr, flush=True)
        try:
            with _copying_prints(task.log):
                return task(self._n_threads, ignore)
        except NextrowError as error:
            error.args = (f"{task.name}: {error}",)
            raise


class _Copying:
    def __init__(self, stream: TextIO, copy: TextIO) -> None:
        self._stream, self._copy = stream, copy

    def write(self, text: str) -> int:
        # A logger that was made during the task keeps this stream afterwards.
        if not self._copy.closed:
            self._copy.write(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _copying_prints(log: Path | None) -> Iterator[None]:
    if log is None:
        yield
        return
    with log.open("a", buffering=1, encoding="utf-8") as file:
        out: Any = _Copying(sys.stdout, file)
        err: Any = _Copying(sys.stderr, file)
        try:
            with redirect_stdout(out), redirect_stderr(err):
                yield
        except Exception:
            traceback.print_exc(file=file)
            raise


class Waiting(NamedTuple):
    task: Task
    report: Report
    future: Future[Any]


class QueuedWorkers(Workers):
    """Workers in other processes. Each has a thread here, which feeds it from one queue."""

    def __init__(self, n_workers: int) -> None:
        if n_workers < 1:
            raise SettingsError(
                f"workers is {n_workers}; give 1 or more, or 0 to run the jobs in this process"
            )
        self.n_workers, self._threads = n_workers, ThreadPoolExecutor(n_workers)
        self._queue: list[Waiting] = []
        self._lock, self._closed = threading.RLock(), False

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._closed = True
            self._fail_all(NextrowError("the run was stopped"))
            self._stop()
        self._threads.shutdown()

    def run(self, tasks: Sequence[Task], label: str | None = None) -> list[Any]:
        shares = [0.0] * len(tasks)
        with progress(label) as report:

            def reporter(place: int) -> Report:
                def report_one(share_done: float) -> None:
                    shares[place] = share_done
                    report(sum(shares) / len(shares))

                return report_one

            added = [Waiting(task, reporter(i), Future()) for i, task in enumerate(tasks)]
            with self._lock:
                if self._closed:
                    raise NextrowError("the run was stopped")
                self._queue += added
                for _ in range(self.n_workers):
                    self._threads.submit(self._work)
            for future in as_completed(waiting.future for waiting in added):
                future.result()
        return [waiting.future.result() for waiting in added]

    def _work(self) -> None:
        try:
            while self._queue:
                self._run_next()
        except Exception as error:  # No worker could be started, and someone must hear of it.
            self._fail_all(error)

    def _fail_all(self, error: Exception) -> None:
        while waiting := self._take():
            waiting.future.set_exception(error)

    def _take(self, suits: Callable[[Task], bool] = lambda task: True) -> Waiting | None:
        with self._lock:
            places = (i for i, waiting in enumerate(self._queue) if suits(waiting.task))
            return next((self._queue.pop(place) for place in places), None)

    @staticmethod
    def _settle(waiting: Waiting, perform: Callable[[Task, Report], Any]) -> bool:
        """Give the task's value or its error to the thread that waits. True if it succeeded."""
        try:
            answer = perform(waiting.task, waiting.report)
            if isinstance(answer, Failure):
                raise answer.error(waiting.task)
            waiting.report(1.0)
        except Exception as error:
            waiting.future.set_exception(error)
            return False
        waiting.future.set_result(answer)
        return True

    @abstractmethod
    def _run_next(self) -> None:
        """Take a task from the queue, if one is still there, and settle it."""

    @abstractmethod
    def _stop(self) -> None:
        """End the tasks that are running."""
