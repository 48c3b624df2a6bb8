"""The allocation study's errors on the PROHACK 2020 files, beside its baselines.

Usage: python benchmarks/allocation_accuracy.py TRAIN TEST

The method was developed on the masking seeds below 100, so this scores seeds 1000 to 1009.
"""

import sys
import tempfile

import pandas as pd

from nextrow.studies import allocation
from nextrow.studies.allocation.pages import score_rows

# For random masking: the rival, and the most that RMSE may be as a share of the rival's.
GOALS = {False: ("last_known", 0.8), True: ("interpolation", 2 / 3)}


def main(train, test):
    for masking in ("random", "pattern"):
        for look_ahead, (rival, goal) in GOALS.items():
            with tempfile.TemporaryDirectory() as out:
                options = {"masking": masking, "look_ahead": look_ahead, "seed": 1000, "draws": 10}
                metrics = allocation.run(train, test, out, **options).metrics
            validation = metrics["validation"]
            print(f"\n{options}, {validation['n_rows']:.0f} rows a draw, {validation['pattern']}")
            print(pd.DataFrame(score_rows(metrics)).to_string(index=False, float_format="%.5g"))
            print("  RMSE by round:", *(f"{error:.5f}" for error in validation["round_rmse"]))
            ratio = validation["rules"]["mean"]["rmse"] / validation["baselines"][rival]["rmse"]
            outcome = f" (at most {goal:.3f} {'met' if ratio <= goal else 'MISSED'})"
            print(f"  => RMSE / {rival}: {ratio:.3f}" + outcome * (masking == "random"))
            n_wins = sum(
                draw["rules"]["mean"]["allocation_rmse"] < draw["rules"]["hard"]["allocation_rmse"]
                for draw in validation["draws"]
            )
            print(f"  => the mean allocation beats the hard one in {n_wins} of 10 draws")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
