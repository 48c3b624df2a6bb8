"""The process that runs tasks. It reads them from standard input, and answers in pickles."""

import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

from nextrow.engine.errors import NextrowError


def perform(packed_task: bytes, n_threads: int, report: Callable[[float], None]) -> tuple[str, Any]:
    """("value", what the task returned), or ("error", one line on what went wrong)."""
    try:
        return "value", pickle.loads(packed_task)(n_threads, report)
    except (NextrowError, OSError) as error:
        return "error", str(error)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        # The user's own code is likelier to hold the cause than a library that it called.
        frame = ([f for f in frames if "site-packages" not in f.filename] or frames)[-1]
        return "error", f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"


def main() -> None:
    # Frameworks print as they please, so the answers get a channel of their own.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    last_report = 0.0

    def send(message: tuple[str, Any]) -> None:
        pickle.dump(message, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()

    def report(share_done: float) -> None:
        nonlocal last_report
        if time.monotonic() - last_report > 0.2:
            last_report = time.monotonic()
            send(("progress", share_done))

    # This ends when the parent closes the pipe, or dies.
    while True:
        sys.path[:], n_threads, packed_task = pickle.load(sys.stdin.buffer)
        send(perform(packed_task, n_threads, report))


if __name__ == "__main__":
    main()
