"""Run tasks on a Ray cluster, each in a fresh process."""

import logging
import sys
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from nextrow.engine.errors import NextrowError
from nextrow.execution.processes import local_workers, worker_environment
from nextrow.execution.tasks import Failure, Task, packed, perform
from nextrow.execution.workers import QueuedWorkers, Workers
from nextrow.extras import require
from nextrow.progress import Report, ignore
from nextrow.settings import Settings

_N_RETRIES = 2


class Ray(Settings):
    """A running Ray cluster, and what each job asks of it.

    Attributes
    ----------
    address : str
        The head's `host:port`, or "auto" on one of its nodes.
    cpus : int
        Cores, and so threads, for each job.
    gpus : float
        For each job that trains a net, or a booster with `gpu` set.
    """

    address: str = "auto"
    cpus: int = Field(default=1, ge=1)
    gpus: float = Field(default=0, ge=0)


Backend = Literal["local", "ray"] | Ray


def open_workers(backend: Backend, n_workers: int | None, n_tasks: int, keep_idle: bool) -> Workers:
    if backend == "local":
        return local_workers(n_workers, n_tasks, keep_idle=keep_idle)
    if backend == "ray" or isinstance(backend, Ray):
        return RayWorkers(backend if isinstance(backend, Ray) else Ray(), n_workers)
    raise NextrowError(f"the backend is {backend!r}; it must be local or ray")


class RayWorkers(QueuedWorkers):
    """A task whose process or node dies is tried again elsewhere, twice."""

    def __init__(self, needs: Ray, n_workers: int | None) -> None:
        require("ray", "the Ray backend")
        import ray

        self._needs, self._is_ours = needs, not ray.is_initialized()
        self._running: set[Any] = set()
        if self._is_ours:
            try:
                ray.init(needs.address, log_to_driver=False, logging_level=logging.ERROR)
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise NextrowError(f"cannot join Ray at {needs.address}: {error}") from None
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(n.get("CPU", 0) >= needs.cpus and n.get("GPU", 0) >= needs.gpus for n in nodes):
            self._leave()
            raise NextrowError(
                f"no node of Ray at {needs.address} has {needs.cpus} CPUs and {needs.gpus:g} GPUs, "
                "so a job would wait for ever; ask for fewer"
            )
        n_slots = sum(int(node.get("CPU", 0)) // needs.cpus for node in nodes)
        super().__init__(n_slots if n_workers is None else n_workers)
        self._remote = ray.remote(max_calls=1, max_retries=_N_RETRIES)(_perform_on_node)

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self._leave()

    def _run_next(self) -> None:
        if waiting := self._take():
            self._settle(waiting, self._perform)

    def _perform(self, task: Task, report: Report) -> Any:
        import ray

        needs = self._needs
        with self._lock:
            if self._closed:
                raise NextrowError("the run was stopped")
            answer = self._remote.options(
                name=task.name,
                num_cpus=needs.cpus,
                num_gpus=needs.gpus if task.uses_gpu else 0,
                runtime_env={"env_vars": worker_environment(needs.cpus)},
            ).remote(sys.path, packed(task), task.log, needs.cpus)
            self._running.add(answer)
        try:
            return ray.get(answer)
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            return Failure(f"its process on Ray failed ({type(error).__name__}: {cause})")
        finally:
            with self._lock:
                self._running.discard(answer)

    def _stop(self) -> None:
        import ray

        for answer in self._running:
            ray.cancel(answer, force=True)

    def _leave(self) -> None:
        import ray

        if self._is_ours:
            ray.shutdown()


def _perform_on_node(path: list[str], packed_task: bytes, log: Path | None, n_threads: int) -> Any:
    # The user's own modules are found where the node shares their folder.
    sys.path += [place for place in path if place not in sys.path]
    return perform(packed_task, log, n_threads, ignore)
