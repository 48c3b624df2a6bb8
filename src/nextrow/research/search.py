"""A search that keeps its history in a folder, and goes on from there when run again."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, Literal

import optuna
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from nextrow.engine.errors import NextrowError
from nextrow.io.files import locked
from nextrow.progress import progress

Sampler = Literal["tpe", "random"]

_ENDED = (TrialState.COMPLETE, TrialState.PRUNED)


def search(
    objective: Callable[[optuna.Trial], float],
    folder: Path,
    key: str,
    n_trials: int,
    *,
    sampler: Sampler = "tpe",
    seed: int = 0,
    first: Sequence[Mapping[str, Any]] = (),
    n_threads: int = 1,
) -> optuna.Study:
    """Maximise `objective` until `n_trials` have ended, earlier commands' included.

    A trial that reports steps is pruned if it falls below the median. One that a crash cut short
    is tried again.

    Parameters
    ----------
    key : str
        A digest of all that the objective depends on. Each key has a history of its own.
    first : list of dict
        Values to try before any that are sampled.
    """
    if n_trials < 1:
        raise NextrowError(f"trials is {n_trials}; it must be at least 1")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with locked(folder), progress("Searching") as report:
        study = _resumed(folder / "searches" / f"{key}.jsonl", first)
        # A resumed search must not draw again what it drew at its start.
        seed += len(study.trials)
        study.sampler = (
            optuna.samplers.RandomSampler(seed)
            if sampler == "random"
            else optuna.samplers.TPESampler(seed=seed, n_startup_trials=6, constant_liar=True)
        )
        failed, asking = threading.Event(), threading.Lock()

        def try_one() -> None:
            if failed.is_set():
                return
            with asking:
                trial = study.ask()
            try:
                study.tell(trial, objective(trial))
            except optuna.TrialPruned:
                study.tell(trial, state=TrialState.PRUNED)
            except BaseException:
                failed.set()
                raise
            report(len(ended_trials(study)) / n_trials)

        n_left, threads = n_trials - len(ended_trials(study)), ThreadPoolExecutor(n_threads)
        try:
            if n_threads == 1:
                for _ in range(n_left):
                    try_one()
            else:
                for future in as_completed([threads.submit(try_one) for _ in range(n_left)]):
                    future.result()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
    return study


def ended_trials(study: optuna.Study) -> list[optuna.trial.FrozenTrial]:
    """Those that were completed or pruned, oldest first."""
    return study.get_trials(deepcopy=False, states=_ENDED)


class _Journal(JournalFileBackend):
    """The folder's lock guards the file. Optuna's own would outlast a kill by half a minute."""

    def __init__(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("ab+") as stream:
            # A kill or a full disk can leave half a line.
            stream.seek(0)
            stream.truncate(stream.read().rfind(b"\n") + 1)
        super().__init__(str(file), threading.Lock())  # type: ignore[arg-type]


def _resumed(file: Path, first: Sequence[Mapping[str, Any]]) -> optuna.Study:
    try:
        study = optuna.create_study(
            storage=optuna.storages.JournalStorage(_Journal(file)),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=4),
            study_name="search",
            direction="maximize",
            load_if_exists=True,
        )
    except (ValueError, KeyError) as error:
        raise NextrowError(f"{file}: damaged ({error}); delete it to search afresh") from None
    for values in first[len(study.trials) :]:
        study.enqueue_trial(dict(values))
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        study.enqueue_trial(trial.system_attrs.get("fixed_params", {}) | trial.params)
        study.tell(trial.number, state=TrialState.FAIL)
    return study
