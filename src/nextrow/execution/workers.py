"""Run tasks in local processes, each of which only ever loads one framework.

multiprocessing would import the user's script again, and could not see a notebook's classes.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, Self

import cloudpickle
from joblib import cpu_count

from nextrow.engine.errors import NextrowError
from nextrow.progress import Report, progress

WORKER_ENVIRONMENT = {
    # glibc would hand each large tensor back to the system, and pay page faults to get it again.
    "MALLOC_MMAP_THRESHOLD_": str(128 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    # oneDNN keeps a kernel for each batch shape, and the fine-tuner's batches all differ.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "LRU_CACHE_CAPACITY": "64",
    "KERAS_BACKEND": "tensorflow",
}
# A framework keeps the memory of a long job, beside which a new process costs little.
_LONG_JOB_SECONDS = 20


class Task(Protocol):
    """Work for a process that has loaded no framework but its own."""

    @property
    def name(self) -> str: ...

    @property
    def framework(self) -> str: ...

    def __call__(self, n_threads: int, report: Report) -> Any: ...


@dataclass(frozen=True)
class Call:
    """A task from `function(n_threads, report)`. It is pickled, so pass large arrays as files."""

    name: str
    framework: str
    function: Callable[[int, Report], Any]

    def __call__(self, n_threads: int, report: Report) -> Any:
        return self.function(n_threads, report)


def call_apart(tasks: Sequence[Task], label: str, n_workers: int | None = None) -> list[Any]:
    """Run the tasks in spawned processes, by default one a core, and return their values."""
    with LocalWorkers(n_workers, len(tasks), keep_idle=False) as workers:
        return workers.run(tasks, label)


def worker_environment(n_threads: int) -> dict[str, str]:
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(n_threads))
    return WORKER_ENVIRONMENT | limits


class Workers(ABC):
    """Runs up to `n_workers` tasks at a time. Use it in a `with` block."""

    def __init__(self, n_workers: int) -> None:
        if n_workers < 1:
            raise NextrowError(f"workers is {n_workers}; it must be at least 1")
        self.n_workers, self._threads = n_workers, ThreadPoolExecutor(n_workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()
        self._threads.shutdown(cancel_futures=True)

    def run(self, tasks: Sequence[Task], label: str | None = None) -> list[Any]:
        """The tasks' values, in order. The first failure is raised. A label shows progress."""
        shares = [0.0] * len(tasks)
        with progress(label) as report:

            def run_one(place: int) -> Any:
                def report_one(share_done: float) -> None:
                    shares[place] = share_done
                    report(sum(shares) / len(shares))

                kind, value = self._perform(tasks[place], report_one)
                if kind == "error":
                    raise NextrowError(f"{tasks[place].name}: {value}")
                report_one(1.0)
                return value

            by_framework = sorted(range(len(tasks)), key=lambda i: tasks[i].framework, reverse=True)
            places = {self._threads.submit(run_one, place): place for place in by_framework}
            values = {places[future]: future.result() for future in as_completed(places)}
        return [values[place] for place in range(len(tasks))]

    @abstractmethod
    def _perform(self, task: Task, report: Report) -> tuple[str, Any]:
        """Wait for what `worker.perform` gives."""

    @abstractmethod
    def _stop(self) -> None:
        """End the tasks that are running, and refuse more."""


class _Process:
    def __init__(self, framework: str, n_threads: int) -> None:
        self.framework, self.busy, self._n_threads = framework, True, n_threads
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "nextrow.execution.child_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | worker_environment(n_threads),
        )

    def perform(self, task: Task, report: Report) -> tuple[str, Any]:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None
        assert answers is not None
        with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
            pickle.dump((sys.path, self._n_threads, cloudpickle.dumps(task)), requests)
            requests.flush()
            while (message := pickle.load(answers))[0] == "progress":
                report(message[1])
            return message
        status = self._process.wait()
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        cause = (
            "was killed, perhaps for lack of memory" if status == -9 else f"died (status {status})"
        )
        return "error", f"its process {cause}. {last_words}".strip()

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process, self._log:
            self.kill()


class LocalWorkers(Workers):
    """Processes on this machine, which share its cores."""

    def __init__(self, n_workers: int | None, n_tasks: int, *, keep_idle: bool) -> None:
        """Idle processes spare a framework's start-up later, but they hold memory."""
        super().__init__(min(cpu_count(), max(n_tasks, 1)) if n_workers is None else n_workers)
        self._n_threads = max(1, cpu_count() // self.n_workers)
        self._most_processes = self.n_workers * (2 if keep_idle else 1)
        self._processes: list[_Process] = []
        self._lock, self._closed = threading.Lock(), False

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        for process in self._processes:
            process.close()

    def _stop(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._processes:
                process.kill()

    def _perform(self, task: Task, report: Report) -> tuple[str, Any]:
        process, began = self._take(task.framework), time.monotonic()
        answer = process.perform(task, report)
        with self._lock:
            process.busy = False
            if answer[0] == "error" or time.monotonic() - began > _LONG_JOB_SECONDS:
                self._retire(process)
        return answer

    def _take(self, framework: str) -> _Process:
        with self._lock:
            if self._closed:
                raise NextrowError("the run was stopped")
            idle = [process for process in self._processes if not process.busy]
            for process in idle:
                if process.framework == framework:
                    process.busy = True
                    return process
            if len(self._processes) >= self._most_processes:
                self._retire(idle[0])
            self._processes.append(_Process(framework, self._n_threads))
            return self._processes[-1]

    def _retire(self, process: _Process) -> None:
        self._processes.remove(process)
        process.close()
