"""Export a bundle as a Kaggle kernel and a private dataset."""

import re
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from nextrow.datasets.prepare import open_store
from nextrow.datasets.schema import DataOptions, Schema
from nextrow.datasets.store import DayStore
from nextrow.engine.bundle import Bundle, load_bundle
from nextrow.engine.columns import column_key, some_of
from nextrow.engine.errors import NextrowError
from nextrow.engine.storage import MANIFEST
from nextrow.io.files import PathLike
from nextrow.kaggle.competition import Contest, contest_of
from nextrow.kaggle.packaging import kernel_source, write_dataset, write_kernel
from nextrow.kaggle.rehearsal import made_up_rows, own_rows, rehearse
from nextrow.kaggle.timing import describe_overhead
from nextrow.report.page import Page
from nextrow.report.result import check_outputs, publish

# The dataset's slug adds "-bundle" to the name, and Kaggle allows it 50 characters.
_NAME_RULES = {
    "user": (r"[A-Za-z0-9][\w-]{0,49}", "letters, digits, dashes and underscores"),
    "competition": (r"[A-Za-z0-9][\w-]{0,99}", "the last part of the competition's address"),
    "name": (r"(?=.{5,43}$)[a-z0-9]+(-[a-z0-9]+)*", "5 to 43 small letters, digits and dashes"),
}


@dataclass(frozen=True, repr=False)
class Kernel:
    """An exported kernel. `metrics` has its names, and its rehearsal's figures."""

    folder: Path
    metrics: dict[str, Any]

    @property
    def _contest(self) -> Contest:
        return contest_of(self.metrics["protocol"] == "batches")

    def summary(self) -> list[str]:
        m, rehearsal = self.metrics, self.metrics["rehearsal"]
        answers, unit = "predictions", "time step"
        if "n_trades" in rehearsal:
            answers, unit = f"actions ({rehearsal['n_trades']:,} trades)", "row"
        return [
            f"Rehearsed on {rehearsal['n_rows']:,} rows of {rehearsal['data']} with no ML "
            f"framework: its {answers} equal the local replay's.",
            f"It starts in {rehearsal['startup_seconds']:.0f} s, then takes "
            f"{rehearsal['latency']['mean_us']:,.0f} µs a {unit}.",
            f"{m['n_rows']:,} rows would take {m['projected_hours']:.2f} h "
            f"{describe_overhead(self._contest)}, and the limit is {m['limit_hours']:g} h.",
        ]

    def page(self) -> Page:
        m = self.metrics
        page = Page(
            m["kernel"], f"For {m['competition']}, with the private dataset {m['dataset']}."
        )
        for line in self.summary():
            page.text(line)
        return page

    def commands(self, version: int = 1) -> list[str]:
        """Those that create the dataset, push the kernel, and submit that version of it."""
        submit = [
            "competitions",
            "submit",
            self.metrics["competition"],
            "-k",
            self.metrics["kernel"],
        ]
        return [
            shlex.join(["kaggle", *words])
            for words in (
                ["datasets", "create", "-p", str(self.folder / "dataset")],
                ["kernels", "push", "-p", str(self.folder / "kernel")],
                [*submit, "-v", str(version), "-f", self._contest.submission, "-m", "nextrow"],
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


def export_kernel(
    bundle: Bundle | PathLike,
    user: str,
    out: PathLike,
    *,
    competition: str | None = None,
    name: str = "nextrow-kernel",
    notebook: bool = False,
    data: Any = None,
    days: str | None = None,
    n_rows: int | None = None,
    limit_hours: float | None = None,
    trust_code: bool = False,
) -> Kernel:
    """Write `out/kernel` and `out/dataset`, once the kernel has passed a rehearsal.

    The bundle decides the protocol, and the defaults are those of that protocol's competition.

    Parameters
    ----------
    user, competition, name : str
        Your Kaggle user name, the competition's slug, and the kernel's.
    notebook : bool
        Write a notebook and not a script.
    data, days : optional
        Rehearse on these days, by default the last three. With no data, on synthetic days.
    n_rows, limit_hours
        The hidden test's size and time limit. A bundle that would pass the limit is refused.
    """
    out, is_loaded = Path(out), isinstance(bundle, Bundle)
    if days is not None and data is None:
        raise NextrowError("--days chooses days of --data; give both, or neither")
    if (out / "jobs").exists() or (out / MANIFEST).exists():
        raise NextrowError(
            f"{out}: it holds a run or a bundle; give the kernel a folder of its own"
        )
    check_outputs(out, ("kernel", "dataset"))
    bundle = bundle if isinstance(bundle, Bundle) else load_bundle(bundle, trust_code=trust_code)
    _check_fit(bundle, competition)
    given: dict[str, Any] = {"n_rows": n_rows, "limit_hours": limit_hours}
    contest = contest_of(bundle.is_batched)._replace(
        **{key: value for key, value in given.items() if value is not None}
    )
    _check(user, name, contest)
    store, label = _rehearsal_rows(bundle, data, days)

    kernel_id, dataset_id = f"{user}/{name}", f"{user}/{name}-bundle"
    with tempfile.TemporaryDirectory() as scratch:
        dataset = Path(scratch, "dataset")
        source_for = partial(
            kernel_source,
            checksum=write_dataset(dataset, bundle, dataset_id),
            is_batched=bundle.is_batched,
            trust_code=bool(trust_code or is_loaded),
        )
        rehearsal, hours = rehearse(source_for, contest, dataset, bundle, store, Path(scratch))
        metrics = {
            "kernel": kernel_id,
            "dataset": dataset_id,
            "competition": contest.slug,
            "protocol": "batches" if bundle.is_batched else "rows",
            "n_rows": contest.n_rows,
            "limit_hours": contest.limit_hours,
            "projected_hours": hours,
            "rehearsal": {"data": label, **rehearsal},
        }
        kernel, source = Kernel(out, metrics), source_for(contest)
        writers: dict[str, Any] = {
            "kernel": lambda folder: write_kernel(
                folder, source, notebook, kernel_id, dataset_id, contest.slug
            ),
            "dataset": partial(shutil.copytree, dataset),
        }
        publish(out, metrics, kernel.page(), (), writers)
    return kernel


def _check_fit(bundle: Bundle, slug: str | None) -> None:
    contest = contest_of(bundle.is_batched)
    if slug not in (None, contest.slug):
        raise NextrowError(f"no kernel can be written for {slug}: the bundle serves {contest.slug}")
    if unsent := [name for name in bundle.features if column_key(name) not in contest.features]:
        raise NextrowError(
            f"the bundle reads {some_of(unsent)}, which {contest.slug} will not send; train it "
            "on that competition's columns"
        )


def _check(user: str, name: str, contest: Contest) -> None:
    names = {"user": user, "competition": contest.slug, "name": name}
    for what, (pattern, rule) in _NAME_RULES.items():
        if not re.fullmatch(pattern, names[what], re.ASCII):
            raise NextrowError(f"the {what} {names[what]!r} will not do for Kaggle; use {rule}")
    if contest.n_rows < 1 or not 0 < contest.limit_hours < 1e6:
        raise NextrowError("the number of rows and the time limit must be above zero")


def _rehearsal_rows(bundle: Bundle, data: Any, days: str | None) -> tuple[DayStore, str]:
    if data is None:
        return made_up_rows(bundle), "synthetic data"
    store = open_store(data, DataOptions(), Schema.parse(bundle.schema, "the bundle's schema"))
    return own_rows(bundle, store, days), Path(store.name).name
