"""Run an exported kernel in a clean process, and hold it against the bundle's own answers."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Collection
from importlib.machinery import PathFinder
from itertools import accumulate, chain, repeat
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import cloudpickle
import numpy as np

from nextrow.competitions.competition import Competition
from nextrow.competitions.files import Files
from nextrow.competitions.opening import Dataset
from nextrow.datasets.playback import play
from nextrow.datasets.store import DayStore, read_store
from nextrow.engine.bundle import Bundle
from nextrow.engine.clock import UPDATES_SHARE_OF_CALL
from nextrow.engine.errors import NextrowError, ParityError
from nextrow.kaggle.scripts import play_script
from nextrow.kaggle.simulator import Simulator
from nextrow.kaggle.submission import keys_of
from nextrow.models.pickling import packages_named_in, pythons_of
from nextrow.records import Record
from nextrow.report.latency import Latency, TimeLimit

_FRAMEWORKS = {"torch", "tensorflow", "keras", "jax", "lightgbm", "xgboost", "catboost", "sklearn"}
_BACKENDS = {"keras": {"tensorflow"}, "tensorflow": {"keras"}}
# The clock needs some steps to shed members in, and some more to bring them back.
_LEAST_DAYS, _LEAST_STEPS, _TOLERANCE = 3, 60, 1e-4


class Rehearsal(Record):
    """What the kernel did on some days of `data`.

    Attributes
    ----------
    fewest_members, members_at_end : int
        In a second pass, on a clock that ran far too fast for the first fifth of the steps.
    """

    data: str
    n_rows: int
    n_trades: int | None = None
    latency: Latency
    startup_seconds: float
    fewest_members: int
    members_at_end: int


class _Task(NamedTuple):
    store_folder: Path
    main_file: Path | None
    competition: Competition
    rows: slice
    n_steps: int
    forbidden: set[str]


def last_days(store: DayStore, bundle: Bundle) -> slice:
    """The rows that are rehearsed on by default. They hold an update of each kind."""
    refits = getattr(bundle.updates, "refits", None)
    n_waited = (
        bundle.reveal.n if bundle.updates and bundle.reveal and bundle.reveal.unit == "days" else 0
    )
    n_days = max(_LEAST_DAYS, n_waited + 1 + (refits.every if refits else 0))
    starts = store.step_starts if store.schema.in_steps else range(len(store) + 1)
    first_day = min(store.days[-n_days:][0], store.date[starts[-_LEAST_STEPS - 1 :][0]])
    return store.rows(first_day, store.days[-1])


def libraries_of(bundle: Bundle) -> list[str]:
    """Those that serve members which the engine could not compile."""
    libraries: set[str] = set()
    for member in bundle.members:
        named = packages_named_in(member.model)
        # The rehearsal could not show this, since it runs in nextrow.
        if "nextrow" in named:
            raise NextrowError(
                f"{member.name}: its pickled model refers to nextrow, which a kernel lacks; "
                "make its predict use only the trained model, and not the learner or our layers"
            )
        libraries |= {*member.libraries, *named & _FRAMEWORKS}
    return sorted(libraries)


def rehearse(
    source: str,
    hurried_source: Callable[[TimeLimit], str],
    bundle: Bundle,
    dataset: Dataset,
    rows: slice,
    scratch: Path,
) -> Rehearsal:
    """Raises unless the kernel, whose dataset is in `scratch`, answers as the bundle does."""
    store, competition, files = dataset
    assert competition is not None
    assert competition.limit is not None
    n_rows = rows.stop - rows.start
    n_steps = np.ptp(store.step_of(rows)) + 1 if store.schema.in_steps else n_rows
    (scratch / "kernel.py").write_text(source, encoding="utf-8")
    (scratch / "hurried.py").write_text(hurried_source(TimeLimit(n_rows, 1)), encoding="utf-8")
    needed = {name for own in libraries_of(bundle) for name in (own, *_BACKENDS.get(own, ()))}
    python = competition.api and competition.api.python
    for member in bundle.members if python else ():
        if others := pythons_of(member.model) - {python}:
            raise NextrowError(
                f"{member.name}: its pickle holds your code for Python {min(others)}, and this "
                f"competition runs only on Python {python}; use a model that the engine compiles"
            )
    main_file = files.folder and Path(files.source).absolute()
    task = _Task(
        store.folder.absolute(), main_file, competition, rows, n_steps, _FRAMEWORKS - needed
    )
    (scratch / "task").write_bytes(cloudpickle.dumps(tuple(task)))
    _run_child(scratch)
    found, figures = pickle.loads((scratch / "result").read_bytes())
    if bundle.decision.kind == "trade":
        figures["n_trades"] = int(found.sum())
    rehearsal = Rehearsal(data=Path(store.name).name, n_rows=n_rows, **figures)
    if bundle.updates:
        # The first day had nothing to learn from, but every day of the test will.
        latency = rehearsal.latency
        mean_us = latency.mean_us + (latency.slowest_us or 0) / n_steps
        latency = latency.model_copy(update={"mean_us": mean_us})
        rehearsal = rehearsal.model_copy(update={"latency": latency})
    require_in_time(rehearsal, competition.limit)

    most_seconds = UPDATES_SHARE_OF_CALL * getattr(competition.api, "call_seconds", np.inf)
    if bundle.updates and (slowest := (rehearsal.latency.slowest_us or 0) / 1e6) > most_seconds:
        raise NextrowError(
            f"a day's updates take {slowest:.0f} s or more, and the kernel drops what is not done "
            f"in {most_seconds:g} s; use fewer or smaller members, or fewer online.n_steps"
        )

    wanted = play(bundle, store, rows, timed=False).answer
    # The updates' sums may be shared among threads in another way.
    tolerance = _TOLERANCE * np.abs(wanted).max() * (wanted.dtype.kind == "f") + 1e-9
    if len(different := np.flatnonzero(np.abs(wanted - found) > tolerance)):
        keys = keys_of(competition.submission, store, rows).row(int(different[0]), named=True)
        raise ParityError(
            f"the kernel failed its rehearsal: {len(different)} answers differ from the local "
            f"replay's, the first at {', '.join(f'{k} {v}' for k, v in keys.items())}"
        )
    return rehearsal


def require_in_time(rehearsal: Rehearsal, limit: TimeLimit) -> float:
    """The hours that the hidden test would take. Raises if they pass its limit."""
    latency = rehearsal.latency.under(limit)
    hours = (latency.projected_hours or 0) + rehearsal.startup_seconds / 3600
    if hours > limit.hours:
        added = f", and Kaggle adds {1e3 * limit.api_seconds:g}" * bool(limit.api_seconds)
        raise NextrowError(
            f"{limit.n_rows:,} rows would take {hours:.2f} h, which is {hours - limit.hours:.2f} h "
            f"({hours / limit.hours - 1:.0%}) over the limit of {limit.hours:g} h. A row takes "
            f"{1e3 * latency.seconds_a_row:.2f} ms{added}; use fewer or smaller members"
        )
    return hours


def _run_child(scratch: Path) -> None:
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"NEXTROW_INPUT": str(scratch), "TMPDIR": str(scratch)}
    # The child ends when this pipe does, and so never outlives a parent that is killed.
    lifeline, held = os.pipe()
    with os.fdopen(lifeline) as stdin, os.fdopen(held, "w"):
        process = subprocess.run(
            command, cwd=scratch, env=environment, stdin=stdin, capture_output=True, text=True
        )
    if process.returncode:
        cause = process.stderr.strip().rpartition("\n")[2].removeprefix("nextrow.engine.errors.")
        raise NextrowError(f"the kernel failed its rehearsal: {cause}")


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def _hide(packages: Collection[str]) -> None:
    """As if they were not installed. A None in `sys.modules` would make scipy think them loaded."""
    find = PathFinder.find_spec

    def find_others(name: str, *places: Any) -> Any:
        return None if name in packages else find(name, *places)

    patch.object(PathFinder, "find_spec", find_others).start()


def _play_kernel() -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    task = _Task(*pickle.loads(Path("task").read_bytes()))
    _hide(task.forbidden)
    store = read_store(task.store_folder, verify=False)
    dataset = Dataset(store, task.competition, Files(task.main_file))
    outcome, _ = play_script(Path("kernel.py"), Simulator(dataset, task.rows, None))
    # The kernel reads the time twice a step. At first it is heading for twice its hour.
    tick = 3600 / task.n_steps
    ticks = accumulate(chain(repeat(tick, 2 * task.n_steps // 5), repeat(tick / 20)))
    simulator = Simulator(dataset, task.rows, None)
    with patch("time.monotonic", ticks.__next__):
        clock = play_script(Path("hurried.py"), simulator)[1]["clock"]
    figures = {
        "latency": outcome.latency,
        "startup_seconds": outcome.startup_seconds,
        "fewest_members": clock.n_fewest,
        "members_at_end": len(clock.active),
    }
    Path("result").write_bytes(pickle.dumps((outcome.answer, figures)))


if __name__ == "__main__":
    _play_kernel()
