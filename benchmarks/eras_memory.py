"""Peak memory of `nextrow eras run` on 2M synthetic training rows of 700 int8 features.

    python benchmarks/eras_memory.py [FOLDER] [OPTIONS OF THE RUN]

The data is written to FOLDER unless it is there.
"""

import sys
import tempfile
from pathlib import Path

from harness import measure_command, print_machine

from nextrow.studies import eras

LIMIT_GB = 8
# The last four training eras are purged, which leaves 400 of 5,000 rows.
SIZE = {"layout": "today", "eras": 404, "rows": 5000, "features": 700}


def main(folder="data/eras-large", *options):
    files = [Path(folder, f"{name}.parquet") for name in ("train", "tournament")]
    if not all(file.exists() for file in files):
        eras.make_tournament(folder, **SIZE)
    print_machine()
    with tempfile.TemporaryDirectory(dir=folder) as out:
        seconds, gigabytes = measure_command("eras", "run", *files, "--out", out, *options)
    outcome = "met" if gigabytes < LIMIT_GB else "MISSED"
    print(f"  => {seconds:.0f} s, peak {gigabytes:.2f} GB (under {LIMIT_GB} GB {outcome})")


if __name__ == "__main__":
    main(*sys.argv[1:])
