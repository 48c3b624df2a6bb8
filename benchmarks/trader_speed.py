"""Time the trader's commands at the usual size and at ten times that, start-up included."""

import tempfile

from harness import measure_command, print_machine

print_machine()
for n_trades in (60_000, 600_000):
    with tempfile.TemporaryDirectory() as folder:
        for words in (
            ("synth", "--out", "tape.csv", "--trades", n_trades),
            ("train", "tape.csv", "--out", "run"),
            ("recommend", "run", "tape.csv"),
        ):
            seconds, peak = measure_command("trader", *words, cwd=folder)
            print(
                f"  {n_trades:>7,} trades  {words[0]:<10}{seconds:6.1f} s {peak:5.2f} GB",
                flush=True,
            )
