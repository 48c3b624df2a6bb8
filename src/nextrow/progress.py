"""Progress bars. They go to standard error, so that results can be piped."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Report = Callable[[float], None]

_SECONDS_BETWEEN_LINES = 15


def ignore(share_done: float) -> None:
    """A `Report` that shows nothing."""


@contextmanager
def progress(label: str | None) -> Iterator[Report]:
    """Give a function that takes the share of the work done so far. None shows nothing."""
    if label is None:
        yield ignore
        return
    console = Console(stderr=True, force_jupyter=False)
    if console.is_terminal and "ipykernel" not in sys.modules:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
        )
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=1)
            yield lambda share: bar.update(task, completed=share)
        return

    last_line = time.monotonic()

    def print_line(share_done: float) -> None:
        nonlocal last_line
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            print(f"{label}: {share_done:.0%}", file=sys.stderr, flush=True)

    yield print_line
