"""The peak memory of the order-book commands on 100M synthetic events, which need 9 GB of disk."""

import sys
import tempfile
from pathlib import Path

from bench_book import synthetic
from harness import measure_command, print_machine

if __name__ == "__main__":
    print_machine()
    n_events = int(float(sys.argv[1])) if sys.argv[1:] else 10**8
    with tempfile.TemporaryDirectory() as folder:
        path = synthetic(folder, n_events, "bitstamp")
        print(f"{n_events:,} events, {path.stat().st_size / 1e9:.1f} GB")
        for command in ("features", "backtest"):
            seconds, peak = measure_command("book", command, path, "--out", Path(folder, command))
            print(f"  {command:<10}{seconds:6.1f} s   {peak:.2f} GB", flush=True)
