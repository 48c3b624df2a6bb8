"""The seconds and peak memory of the order-book commands on synthetic feeds, start-up included.

python benchmarks/book_memory.py [usual] [tenfold] [100M]

The 100M events need 9 GB of disk.
"""

import sys
import tempfile
from pathlib import Path

from harness import measure_command, print_machine

from nextrow.studies.book import make_feed

CASES = {
    "usual": ({"hours": 12}, ("features", "backtest", "search")),
    "tenfold": ({"hours": 120}, ("features", "backtest")),
    "100M": ({"hours": 278, "rate": 100, "layout": "bitstamp"}, ("features", "backtest")),
}

if __name__ == "__main__":
    print_machine()
    for name in sys.argv[1:] or CASES:
        feed, commands = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            path = make_feed(Path(folder, "events.csv"), seed=1, **feed)
            print(f"{name}: {feed['hours']} hours, {path.stat().st_size / 1e9:.2f} GB")
            for command in commands:
                out = Path(folder, command)
                seconds, peak = measure_command("book", command, path, "--out", out)
                print(f"  {command:<10}{seconds:6.1f} s   {peak:.2f} GB", flush=True)
