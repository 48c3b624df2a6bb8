"""Progress bars. They go to standard error, so that results can be piped."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Report = Callable[[float], None]

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_UPDATES = 15, 1


def ignore(share_done: float) -> None:
    """A `Report` that shows nothing."""


def progress(label: str | None) -> AbstractContextManager[Report]:
    """Give a function that takes the share of the work done so far. None shows nothing."""
    if label is None:
        return nullcontext(ignore)
    if "ipykernel" in sys.modules:
        return _in_a_notebook(label)
    console = Console(stderr=True)
    if console.is_terminal:
        return _in_a_terminal(label, console)

    def print_line(share_done: float) -> None:
        print(f"{label}: {share_done:.0%}", file=sys.stderr, flush=True)

    return nullcontext(_now_and_then(print_line, _SECONDS_BETWEEN_LINES))


@contextmanager
def _in_a_terminal(label: str, console: Console) -> Iterator[Report]:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=1)
        yield lambda share: bar.update(task, completed=share)


@contextmanager
def _in_a_notebook(label: str) -> Iterator[Report]:
    """One line that is updated, and then emptied so that a saved notebook holds only results."""
    from IPython.display import DisplayHandle

    line, is_shown = DisplayHandle(), False

    def show(share_done: float) -> None:
        nonlocal is_shown
        text = {"text/plain": f"{label}: {share_done:.0%}"}
        (line.update if is_shown else line.display)(text, raw=True)
        is_shown = True

    try:
        yield _now_and_then(show, _SECONDS_BETWEEN_UPDATES)
    finally:
        if is_shown:
            line.update({}, raw=True)


def _now_and_then(show: Report, seconds: float) -> Report:
    last_shown = time.monotonic()

    def report(share_done: float) -> None:
        nonlocal last_shown
        if time.monotonic() - last_shown > seconds:
            last_shown = time.monotonic()
            show(share_done)

    return report
