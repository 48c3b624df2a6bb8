"""What the benchmarks share: timing, and printing a result beside its goal."""

import platform
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

NEXTROW = Path(sys.executable).with_name("nextrow")


def print_machine():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    print(f"{len(names) or '?'} cores of {names[0] if names else platform.processor()}")


def seconds_of(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure_command(*words, **options):
    """Run `nextrow WORDS`, and give its seconds and its peak GB.

    The memory is that of all its processes together, mapped files included. On Linux, a page that
    they share counts once.
    """
    with tempfile.TemporaryFile("w+") as log:
        began, peak = time.perf_counter(), 0
        process = psutil.Popen([NEXTROW, *map(str, words)], stdout=log, stderr=log, **options)
        while process.poll() is None:
            with suppress(psutil.Error):
                sizes = [p.memory_full_info() for p in (process, *process.children(recursive=True))]
                peak = max(peak, sum(getattr(size, "pss", size.rss) for size in sizes))
                # Looking costs time too, so a long command is looked at less often.
                process.wait(min(0.5, 0.02 + (time.perf_counter() - began) / 20))
        seconds = time.perf_counter() - began
        if process.wait():
            log.seek(0)
            sys.exit(f"nextrow {words[0]} failed:\n{log.read()}")
    return seconds, peak / 1e9


def best_seconds(contenders, n_turns=5):
    """The best time of each. They take turns, so a slow spell hits all alike."""
    times = [[seconds_of(work) for work in contenders.values()] for _ in range(n_turns)]
    return dict(zip(contenders, np.min(times, axis=0), strict=True))


def row_latencies(contenders, rows, n_turns=5):
    """(p50, p99) in microseconds of each function of one row. Each sees every row once."""
    clock, times = time.perf_counter, {name: [] for name in contenders}
    for turn in np.array_split(rows, n_turns):
        for name, answer in contenders.items():
            for row in turn:
                began = clock()
                answer(row)
                times[name].append(clock() - began)
    return {name: 1e6 * np.percentile(seconds, [50, 99]) for name, seconds in times.items()}


def print_latencies(latencies):
    for name, (p50, p99) in latencies.items():
        print(f"  {name:<44}p50 {p50:9.1f} µs   p99 {p99:9.1f} µs")


def print_ratio(label, ratio, must=None, aim=None):
    goals = [
        f"{name} {goal}x {'met' if ratio >= goal else 'MISSED'}"
        for name, goal in (("must", must), ("aim", aim))
        if goal
    ]
    print(f"  => {label}: {ratio:.2f}x" + (f" ({', '.join(goals)})" if goals else ""), flush=True)
