"""The report of a selection."""

from typing import Any

import numpy as np

from nextrow.experiment.run_page import add_headline, add_luck, add_serving, page_about
from nextrow.experiment.summary import describe_selection
from nextrow.report.page import Page
from nextrow.report.plots import BLUE, GREY, ORANGE, legend_above


def selection_page(metrics: dict[str, Any], trades: Any, seconds: np.ndarray) -> Page:
    page, selection = page_about("nextrow select", metrics["data"]), metrics["selection"]
    add_headline(page, metrics, trades)
    page.heading("The choice")
    page.text(describe_selection(selection))
    alt = "Out-of-fold utility against microseconds a row, for each ensemble that was tried"
    page.plot(lambda axes: plot_utility_and_latency(axes, selection), alt, 3.6)
    page.text(
        "Each was tried with one member a family. The choice was made on these days, so these "
        "utilities flatter it. The table has those that nothing faster beats.",
        quiet=True,
    )
    page.table(
        {
            "Families": ", ".join(choice["families"]),
            "Keep": choice["keep"],
            "Threshold": choice["threshold"],
            "Utility": f"{choice['utility']:,.2f}",
            "µs a row": f"{choice['microseconds']:,.1f}",
        }
        for choice in _frontier(selection["tried"])
    )
    add_luck(page, metrics["luck"])
    add_serving(page, metrics, seconds)
    return page


def plot_utility_and_latency(axes: Any, selection: dict[str, Any]) -> None:
    def places(choices: list[dict[str, Any]]) -> Any:
        return np.transpose([(choice["microseconds"], choice["utility"]) for choice in choices])

    axes.plot(*places(selection["tried"]), "o", color=GREY, alpha=0.6, label="tried")
    frontier = places(_frontier(selection["tried"]))
    axes.step(*frontier, "o-", where="post", color=BLUE, label="best for the time")
    label = "chosen, with its extra seeds"
    axes.plot(*places([selection]), "*", color=ORANGE, markersize=16, label=label)
    if selection["budget_us"]:
        axes.axvline(selection["budget_us"], color="black", linestyle="--", label="budget")
    axes.set(xlabel="microseconds a row", ylabel="utility, out of fold", xlim=(0, None))
    legend_above(axes)


def _frontier(tried: list[dict[str, Any]]) -> list[dict[str, Any]]:
    frontier: list[dict[str, Any]] = []
    for choice in sorted(tried, key=lambda choice: choice["microseconds"]):
        if not frontier or choice["utility"] > frontier[-1]["utility"]:
            frontier.append(choice)
    return frontier
