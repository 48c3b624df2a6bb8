"""Run tasks in local processes, each of which only ever loads one framework.

multiprocessing would import the user's script again, and could not see a notebook's classes.
loky can, but its workers outlive a caller that is killed, and it has no channel for progress.
"""

import math
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from joblib import cpu_count

from nextrow.execution.tasks import Failure, Task, packed
from nextrow.execution.workers import InProcess, QueuedWorkers, Workers
from nextrow.progress import Report, ignore

WORKER_ENVIRONMENT = {
    # glibc would hand each large tensor back to the system, and pay page faults to get it again.
    "MALLOC_MMAP_THRESHOLD_": str(128 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    # oneDNN keeps a kernel for each batch shape, and the fine-tuner's batches all differ.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "LRU_CACHE_CAPACITY": "64",
    "KERAS_BACKEND": "tensorflow",
    # What a task printed must reach its log, even if its process is killed.
    "PYTHONUNBUFFERED": "1",
}
# A framework keeps the memory of a long job, beside which a new process costs little.
_LONG_JOB_SECONDS = 20
_SECONDS_BETWEEN_LOOKS = 0.05
# Any process can run a task of this framework.
_NO_FRAMEWORK = "numpy"
# Torch's optimisers and its tracer import this on first use, which takes as long as Torch itself.
_LATE_IMPORTS = {"torch": ["torch._dynamo"]}


def call_apart(tasks: Sequence[Task], label: str, n_workers: int | None = None) -> list[Any]:
    """Run the tasks in spawned processes, by default one a core, and return their values."""
    with local_workers(n_workers, len(tasks), keep_idle=False) as workers:
        return workers.run(tasks, label)


def local_workers(n_workers: int | None, n_tasks: int, *, keep_idle: bool) -> Workers:
    """By default one for each core. With 0, the tasks run in this process.

    Idle processes spare a framework's start-up later, but they hold memory.
    """
    if n_workers == 0:
        return InProcess(cpu_count())
    n_workers = min(cpu_count(), max(n_tasks, 1)) if n_workers is None else n_workers
    return _Processes(n_workers, keep_idle)


def worker_environment(n_threads: int) -> dict[str, str]:
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(n_threads))
    return WORKER_ENVIRONMENT | limits


class _Process:
    def __init__(self, framework: str, n_threads: int) -> None:
        self.framework, self.busy, self._n_threads = framework, False, n_threads
        self.start_seconds, self._last_seconds = math.inf, 0.0
        self._task_began: float | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        modules = ["nextrow.execution.jobs", framework, *_LATE_IMPORTS.get(framework, ())]
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", "nextrow.execution.child_process", *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | worker_environment(n_threads),
        )

    def suits(self, task: Task) -> bool:
        return task.framework in (self.framework, _NO_FRAMEWORK)

    def wait_until_ready(self) -> None:
        """If it has died instead, its first task is told so."""
        if self.start_seconds == math.inf:
            seconds = self._answer(ignore)
            self.start_seconds = 0.0 if isinstance(seconds, Failure) else seconds

    @property
    def task_seconds(self) -> float:
        """How long a task takes it, judging by the last one and the one in hand."""
        began = self._task_began
        return max(self._last_seconds, 0.0 if began is None else time.monotonic() - began)

    def perform(self, task: Task, report: Report) -> Any:
        request = sys.path, packed(task), task.log, self._n_threads
        self._task_began = began = time.monotonic()
        with suppress(BrokenPipeError):
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
        answer = self._answer(report)
        self._task_began, self._last_seconds = None, time.monotonic() - began
        return answer

    def _answer(self, report: Report) -> Any:
        with suppress(EOFError, pickle.UnpicklingError):
            while (message := pickle.load(self._process.stdout))[0] == "progress":
                report(message[1])
            return message[1]
        status = self._process.wait()
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        cause = (
            "was killed, perhaps for lack of memory" if status == -9 else f"died (status {status})"
        )
        return Failure(f"its process {cause}. {last_words}".strip())

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process, self._log:
            self.kill()


class _Processes(QueuedWorkers):
    """Processes on this machine, which share its cores.

    A process takes a task only once it has loaded its framework, so no task waits behind a
    start-up while another process could run it.
    """

    def __init__(self, n_workers: int, keep_idle: bool) -> None:
        super().__init__(n_workers)
        self._n_threads = max(1, cpu_count() // n_workers)
        self._most_processes = n_workers * (2 if keep_idle else 1)
        self._processes: list[_Process] = []

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        for process in self._processes:
            process.close()

    def expect(self, frameworks: Iterable[str]) -> None:
        with self._lock:
            n_tasks = Counter(frameworks)
            for _ in range(min(self.n_workers, n_tasks.total()) - len(self._processes)):
                self._start(n_tasks)

    def _stop(self) -> None:
        for process in self._processes:
            process.kill()

    def _run_next(self) -> None:
        with self._lock:
            if process := self._free_process():
                process.busy = True
        if process is None:
            return time.sleep(_SECONDS_BETWEEN_LOOKS)
        process.wait_until_ready()
        waiting = self._take(process.suits)
        is_sound = waiting is None or self._settle(waiting, process.perform)
        with self._lock:
            process.busy = False
            if not is_sound or process.task_seconds > _LONG_JOB_SECONDS:
                self._retire(process)

    def _free_process(self) -> _Process | None:
        """One that is loaded, or else a new one if the queue will outlast its start-up."""
        idle = [process for process in self._processes if not process.busy]
        for waiting in self._queue:
            for process in idle:
                if process.suits(waiting.task):
                    return process
        n_tasks = Counter(waiting.task.framework for waiting in self._queue)
        if len(self._processes) >= self.n_workers:
            n_tasks = Counter({f: n for f, n in n_tasks.items() if self._needs_another(f, n)})
        if not n_tasks:
            return None
        if len(self._processes) >= self._most_processes:
            self._retire(idle[0])
        return self._start(n_tasks)

    def _needs_another(self, framework: str, n_tasks: int) -> bool:
        peers = [process for process in self._processes if process.framework == framework]
        return all(n_tasks * p.task_seconds > len(peers) * p.start_seconds for p in peers)

    def _start(self, n_tasks: Counter[str]) -> _Process:
        """A process for the framework that has the most tasks for each of its processes."""
        n_peers = Counter(process.framework for process in self._processes)
        framework = max(
            n_tasks, key=lambda f: (f != _NO_FRAMEWORK, n_tasks[f] / (n_peers[f] + 0.1))
        )
        self._processes.append(_Process(framework, self._n_threads))
        return self._processes[-1]

    def _retire(self, process: _Process) -> None:
        self._processes.remove(process)
        process.close()
