"""The report of a search."""

from pathlib import Path
from typing import Any

import numpy as np

from nextrow.experiment.run_page import add_luck, figures, page_about
from nextrow.experiment.summary import describe_data
from nextrow.metrics.luck import describe_luck
from nextrow.report.page import Page
from nextrow.report.plots import BLUE, GREY, ORANGE, legend_above
from nextrow.report.result import Summary
from nextrow.research.space import describe_values

_N_LISTED = 15


def tuning_summary(metrics: dict[str, Any], config: Path | None) -> Summary:
    name, best, history = metrics["metric"], metrics["best"], metrics["trials"]
    outcome = (
        f"{describe_values(best['settings'])}. Out-of-fold {name} {best[name]:.4f}, from "
        f"{metrics['start'][name]:.4f}."
        if best["settings"]
        else f"None beat the settings as given, whose out-of-fold {name} is {best[name]:.4f}."
    )
    n_pruned = sum(trial["pruned"] for trial in history)
    return [
        ("Data", describe_data(metrics["data"])),
        ("Trials", f"{len(history)} of {metrics['model']}, of which {n_pruned} were pruned"),
        ("Winner", outcome),
        *([("Luck", describe_luck(metrics["luck"]))] if metrics["luck"] else []),
        (
            "Config",
            f"{config}; give it to nextrow run --config"
            if config
            else "None, as TOML cannot name your own code. See best.settings in the metrics.",
        ),
    ]


def tuning_page(metrics: dict[str, Any], summary: Summary) -> Page:
    page, name = page_about(f"nextrow tune: {metrics['model']}", metrics["data"]), metrics["metric"]
    page.verdict(dict(summary)["Winner"], good=bool(metrics["best"]["settings"]))
    page.text(
        "The winner was chosen on these days, so its figures flatter it. The hold-out was not "
        "looked at: a run of the config will judge it there.",
        quiet=True,
    )
    page.table(
        {"Out of fold": label, **figures(metrics[key])}
        for label, key in (("as given", "start"), ("winner", "best"))
    )
    page.heading("Trials")
    page.plot(lambda axes: plot_history(axes, metrics), f"Each trial's {name}, and the best so far")
    whole = sorted((t for t in metrics["trials"] if not t["pruned"]), key=lambda t: -t["value"])
    page.table({"Trial": t["number"], name: t["value"], **t["settings"]} for t in whole[:_N_LISTED])
    add_luck(page, metrics["luck"])
    return page


def plot_history(axes: Any, metrics: dict[str, Any]) -> None:
    start, history = metrics["start"][metrics["metric"]], metrics["trials"]
    numbers, pruned = (np.array([t[key] for t in history]) for key in ("number", "pruned"))
    values = np.array([trial["value"] for trial in history], float)
    best = np.maximum.accumulate(np.where(pruned, start, values).clip(start))
    axes.plot(numbers[~pruned], values[~pruned], "o", color=BLUE, label="all folds")
    axes.plot(numbers[pruned], values[pruned], "x", color=GREY, label="pruned, on its first folds")
    axes.step(numbers, best, where="post", color=ORANGE, label="best so far")
    axes.axhline(start, color="black", linewidth=0.6, label="as given")
    axes.set(xlabel="trial", ylabel=metrics["metric"])
    axes.locator_params(axis="x", integer=True)
    legend_above(axes)
