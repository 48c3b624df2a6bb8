"""The record and the report of a search."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from nextrow.metrics.card import Card
from nextrow.metrics.luck import Luck
from nextrow.records import Record
from nextrow.report.page import Page
from nextrow.report.plots import BLUE, GREY, ORANGE, legend_above, literal
from nextrow.report.result import Summary
from nextrow.report.run_page import add_luck, cells_of, page_about
from nextrow.report.run_record import DataFacts

_N_LISTED = 15


class TrialFacts(Record):
    number: int
    pruned: bool
    value: float | None
    settings: dict[str, Any]


class WinnerCard(Card):
    settings: dict[str, Any]


class TuningRecord(Record):
    """What `tune` stores in `metrics.json`. `start` is of the settings as they were given."""

    data: DataFacts
    model: str
    metric: str
    start: Card
    best: WinnerCard
    trials: list[TrialFacts]
    luck: Luck | None


def describe_values(values: dict[str, Any]) -> str:
    return ", ".join(
        f"{k} = {format(v, '.3g') if type(v) is float else v}" for k, v in values.items()
    )


def tuning_summary(record: TuningRecord, advice: str) -> Summary:
    """`advice` says how to use the winner."""
    best, start = record.best, record.start
    outcome = (
        f"{describe_values(best.settings)}. Out-of-fold {best.title} {best.shown(best.score)}, "
        f"from {start.shown(start.score)}."
        if best.settings
        else f"None beat the settings as given, whose out-of-fold {best.title} is "
        f"{best.shown(best.score)}."
    )
    n_pruned = sum(trial.pruned for trial in record.trials)
    return [
        ("Data", record.data.describe()),
        ("Trials", f"{len(record.trials)} of {record.model}, of which {n_pruned} were pruned"),
        ("Winner", outcome),
        *([("Luck", record.luck.describe())] if record.luck else []),
        ("Config", advice),
    ]


def tuning_page(record: TuningRecord, summary: Summary) -> Page:
    page, title = page_about(f"nextrow tune: {record.model}", record.data), record.best.title
    page.verdict(dict(summary)["Winner"], good=bool(record.best.settings))
    page.text(
        "The winner was chosen on these days, so its figures flatter it. The hold-out was not "
        "looked at: a run of the config will judge it there.",
        quiet=True,
    )
    cards = {"as given": record.start, "winner": record.best}
    page.table({"Out of fold": label, **cells_of(card)} for label, card in cards.items())
    page.heading("Trials")
    page.plot(lambda axes: plot_history(axes, record), f"Each trial's {title}, and the best so far")
    whole = [trial for trial in record.trials if not trial.pruned]
    whole.sort(key=lambda trial: trial.value or 0, reverse=record.best.higher_is_better)
    page.table({"Trial": t.number, title: t.value, **t.settings} for t in whole[:_N_LISTED])
    add_luck(page, record.luck)
    return page


def plot_history(axes: Axes, record: TuningRecord) -> None:
    start, better = record.start.score or 0, np.fmax if record.start.higher_is_better else np.fmin
    numbers, pruned, values = np.array(
        [(trial.number, trial.pruned, trial.value) for trial in record.trials], float
    ).T
    pruned = pruned > 0
    best = better.accumulate(better(np.where(pruned, start, values), start))
    axes.plot(numbers[~pruned], values[~pruned], "o", color=BLUE, label="all folds")
    axes.plot(numbers[pruned], values[pruned], "x", color=GREY, label="pruned, on its first folds")
    axes.step(numbers, best, where="post", color=ORANGE, label="best so far")
    axes.axhline(start, color="black", linewidth=0.6, label="as given")
    axes.set(xlabel="trial", ylabel=literal(record.start.title))
    axes.locator_params(axis="x", integer=True)
    legend_above(axes)
