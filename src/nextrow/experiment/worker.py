"""The process that runs jobs. It reads them from standard input, and answers in JSON lines."""

import json
import os
import pickle
import sys
import time
import traceback
from typing import Any

from nextrow.engine.errors import NextrowError


def main() -> None:
    # Frameworks print as they please, so the answers get a channel of their own.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    last_report = 0.0

    def send(**message: Any) -> None:
        print(json.dumps(message), file=answers)

    def report(share_done: float) -> None:
        nonlocal last_report
        if time.monotonic() - last_report > 0.2:
            last_report = time.monotonic()
            send(share_done=share_done)

    # This ends when the parent closes the pipe, or dies.
    while True:
        sys.path[:], n_threads, packed_job = pickle.load(sys.stdin.buffer)
        try:
            pickle.loads(packed_job)(n_threads, report)
        except (NextrowError, OSError) as error:
            send(error=str(error))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            # The user's own code is likelier to hold the cause than a library that it called.
            frame = ([f for f in frames if "site-packages" not in f.filename] or frames)[-1]
            send(error=f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})")
        else:
            send(done=True)


if __name__ == "__main__":
    main()
