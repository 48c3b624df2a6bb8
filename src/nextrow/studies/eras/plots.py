"""The reports' plots. Each draws on axes that it is given, so notebooks can use them too."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from nextrow.report.plots import BLUE, GREY, ORANGE, literal
from nextrow.studies.eras.design import Design
from nextrow.studies.eras.losses import COIN_LOSS, beats_coin
from nextrow.studies.eras.panel import EraTable, sample

_PLOTTED_CELLS = 5_000_000
_MOST_BARS = 21


def plot_densities(grid: Any, panel: EraTable, rows: np.ndarray, names: Sequence[str]) -> None:
    """On each of a grid of axes, one feature's density for high and for low targets."""
    rows = sample(rows, 50_000)
    is_high = panel.target[rows] > panel.target[rows].mean()
    for axes in grid.flat[len(names) :]:
        axes.set_visible(False)
    for axes, name in zip(grid.flat, names, strict=False):
        values = panel.features[rows, panel.feature_names.index(name)]
        edges = np.arange(6) - 0.5
        if values.dtype != np.int8:
            edges = np.histogram_bin_edges(values[~np.isnan(values)].astype(np.float64), 24)
        for side, label, colour in ((~is_high, "low target", ORANGE), (is_high, "high", BLUE)):
            counts, _ = np.histogram(values[side], edges)
            axes.stairs(counts / max(counts.sum(), 1), edges, color=colour, label=label)
        axes.set_title(_label(name, 20), fontsize=8)
        axes.set_yticks([])
        axes.tick_params(labelsize=7)
    handles, labels = grid.flat[0].get_legend_handles_labels()
    grid.flat[0].figure.legend(handles, labels, loc="outside upper right", ncols=2)


def plot_correlations(axes: Axes, panel: EraTable, rows: np.ndarray) -> None:
    n_features = len(panel.feature_names)
    rows = sample(rows, _PLOTTED_CELLS // n_features)
    with np.errstate(invalid="ignore", divide="ignore"):
        matrix = np.atleast_2d(np.corrcoef(Design(panel.features, rows)(rows), rowvar=False))
    edges = (0.5, n_features + 0.5, n_features + 0.5, 0.5)
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, extent=edges)
    axes.figure.colorbar(image, ax=axes, label="correlation")
    axes.locator_params(integer=True)
    axes.set_xlabel("feature, in the order of their names")
    axes.grid(visible=False)


def plot_importance(axes: Axes, metrics: dict[str, Any]) -> None:
    names, shares = zip(*list(metrics["mining"]["importance"].items())[:_MOST_BARS], strict=True)
    axes.barh(range(len(names)), shares, color=BLUE, tick_label=[_label(n, 32) for n in names])
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.tick_params(axis="y", labelsize=8)
    axes.grid(visible=False, axis="y")
    axes.set_xlabel("share of the trees' gain")


def plot_selection(axes: Axes, metrics: dict[str, Any]) -> None:
    selection, above = metrics["selection"], metrics["config"]["keep_above"]
    for side, colour in (("train", BLUE), ("tournament", ORANGE)):
        axes.stairs(selection["shares"][side], selection["edges"], color=colour, label=side)
    axes.axvline(above, color=GREY, linestyle="--", label=f"keep above {above}")
    axes.set(xlabel="the tournament's share of a row's neighbours", ylabel="share of rows")
    axes.legend()


def plot_eras(pair: Sequence[Axes], metrics: dict[str, Any]) -> None:
    """Each scored era's log loss on the first axes, and its CORR on the second."""
    eras, (upper, lower) = metrics["validation"]["eras"], pair
    tested, is_dated = metrics["validation"]["tested"], isinstance(eras[0]["era"], str)
    numbers = np.array([era["era"] for era in eras], "M8[D]" if is_dated else float)
    loss, corr = (np.array([era[key] for era in eras], float) for key in ("log_loss", tested))
    step = 7 if is_dated else 1
    colours = [BLUE if beats_coin(value) else ORANGE for value in loss]
    upper.use_sticky_edges = False
    upper.bar(numbers, loss - COIN_LOSS, 0.8 * step, bottom=COIN_LOSS, color=colours)
    upper.axhline(COIN_LOSS, color="black", linewidth=0.6)
    upper.ticklabel_format(axis="y", useOffset=False)
    upper.set_ylabel("log loss, from ln 2")
    lower.bar(numbers, corr, 0.8 * step, color=[BLUE if value > 0 else ORANGE for value in corr])
    lower.axhline(0, color="black", linewidth=0.6)
    lower.set(xlabel="era", ylabel=tested.replace("_", " ").replace("corr", "CORR"))
    for axes in pair:
        axes.set_xlim(numbers[0] - step, numbers[-1] + step)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(7, integer=True))


def _label(name: str, most: int) -> str:
    if len(name) > most:
        name = name.removeprefix("feature_")
    return literal(name if len(name) <= most else name[: most - 1] + "…")
