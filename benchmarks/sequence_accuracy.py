"""What a GRU, attention and each kind of update do to the hold-out's R², with paired intervals.

    python benchmarks/sequence_accuracy.py FOLDER FILE TARGET[,AUXILIARY...]

Each kind of update is forced on, at the setting that the folds found best for it. Finished jobs in
FOLDER are reused.
"""

import sys
from pathlib import Path

import nextrow
from nextrow.metrics.skill import mean_test

MLP = {"width": 128, "n_blocks": 2, "epochs": 6, "batch_size": 1024, "learning_rate": 0.002}
MODELS = {
    "MLP": (nextrow.ResidualMLP(**MLP), []),
    "GRU": (nextrow.GRU(), ["linear", "steps"]),
    "GRU with attention": (nextrow.GRU(n_heads=4), ["steps"]),
    "LightGBM": (nextrow.LightGBM(n_members=1), ["linear", "refits"]),
}


def compare(label, rows, score, before):
    def daily(values):
        return (rows["weight"] * values**2).groupby(rows["date"]).sum().to_numpy()

    whole, left, left_before = (daily(rows["resp"] - answer) for answer in (0, score, before))
    text = f"{label}: R² {1 - left.sum() / whole.sum():.4f}"
    if score is not before:
        gain, low, high, _ = mean_test((left_before - left) / whole.mean())
        text += f", {gain:+.4f} ({low:+.4f} to {high:+.4f})"
    print(text, flush=True)


def main(folder, file, target):
    first = None
    for name, (model, kinds) in MODELS.items():
        for number, kind in enumerate(kinds or [None]):
            online = {"use": "always", "kinds": [kind]} if kind else {"use": "never"}
            config = {
                "models": {"model": model},
                "seeds": [0, 1],
                "validation": {"gap": 1},
                "online": online,
                "baseline": False,
            }
            out = Path(folder, name.replace(" ", "-"))
            run = nextrow.run(file, out=out, config=config, target=target, metric="r2")
            rows = run.holdout
            frozen = rows["frozen" if kind else "score"]
            first = frozen if first is None else first
            if number == 0:
                compare(f"{name}, frozen, against the MLP", rows, frozen, first)
            if choice := run.record.online:
                label = f"  with {choice.describe()} (p = {choice.p_value:.3f} on the folds)"
                compare(label, rows, rows["score"], frozen)
            print(f"    {run.record.seconds:.0f} s; {run.record.latency.describe()}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
