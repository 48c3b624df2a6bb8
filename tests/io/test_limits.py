"""Small files must not take much memory or time, whatever they hold."""

import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
import nextrow
for file in sys.argv[1:]:
    store = nextrow.load_data(file)
    print(*store.features.shape, store.features[-1, -1])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def table_text(n_rows, n_features):
    names = ["date", "weight", "resp", *(f"feature_{j}" for j in range(n_features))]
    cells = ",".join(map(str, np.random.default_rng(0).random(n_features - 1)))
    rows = (f"{day},1,0.5,{cells},{day}\n" for day in range(n_rows))
    return (",".join(names) + "\n" + "".join(rows)).encode()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads its peak memory from /proc")
def test_wide_files_and_floods_of_blank_lines_are_read_in_little_memory(monkeypatch):
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    text = table_text(10, 130)
    last = text.splitlines(keepends=True)[-1]
    files = {
        "wide.csv": table_text(10, 7000),
        "blank.csv": text + b"\n" * 8_000_000,
        "blank.csv.gz": gzip.compress(text + b"\r\n" * 100_000_000, 1),
        "between.csv": text.removesuffix(last) + b"\n" * 4_000_000 + b" \n" * 500_000 + last,
    }
    for name, content in files.items():
        Path(name).write_bytes(content)
    *found, peak_kb = subprocess.check_output([sys.executable, "-c", CAPPED, *files]).splitlines()
    assert found == [b"10 7000 9.0", *[b"10 130 9.0"] * 3]
    assert int(peak_kb) < 600_000
