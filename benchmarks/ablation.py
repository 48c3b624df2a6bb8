"""What helps? Each variant of one small net, against that net, on out-of-fold rows only.

    python benchmarks/ablation.py FOLDER DATA...

The figure is the change in daily AUC x 1000, with its 95% interval over the validation days.
"""

import sys
from pathlib import Path

import numpy as np

import nextrow
from nextrow.experiment.config import load_config
from nextrow.validation.skill import mean_test

NET = {
    "kind": "residual_mlp", "width": 128, "n_blocks": 3, "epochs": 6, "patience": 2,
    "batch_size": 1024, "learning_rate": 0.002,
}  # fmt: skip
SCHEDULE = {key: NET[key] for key in ("epochs", "patience", "batch_size", "learning_rate")}
FILL, SCALE, LOG = "past_day_mean", "standardize", {"kind": "apply", "function": "log"}
VARIANTS = {
    "base": NET,
    "soft_labels": NET | {"targets": {"softness": 0.2}},
    "rank_gauss": NET | {"transforms": ["rank_gauss", FILL]},
    "log_inputs": NET | {"transforms": [SCALE, LOG | {"append": False}, FILL]},
    "abs_resp_weights": NET | {"loss_weight": "abs_resp"},
    "profit_weights": NET | {"loss_weight": "profit"},
    "traded_return_only": NET | {"targets": {"returns": ["resp"]}},
    "denoised_label": NET | {"targets": {"n_denoised": 1}},
    "sixteen_labels": NET | {"targets": {"sums": True}},
    "fine_tuning": NET | {"fine_tuning": {"every": 2}},
    "forward_fill": NET | {"transforms": ["forward_fill", SCALE]},
    "lag_features": NET | {"transforms": ["lag", FILL, SCALE]},
    "spike_embedding": NET | {"kind": "spike_net"},
    "neutralised_by_half": NET | {"neutralize": 0.5},
    "weight_decay": NET | {"weight_decay": 0.3},
    "dropout_0_05": NET | {"dropout": 0.05},
    "tabm": SCHEDULE | {"kind": "tabm", "n_heads": 4},
    "supervised_autoencoder": SCHEDULE | {"kind": "supervised_autoencoder", "widths": [128, 128]},
    "lightgbm": {"kind": "lightgbm", "rounds": 200},
}


def daily_auc(frame, column):
    """The Mann-Whitney form, for all days at once."""
    up, days = frame["resp"] > 0, frame["date"]
    n_up, n_down = up.groupby(days).sum(), (~up).groupby(days).sum()
    rank_sum = frame[column].groupby(days).rank().where(up, 0).groupby(days).sum()
    return ((rank_sum - n_up * (n_up + 1) / 2) / (n_up * n_down)).dropna().to_numpy()


def with_interval(daily, scale=1, digits=1):
    mean, low, high, _ = (scale * value for value in mean_test(daily))
    return f"{mean:+.{digits}f} ± {(high - low) / 2:.{digits}f}"


def column_of(data, folder, variants):
    settings = {"models": variants, "bundle": False, "serve": "folds"}
    run = nextrow.run(data, out=folder / Path(data).name, config=load_config(config=settings))
    frame, cells = run.out_of_fold, {}
    base = daily_auc(frame, "score_base")
    for name, card in run.metrics["families"].items():
        change = daily_auc(frame, f"score_{name}") - base
        cells[name] = f"{np.mean(base):.4f}" if name == "base" else with_interval(change, 1000)
        if "share_of_attainable" in card:
            cells[name] += f" ({card['share_of_attainable']:.0%})"
    print(data, cells, file=sys.stderr, flush=True)
    return cells


if __name__ == "__main__":
    folder, *files = map(Path, sys.argv[1:])
    columns = [column_of(file, folder, VARIANTS) for file in files]
    for name in VARIANTS:
        print("|", " | ".join([name, *(column[name] for column in columns)]), "|")
