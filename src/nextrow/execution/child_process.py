"""The process that runs tasks. It reads them from standard input, and answers in pickles."""

import gc
import importlib
import os
import pickle
import sys
import time
from contextlib import suppress
from typing import Any


def main() -> None:
    # Frameworks print, and debuggers read, as they please, so tasks get channels of their own.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    began, last_report = time.monotonic(), 0.0

    def send(kind: str, value: Any) -> None:
        pickle.dump((kind, value), answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()

    def report(share_done: float) -> None:
        nonlocal last_report
        if time.monotonic() - last_report > 0.2:
            last_report = time.monotonic()
            send("progress", share_done)

    # Searching for garbage among a framework's million new objects is a fifth of its import.
    gc.disable()
    from nextrow.execution.tasks import perform

    for module in sys.argv[1:]:
        with suppress(Exception):  # The task that needs it will say what is wrong.
            importlib.import_module(module)
    gc.freeze()
    gc.enable()
    send("ready", time.monotonic() - began)
    # This ends when the parent closes the pipe, or dies.
    while True:
        sys.path[:], *request = pickle.load(requests)
        send("answer", perform(*request, report))  # type: ignore[call-arg]


if __name__ == "__main__":
    main()
