"""CSV to day store against polars.read_csv, each in a fresh process with its imports done."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import print_machine, print_ratio

MEASURE = """
import resource, sys, time, nextrow, polars
{setup}
began, cpu = time.perf_counter(), time.process_time()
{work}(sys.argv[1])
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
print(time.perf_counter() - began, time.process_time() - cpu, peak)
"""
CONTENDERS = {
    "nextrow.load_data": "import nextrow.datasets.market_tables, nextrow.io.sources",
    "polars.read_csv": "",
}


def measure(work, path):
    with tempfile.TemporaryDirectory() as cache:
        code = MEASURE.format(setup=CONTENDERS[work], work=work)
        environment = os.environ | {"NEXTROW_CACHE": cache}
        printed = subprocess.check_output([sys.executable, "-c", code, path], env=environment)
    return tuple(map(float, printed.split()))


def compare(path):
    turns = [[measure(work, path) for work in CONTENDERS] for _ in range(3)]
    ours, theirs = map(min, zip(*turns, strict=True))
    print(f"CSV to day store, {path.stat().st_size / 1e9:.1f} GB")
    for name, (seconds, cpu, peak) in zip(CONTENDERS, (ours, theirs), strict=True):
        print(f"  {name:<20}{seconds:6.2f} s   {cpu:6.2f} CPU s   {peak:.2f} GB resident")
    print_ratio("against Polars", theirs[0] / ours[0], must=round(1 / 1.5, 2))
    print_ratio("in CPU time", theirs[1] / ours[1])


if __name__ == "__main__":
    print_machine()
    if sys.argv[1:]:
        compare(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            file, nextrow = Path(folder, "train.csv"), Path(sys.executable).with_name("nextrow")
            subprocess.check_call([nextrow, "data", "synth", "--rows", "2390491", "--out", file])
            compare(file)
