"""Run the speed benchmarks, or with --all also those of accuracy and memory.

Those on real files run if NEXTROW_REFERENCE_DATA names their folder.
"""

import os
import subprocess
import sys
from pathlib import Path

import nextrow

HERE, WORK = Path(__file__).parent, Path("models/benchmarks")


def speed():
    return [(path.stem,) for path in sorted(HERE.glob("bench_*.py"))]


def accuracy_and_memory():
    yield from ((path.stem,) for path in sorted(HERE.glob("*_planted.py")))
    yield from ((path.stem,) for path in sorted(HERE.glob("*_memory.py")))
    stand_in = nextrow.make_stand_in(WORK / "stand-in.parquet")
    yield "ablation", WORK / "ablation", stand_in
    for data in (stand_in, "friedman", "steps"):
        yield "compare_presets", WORK / f"presets-{Path(data).stem}", data
    yield "batches_updates", WORK / "updates"


def on_real_files(folder):
    prices = [folder / "prices" / f"sp500_{name}.csv.gz" for name in ("5yr_ohlcv", "20_wide")]
    for file, n_days in zip(prices, (200, 1300), strict=True):
        fold = "validation.n_folds=1", f"validation.valid_days={n_days}"
        yield "ablation", WORK / "ablation", file, *fold
        yield "compare_presets", WORK / f"presets-{Path(file.stem).stem}", file
    yield "batches_updates", WORK / "updates", prices[0]
    books, labels = folder / "markets/books_features.parquet", "fwd_20,fwd_5,fwd_10,fwd_40,fwd_60"
    yield "sequence_accuracy", WORK / "sequences", books, labels
    yield "real_markets", WORK / "markets", folder / "markets"
    yield "allocation_accuracy", folder / "prohack/train.csv", folder / "prohack/test.csv"


if __name__ == "__main__":
    calls = speed()
    if "--all" in sys.argv:
        calls += accuracy_and_memory()
        if real := os.environ.get("NEXTROW_REFERENCE_DATA"):
            calls += on_real_files(Path(real))
    failed = []
    for name, *arguments in calls:
        print(f"\n# {name}", *arguments, flush=True)
        if subprocess.run([sys.executable, HERE / f"{name}.py", *arguments]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}")
