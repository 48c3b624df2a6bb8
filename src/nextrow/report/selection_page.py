"""The report of a selection."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from nextrow.report.page import Page
from nextrow.report.plots import BLUE, GREY, ORANGE, legend_above, literal
from nextrow.report.run_page import Headline, add_headline, add_luck, add_serving, page_about
from nextrow.report.run_record import RunRecord, Selection, TriedEnsemble
from nextrow.report.run_summary import describe_selection


def selection_page(record: RunRecord, shown: Headline) -> Page:
    page, selection = page_about("nextrow select", record.data), record.selection
    assert selection is not None
    add_headline(page, record, shown)
    page.heading("The choice")
    page.text(describe_selection(selection))
    alt = "The out-of-fold score against microseconds a row, for each ensemble that was tried"
    page.plot(lambda axes: plot_score_and_latency(axes, selection, shown.metric.sign), alt, 3.6)
    page.text(
        "Each was tried with one member a family. The best of many looks better on these days "
        "than it is. The table has those that nothing faster beats.",
        quiet=True,
    )
    page.table(
        {
            "Families": ", ".join(tried.families),
            "Keep": tried.keep,
            selection.chosen_by: tried.score,
            "µs a row": f"{tried.microseconds:,.1f}",
        }
        for tried in _frontier(selection.tried, shown.metric.sign)
    )
    add_luck(page, record.luck)
    add_serving(page, record, shown.seconds)
    return page


def plot_score_and_latency(axes: Axes, selection: Selection, sign: int = 1) -> None:
    """`sign` is -1 where a lower score is better."""

    def places(ensembles: list[TriedEnsemble]) -> Any:
        return np.transpose([(tried.microseconds, tried.score) for tried in ensembles])

    axes.plot(*places(selection.tried), "o", color=GREY, alpha=0.6, label="tried")
    frontier = places(_frontier(selection.tried, sign))
    axes.step(*frontier, "o-", where="post", color=BLUE, label="best for the time")
    label = "chosen, with its extra seeds"
    axes.plot(*places([selection]), "*", color=ORANGE, markersize=16, label=label)
    if selection.budget_us:
        axes.axvline(selection.budget_us, color="black", linestyle="--", label="budget")
    ylabel = f"{literal(selection.chosen_by)}, out of fold"
    axes.set(xlabel="microseconds a row", ylabel=ylabel, xlim=(0, None))
    legend_above(axes)


def _frontier(ensembles: list[TriedEnsemble], sign: int) -> list[TriedEnsemble]:
    frontier: list[TriedEnsemble] = []
    for tried in sorted(ensembles, key=lambda tried: tried.microseconds):
        if not frontier or sign * tried.score > sign * frontier[-1].score:
            frontier.append(tried)
    return frontier
