"""The study's plots. Each draws on axes that it is given, so notebooks can use them too."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from nextrow.report.plots import BLUE, GREEN, GREY, ORANGE, legend_above, thinned
from nextrow.studies.trader.learners import AGENT

LABELS = {
    AGENT: "Transformer + PPO",
    "transformer": "Supervised Transformer",
    "sb3_ppo": "Stable-Baselines3 PPO",
    "momentum": "Momentum",
    "mean_reversion": "Mean reversion",
    "buy_and_hold": "Buy and hold",
    "flat": "Flat",
}
LOGGED = {
    "validation_pnl": "validation profit, dollars",
    "kl": "KL from the old policy",
    "clip_fraction": "clip fraction",
    "entropy": "entropy",
    "explained_variance": "explained variance",
    "trading_rate": "share of steps that trade",
}

_COLOURS = dict(
    zip(LABELS, (BLUE, "#63b3d9", "#8e5ea2", ORANGE, "#c0504d", GREEN, GREY), strict=True)
)


def plot_equity(axes: Axes, curves: pd.DataFrame) -> None:
    """Each strategy's profit so far, from the frame in `test.parquet`."""
    curves = thinned(curves)
    for name, label in LABELS.items():
        if f"{name}_pnl" in curves:
            width, layer = (2.0, 3) if name == AGENT else (1.0, 2)
            style: Any = {"color": _COLOURS[name], "linewidth": width, "zorder": layer}
            axes.plot(curves["row"], curves[f"{name}_pnl"], label=label, **style)
    axes.set(xlabel="trade", ylabel="profit after costs, dollars")
    legend_above(axes)


def plot_position(axes: Sequence[Axes], curves: pd.DataFrame) -> None:
    """The price on the first axes, and the agent's position on the second."""
    is_flat, curves = not curves[f"{AGENT}_position"].any(), thinned(curves)
    axes[0].plot(curves["row"], curves["price"], color="black", linewidth=0.8)
    axes[0].set_ylabel("price")
    axes[1].fill_between(curves["row"], curves[f"{AGENT}_position"], color=BLUE, linewidth=0)
    axes[1].set(xlabel="trade", ylabel="orders held")
    axes[1].set_ylim(bottom=0)
    if is_flat:
        axes[1].text(0.5, 0.5, "none", color=GREY, ha="center", transform=axes[1].transAxes)
        axes[1].set_yticks([0])


def plot_training(axes: np.ndarray, runs: Sequence[dict[str, Any]]) -> None:
    """Six axes, with a line for each seed in `metrics["training"]["transformer_ppo"]`."""
    for run in runs:
        log = pd.DataFrame(run["log"]).set_index("iteration")
        for panel, (name, title) in zip(axes.flat, LOGGED.items(), strict=True):
            (line,) = panel.plot(log[name].dropna(), linewidth=1)
            panel.set_title(title, fontsize=10)
            if name == "validation_pnl":
                kept = run["best_iteration"]
                panel.plot(kept, log[name][kept], "o", color=line.get_color())
    for panel in axes[-1]:
        panel.set_xlabel("iteration")


def plot_attention(axes: Axes, attention: Any) -> None:
    """Mean attention by layer, head and lag, as in `metrics["agent"]["attention"]`."""
    n_layers, n_heads, window = np.shape(attention)
    picture = axes.imshow(np.reshape(attention, (-1, window)), cmap="Blues", vmin=0, aspect="auto")
    heads = [f"layer {i + 1}, head {j + 1}" for i, j in np.ndindex(n_layers, n_heads)]
    axes.set_yticks(range(len(heads)), heads)
    axes.set_xlabel("trades back")
    axes.grid(visible=False)
    axes.figure.colorbar(picture, label="mean weight")
