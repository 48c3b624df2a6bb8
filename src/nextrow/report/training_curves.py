"""How the folds' models learned, round by round."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nextrow.report.page import Page
from nextrow.report.run_record import JobFacts

_TITLES = ("on its training days", "on its stopping days")


def add_curves(page: Page, jobs: Sequence[JobFacts]) -> None:
    families: dict[str, list[JobFacts]] = {}
    for job in jobs:
        if job.fold and (job.train_loss or job.stop_loss):
            families.setdefault(job.family, []).append(job)
    if not families:
        return
    page.heading("Training")
    page.text(
        "Each line is the loss of one fold's model after each epoch or round, and its dot is the "
        "round that was kept. If a line still falls at its end on the right, allow more rounds. "
        "The two sides can differ in scale: the right shows whatever stopping watches, and a net "
        "trains with dropout, on standardised targets.",
        quiet=True,
    )
    alt, height = "Each family's loss by round", 0.3 + 1.7 * len(families)
    page.plot(
        lambda grid: _plot(grid, families), alt, height, nrows=len(families), ncols=2, squeeze=False
    )


def _plot(grid: Any, families: dict[str, list[JobFacts]]) -> None:
    from nextrow.report.plots import literal

    for pair, (family, jobs) in zip(grid, families.items(), strict=True):
        for side, axes in enumerate(pair):
            for job in jobs:
                losses = np.array((job.train_loss, job.stop_loss)[side], float)
                kept = [job.rounds - 1] if job.rounds <= len(losses) else []
                style = {"color": f"C{job.fold - 1}", "marker": "o", "markersize": 4}  # type: ignore[operator]
                label = f"fold {job.fold}" if job.seed == jobs[0].seed else None
                axes.plot(np.arange(len(losses)) + 1, losses, markevery=kept, label=label, **style)
            axes.set_title(literal(f"{family}, {_TITLES[side]}"), fontsize=10, loc="left")
            axes.locator_params("x", nbins=5, integer=True)
            axes.locator_params("y", nbins=3)
            axes.ticklabel_format(axis="y", useOffset=False)
    grid[0, 0].legend(fontsize=8, loc="upper right")
