"""Peak memory of `nextrow eras run` on 2M synthetic training rows of 700 int8 features.

    python benchmarks/eras_memory.py [FOLDER] [OPTIONS OF THE RUN]

The data is written to FOLDER unless it is there. The peak is that of the resident memory of all
processes together, so the pages that they share count once for each.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from harness import print_machine

LIMIT_GB = 8
# The last four training eras are purged, which leaves 400 of 5,000 rows.
SIZE = "--layout today --eras 404 --validation-eras 24 --rows 5000 --features 700"
NEXTROW = [sys.executable, "-c", "from nextrow.cli.main import main; main()", "eras"]


def peak_bytes(command):
    process, peak = psutil.Popen(command), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.1)
    if process.returncode:
        sys.exit("The run failed.")
    return peak


def main(folder="data/eras-large", *options):
    files = [Path(folder, f"{name}.parquet") for name in ("train", "tournament")]
    if not all(file.exists() for file in files):
        subprocess.run([*NEXTROW, "synth", *SIZE.split(), "--out", folder], check=True)
    print_machine()
    with tempfile.TemporaryDirectory(dir=folder) as out:
        began = time.perf_counter()
        gigabytes = peak_bytes([*NEXTROW, "run", *files, "--out", out, *options]) / 1e9
    outcome = "met" if gigabytes < LIMIT_GB else "MISSED"
    print(f"  => peak {gigabytes:.2f} GB (under {LIMIT_GB} GB {outcome})")
    print(f"  => {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
