"""An exported kernel: what its rehearsal showed, and the commands that enter it."""

import shlex
from pathlib import Path
from typing import Any

from pydantic import Field

from nextrow.kaggle.rehearsal import Rehearsal
from nextrow.records import Record
from nextrow.report.page import Page


class Kernel(Record):
    """What `export_kernel` wrote into `folder`.

    Attributes
    ----------
    kernel, dataset, competition, submission : str
        Kaggle's names for them.
    libraries : list of str
        Those that it needs beside numpy and numba.
    last_day_of_history : int or None
        The day that its state was brought up to. None if it needs none, or `is_cold`.
    python, image : str or None
        The Python that the competition's module needs, and the image that is pinned.
    n_rows, limit_hours, projected_hours
        Of the hidden test.
    """

    folder: Path = Field(exclude=True)
    kernel: str
    dataset: str
    competition: str
    submission: str
    protocol: str | None
    n_members: int
    libraries: list[str]
    last_day_of_history: int | None
    is_cold: bool
    python: str | None
    image: str | None
    n_rows: int
    limit_hours: float
    projected_hours: float
    rehearsal: Rehearsal

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        return self.as_json()

    def summary(self) -> list[str]:
        rehearsal, latency = self.rehearsal, self.rehearsal.latency
        trades = "" if rehearsal.n_trades is None else f" ({rehearsal.n_trades:,} trades)"
        needs = f" but {' and '.join(self.libraries)}" * bool(self.libraries)
        lines = [
            f"Rehearsed on {rehearsal.n_rows:,} rows of {rehearsal.data} with no ML framework"
            f"{needs}: its answers{trades} equal the local replay's.",
            f"It starts in {rehearsal.startup_seconds:.0f} s, then takes {latency.mean_us:,.0f} µs "
            f"a {latency.unit}.",
            f"{self.n_rows:,} rows would take {self.projected_hours:.2f} h "
            f"{latency.limit and latency.limit.describe_overhead()}, and the limit is "
            f"{self.limit_hours:g} h.",
        ]
        if rehearsal.fewest_members < self.n_members:
            lines.append(
                f"On a hurried clock it went down to {rehearsal.fewest_members} of "
                f"{self.n_members} members, and ended with {rehearsal.members_at_end}."
            )
        if self.last_day_of_history is not None:
            lines.append(f"It starts from the data's state on day {self.last_day_of_history}.")
        if self.is_cold:
            lines.append("It starts with no history, so its first answers are not as validated.")
        if self.python and not self.image:
            lines.append(
                f"Kaggle's module runs only on Python {self.python}, which the newest image lacks. "
                "Fetch a public notebook of this competition with `kaggle kernels pull OWNER/NAME "
                "-m`, and export again with its docker_image as --image."
            )
        return lines

    def page(self) -> Page:
        page = Page(
            self.kernel, f"For {self.competition}, with the private dataset {self.dataset}."
        )
        for line in self.summary():
            page.text(line)
        return page

    def commands(self, version: int = 1) -> list[str]:
        """Those that create the dataset, push the kernel, and submit that version of it."""
        submit = ["competitions", "submit", self.competition, "-k", self.kernel]
        return [
            shlex.join(["kaggle", *words])
            for words in (
                ["datasets", "create", "-p", str(self.folder / "dataset")],
                ["kernels", "push", "-p", str(self.folder / "kernel")],
                [*submit, "-v", str(version), "-f", self.submission, "-m", "nextrow"],
            )
        ]

    def __repr__(self) -> str:
        create, push, submit = self.commands()
        return "\n".join([
            *self.summary(),
            "Create the dataset (if it exists: kaggle datasets version, with -m and the same -p):",
            f"  {create}",
            "When it is ready, push the kernel:",
            f"  {push}",
            "When that has run, submit the version number that the push printed:",
            f"  {submit}",
        ])  # fmt: skip

    __str__ = __repr__
