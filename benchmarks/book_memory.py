"""The peak memory of the order-book commands on 100M synthetic events. It needs 9 GB of disk."""

import tempfile
from pathlib import Path

from harness import measure_command, print_machine

from nextrow.studies.book import make_feed

if __name__ == "__main__":
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        path = make_feed(Path(folder, "events.csv"), seed=1, hours=278, rate=100, layout="bitstamp")
        print(f"{path.stat().st_size / 1e9:.2f} GB of events")
        for command in ("features", "backtest"):
            seconds, peak = measure_command("book", command, path, "--out", Path(folder, command))
            print(f"  {command:<10}{seconds:6.1f} s   {peak:.2f} GB", flush=True)
