"""Train one small net on a thousand formulas of synthetic bars, and write their table.

    python benchmarks/formulas_memory.py [ROWS]

The default of 8M rows makes 32 GB of features, and needs 170 GB of free disk under data/. All files
are deleted afterwards.
"""

import os
import sys
import tempfile
from pathlib import Path

from batches_memory import measure
from bench_formulas import bars
from harness import print_machine

N_SYMBOLS = 500
FORMULAS = (
    "a=alpha158()",
    "b=expand('a_*', windows=10)",
    "c=expand(open, high, low, close, windows=(2, 3, 4, 5, 6))",
)
SETTINGS = """models.lightgbm=none models.residual_mlp.epochs=1 models.residual_mlp.width=16
models.residual_mlp.n_blocks=1 serve=folds validation.n_folds=1 validation.stop_share=0.01
validation.valid_days=15 validation.holdout_days=15 baseline=false online.use=never"""


def main(n_rows=8_000_000):
    print_machine()
    with tempfile.TemporaryDirectory(dir="data") as scratch:
        data, cache, table, run = (
            Path(scratch, name) for name in ("bars.parquet", "cache", "features.feather", "run")
        )
        os.environ["NEXTROW_CACHE"] = str(cache)
        bars(N_SYMBOLS, n_rows // N_SYMBOLS, "float32").write_parquet(data)
        formulas = [f"--formula={text}" for text in FORMULAS]
        measure("features", "features", data, *formulas, "--out", table)
        print(f"  the table is {table.stat().st_size / 1e9:.1f} GB")
        table.unlink()
        settings = [f"--set={setting}" for setting in SETTINGS.split()]
        target = "--target=forward_return(close, 1)"
        measure("run", "run", data, target, *formulas, *settings, "--out", run)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
