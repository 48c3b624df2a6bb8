"""Run jobs in local processes, each of which only ever loads one framework.

multiprocessing would import the user's script again, and could not see a notebook's classes.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Self

import cloudpickle
from joblib import cpu_count

from nextrow.engine.errors import NextrowError
from nextrow.experiment.jobs import Job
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


class _Worker:
    def __init__(self, framework: str, n_threads: int) -> None:
        self.framework, self.busy, self._n_threads = framework, True, n_threads
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(n_threads))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "nextrow.experiment.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | WORKER_ENVIRONMENT | limits,
        )

    def run(self, job: Job, report: Report) -> None:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None
        assert answers is not None
        with suppress(BrokenPipeError):
            pickle.dump((sys.path, self._n_threads, cloudpickle.dumps(job)), requests)
            requests.flush()
        for message in map(json.loads, answers):
            if "error" in message:
                raise NextrowError(f"{job.name}: {message['error']}")
            if "done" in message:
                return
            report(message["share_done"])
        status = self._process.wait()
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        cause = (
            "was killed, perhaps for lack of memory" if status == -9 else f"died (status {status})"
        )
        raise NextrowError(f"{job.name}: its process {cause}. {last_words}".strip())

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process, self._log:
            self.kill()


class Workers:
    """Runs `n_workers` jobs at a time, sharing the cores among them. Use it in a `with` block."""

    def __init__(self, n_workers: int | None, n_jobs: int, *, keep_idle: bool) -> None:
        """Idle processes spare a framework's start-up later, but they hold memory."""
        if n_workers is not None and n_workers < 1:
            raise NextrowError(f"workers is {n_workers}; it must be at least 1")
        self._n_workers = n_workers or min(cpu_count(), n_jobs)
        self._n_threads = max(1, cpu_count() // self._n_workers)
        self._most_processes = self._n_workers * (2 if keep_idle else 1)
        self._workers: list[_Worker] = []
        self._lock, self._closed = threading.Lock(), False
        self._threads = ThreadPoolExecutor(self._n_workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._closed = True
            for worker in self._workers:
                worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def run(self, jobs: Sequence[Job], label: str) -> None:
        """Run the jobs whose folders do not exist yet. The first failure stops them all."""
        shares = {job.folder: 0.0 for job in jobs if not job.folder.exists()}
        by_framework = sorted(jobs, key=lambda job: job.spec.learner.framework, reverse=True)
        pending = {job.folder: job for job in by_framework if job.folder in shares}
        with progress(label) as report:

            def run_one(job: Job) -> None:
                def report_one(share_done: float) -> None:
                    shares[job.folder] = share_done
                    report(sum(shares.values()) / len(shares))

                worker, began = self._take(job.spec.learner.framework), time.monotonic()
                worker.run(job, report_one)
                with self._lock:
                    worker.busy = False
                    if time.monotonic() - began > _LONG_JOB_SECONDS:
                        self._retire(worker)
                report_one(1.0)

            for future in as_completed(
                [self._threads.submit(run_one, j) for j in pending.values()]
            ):
                future.result()

    def _take(self, framework: str) -> _Worker:
        with self._lock:
            if self._closed:
                raise NextrowError("the run was stopped")
            idle = [worker for worker in self._workers if not worker.busy]
            for worker in idle:
                if worker.framework == framework:
                    worker.busy = True
                    return worker
            if len(self._workers) >= self._most_processes:
                self._retire(idle[0])
            self._workers.append(_Worker(framework, self._n_threads))
            return self._workers[-1]

    def _retire(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        worker.close()
