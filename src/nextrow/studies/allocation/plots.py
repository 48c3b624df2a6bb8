"""The study's plots. Each draws on axes that it is given, so notebooks can use them too."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from nextrow.report.plots import BLUE, GREY, ORANGE, literal
from nextrow.studies.allocation.panel import EntityPanel

_N_PATHS, _MAX_DOTS = 8, 5_000


def plot_pattern(axes: Axes, panel: EntityPanel) -> None:
    """Which cells have a label (grey), and which are to be predicted (orange)."""
    cells = panel.is_labelled + 2 * panel.is_test
    colours, (n_periods, n_entities) = ListedColormap(["white", "#c9ccd1", ORANGE]), cells.shape
    axes.imshow(
        cells.T[np.lexsort(cells[::-1])], colours, vmin=0, vmax=2, aspect="auto",
        interpolation="nearest", extent=(0.5, n_periods + 0.5, n_entities, 0),
    )  # fmt: skip
    axes.grid(visible=False)
    _periods_along(axes, "entities, by pattern")


def plot_paths(axes: Axes, panel: EntityPanel, filled: np.ndarray) -> None:
    """Some entities from the lowest to the highest, with their predictions in orange."""
    tested, is_test = np.unique(panel.test[1]), panel.is_test
    by_level = tested[np.argsort(np.nanmean(filled[:, tested], axis=0))]
    periods = np.arange(1, len(filled) + 1)
    # Levels are often skewed, so the picks crowd towards the top, where paths lie far apart.
    picks = (1 - np.linspace(0, 1, _N_PATHS) ** 2.5) * (len(by_level) - 1)
    for entity in by_level[np.unique(picks.round().astype(int))]:
        shown, asked = panel.has_row[:, entity], is_test[:, entity]
        axes.plot(periods[shown], filled[shown, entity], ".-", color=GREY, linewidth=0.8)
        axes.plot(periods[asked], filled[asked, entity], "o", color=ORANGE, markersize=4)
    _periods_along(axes, "target")


def plot_hidden(axes: Axes, truth: np.ndarray, predicted: np.ndarray) -> None:
    every = -(-len(truth) // _MAX_DOTS)
    axes.scatter(truth[::every], predicted[::every], s=9, color=BLUE, alpha=0.5, linewidths=0)
    axes.axline((truth.min(), truth.min()), slope=1, color=GREY, linewidth=0.8)
    axes.set(xlabel="hidden label", ylabel="prediction")


def plot_draws(axes: Axes, errors: dict[str, list[float]]) -> None:
    """A dot for each draw's error, and a bar for their mean."""
    for row, values in enumerate(errors.values()):
        axes.barh(row, np.mean(values), 0.6, color=GREY if row else BLUE, alpha=0.5)
        axes.plot(values, np.full(len(values), row), ".", color="black", markersize=4)
    axes.set_yticks(range(len(errors)), list(map(literal, errors)))
    axes.invert_yaxis()
    axes.grid(visible=False, axis="y")
    axes.set_xlabel("RMSE of each draw")


def plot_allocation(
    axes: Axes, gains: np.ndarray, allocation: np.ndarray, protected: np.ndarray
) -> None:
    ranks = np.argsort(np.argsort(-gains, kind="stable")) + 1
    kinds = (~protected, "test rows", BLUE), (protected, "covered by the floor", ORANGE)
    for rows, label, colour in kinds:
        if rows.any():
            axes.scatter(
                ranks[rows], allocation[rows], s=9, color=colour, label=label, linewidths=0
            )
    axes.set(xlabel="rank by predicted gain", ylabel="units")
    axes.legend()


def _periods_along(axes: Axes, y_label: str) -> None:
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    axes.set(xlabel="period, by rank", ylabel=y_label)
