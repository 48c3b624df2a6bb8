"""What helps? Each variant of one small net, against that net, on out-of-fold rows only.

    python benchmarks/ablation.py FOLDER DATA [KEY=VALUE ...]

The figure is the change in daily AUC x 1000, with its 95% interval over the validation days.
"""

import sys
from pathlib import Path

import numpy as np
from paired import daily_auc, with_interval

import nextrow

NET = {
    "kind": "residual_mlp", "width": 128, "n_blocks": 3, "epochs": 6, "patience": 2,
    "batch_size": 1024, "learning_rate": 0.002,
}  # fmt: skip
SCHEDULE = {key: NET[key] for key in ("epochs", "patience", "batch_size", "learning_rate")}
FILL, SCALE, LOG = "past_day_mean", "standardize", {"kind": "apply", "function": "log"}
TABM, TREES = SCHEDULE | {"kind": "tabm", "n_heads": 4}, {"kind": "lightgbm", "rounds": 200}
ABS, SOFT = {"kind": "apply", "function": "abs"}, {"targets": {"softness": 0.2}}
COMBINED = SOFT | {"transforms": ["rank_gauss", FILL], "averaging": True, "weight_decay": 0.3}
VARIANTS = {
    "base": NET,
    "soft_labels": NET | SOFT,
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
    "tabm": TABM,
    "supervised_autoencoder": SCHEDULE | {"kind": "supervised_autoencoder", "widths": [128, 128]},
    "lightgbm": TREES,
    "lightgbm_soft_labels": TREES | SOFT,
    "weight_averaging": NET | {"averaging": True},
    "abs_features": NET | {"transforms": ["rank_gauss", FILL, ABS]},
    "combined": NET | COMBINED,
    "tabm_combined": TABM | COMBINED,
    "tabm_combined_abs": TABM | COMBINED | {"transforms": ["rank_gauss", FILL, ABS]},
    "tabm_combined_narrow": TABM | COMBINED | {"width": 64, "n_heads": 8, "dropout": 0.2},
}


def changes(folder, data, *overrides):
    settings = {"models": VARIANTS, "bundle": False, "serve": "folds"}
    run = nextrow.run(data, out=Path(folder, Path(data).name), config=settings, overrides=overrides)
    frame, cells = run.out_of_fold, {}
    base = daily_auc(frame, "score_base")
    for name, card in run.metrics["families"].items():
        change = daily_auc(frame, f"score_{name}") - base
        cells[name] = f"{np.mean(base):.4f}" if name == "base" else with_interval(change, 1000)
        if "share_of_attainable" in card:
            cells[name] += f" ({card['share_of_attainable']:.0%})"
    return cells


if __name__ == "__main__":
    for name, cell in changes(*sys.argv[1:]).items():
        print(f"{name:<26}{cell}")
