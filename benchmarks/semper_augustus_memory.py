"""The time and peak memory of the 20-model solution on the full-size stand-in.

Each job trains for one epoch, with one pass of fine-tuning. A parity mismatch fails the run.
"""

import os
import tempfile

from harness import measure_command, print_machine

N_ROWS, LIMIT_GB = 2_390_491, 8
SHORT = "--set=models.*.epochs=1", "--set=models.*.fine_tuning.every=1"

if __name__ == "__main__":
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": os.environ | {"NEXTROW_CACHE": f"{folder}/cache"}}
        measure_command("data", "synth", "--rows", N_ROWS, "--out", "full.parquet", **options)
        seconds, gigabytes = measure_command(
            "run", "full.parquet", "--preset", "semper-augustus", *SHORT, **options
        )
    outcome = "met" if gigabytes < LIMIT_GB else "MISSED"
    print(f"  => {seconds:.0f} s, peak {gigabytes:.2f} GB (under {LIMIT_GB} GB {outcome})")
