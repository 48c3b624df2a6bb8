"""Export a bundle as a Kaggle kernel and a private dataset."""

import json
import re
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from nextrow import engine
from nextrow.data.prepare import open_store
from nextrow.data.schema import DataOptions, Schema
from nextrow.engine.bundle import Bundle, load_bundle
from nextrow.engine.errors import NextrowError
from nextrow.engine.storage import MANIFEST
from nextrow.files import PathLike, check_replaceable, replacing_all
from nextrow.kaggle.competition import COMPETITION, LIMIT_HOURS, TEST_ROWS
from nextrow.kaggle.rehearsal import made_up_rows, own_rows, rehearse
from nextrow.kaggle.timing import projected_hours

_OUTPUTS = ("metrics.json", "report.html", "kernel", "dataset")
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

    def summary(self) -> list[str]:
        m, rehearsal = self.metrics, self.metrics["rehearsal"]
        return [
            f"Rehearsed on {rehearsal['n_rows']:,} rows of {rehearsal['data']} with no ML "
            f"framework: its actions ({rehearsal['n_trades']:,} trades) equal the local replay's.",
            f"It starts in {rehearsal['startup_seconds']:.0f} s, then takes "
            f"{rehearsal['latency']['mean_us']:,.0f} µs a row.",
            f"{m['n_rows']:,} rows would take {m['projected_hours']:.2f} h with Kaggle's own 3 ms "
            f"a row, and the limit is {m['limit_hours']:g} h.",
        ]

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
                ["datasets", "create", "-p", str((self.folder / "dataset").absolute())],
                ["kernels", "push", "-p", str((self.folder / "kernel").absolute())],
                [*submit, "-v", str(version), "-f", "submission.csv", "-m", "nextrow"],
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
    competition: str = COMPETITION,
    name: str = "nextrow-kernel",
    notebook: bool = False,
    data: Any = None,
    days: str | None = None,
    n_rows: int = TEST_ROWS,
    limit_hours: float = LIMIT_HOURS,
    trust_code: bool = False,
) -> Kernel:
    """Write `out/kernel` and `out/dataset`, once the kernel has passed a rehearsal.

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
    out, names = Path(out), {"user": user, "competition": competition, "name": name}
    for what, (pattern, rule) in _NAME_RULES.items():
        if not re.fullmatch(pattern, names[what], re.ASCII):
            raise NextrowError(f"the {what} {names[what]!r} will not do for Kaggle; use {rule}")
    if n_rows < 1 or not 0 < limit_hours < 1e6:
        raise NextrowError("the number of rows and the time limit must be above zero")
    if (out / "jobs").exists() or (out / MANIFEST).exists():
        raise NextrowError(
            f"{out}: it holds a run or a bundle; give the kernel a folder of its own"
        )
    for output in _OUTPUTS:
        check_replaceable(out / output)
    is_loaded = isinstance(bundle, Bundle)
    bundle = bundle if isinstance(bundle, Bundle) else load_bundle(bundle, trust_code=trust_code)
    if data is None:
        store, label = made_up_rows(bundle), "synthetic data"
    else:
        store = open_store(data, DataOptions(), Schema.parse(bundle.schema, "the bundle's schema"))
        store, label = own_rows(bundle, store, days), Path(store.name).name

    kernel_id, dataset_id = f"{user}/{name}", f"{user}/{name}-bundle"
    with replacing_all(out, _OUTPUTS) as drafts, tempfile.TemporaryDirectory() as scratch:
        checksum = _write_dataset(drafts["dataset"], bundle, dataset_id)
        source = _render(
            "kernel.py.jinja",
            checksum=checksum,
            n_rows=int(n_rows),
            limit_seconds=3600.0 * limit_hours,
            trust_code=bool(trust_code or is_loaded),
        )
        _write_kernel(drafts["kernel"], source, notebook, kernel_id, dataset_id, competition)
        # Time is judged below. A kernel that shed members here would only seem to be wrong.
        unhurried = re.sub(
            r"(?m)^N_ROWS, LIMIT_SECONDS = .*", "N_ROWS, LIMIT_SECONDS = 1, 1e9", source
        )
        rehearsal = rehearse(unhurried, drafts["dataset"], bundle, store, Path(scratch))
        seconds_a_row = rehearsal["latency"]["mean_us"] / 1e6
        hours = projected_hours(seconds_a_row, n_rows) + rehearsal["startup_seconds"] / 3600
        if hours > limit_hours:
            raise NextrowError(
                f"{n_rows:,} rows would take {hours:.2f} h, which is {hours - limit_hours:.2f} h "
                f"({hours / limit_hours - 1:.0%}) over the limit of {limit_hours:g} h. A row takes "
                f"{1e3 * seconds_a_row:.2f} ms, and Kaggle adds 3; use fewer or smaller members"
            )
        metrics = {
            "kernel": kernel_id,
            "dataset": dataset_id,
            "competition": competition,
            "n_rows": n_rows,
            "limit_hours": limit_hours,
            "projected_hours": hours,
            "rehearsal": {"data": label, **rehearsal},
        }
        _write_json(drafts["metrics.json"], metrics)
        kernel = Kernel(out, metrics)
        drafts["report.html"].write_text(_render("kernel.html", kernel=kernel), encoding="utf-8")
    return kernel


def _write_dataset(folder: Path, bundle: Bundle, dataset_id: str) -> str:
    """All files lie side by side, since the client skips folders by default."""
    bundle.save(folder)
    for source in Path(engine.__file__).parent.glob("*.py"):
        shutil.copyfile(source, folder / source.name)
    metadata = {
        "id": dataset_id,
        "title": dataset_id.split("/")[1],
        "licenses": [{"name": "other"}],
    }
    _write_json(folder / "dataset-metadata.json", metadata)
    return json.loads((folder / MANIFEST).read_bytes())["checksum"]


def _write_kernel(
    folder: Path, source: str, notebook: bool, kernel_id: str, dataset_id: str, competition: str
) -> None:
    folder.mkdir()
    file = folder / ("kernel.ipynb" if notebook else "kernel.py")
    if notebook:
        cell: dict[str, Any] = {
            "cell_type": "code",
            "execution_count": None,
            "metadata": {},
            "outputs": [],
            "source": source,
        }
        language = {"name": "python3", "display_name": "Python 3", "language": "python"}
        _write_json(
            file,
            {
                "cells": [cell],
                "metadata": {"kernelspec": language},
                "nbformat": 4,
                "nbformat_minor": 4,
            },
        )
    else:
        file.write_text(source, encoding="utf-8")
    metadata = {
        "id": kernel_id,
        "title": kernel_id.split("/")[1],
        "code_file": file.name,
        "language": "python",
        "kernel_type": "notebook" if notebook else "script",
        "is_private": True,
        "enable_gpu": False,
        "enable_internet": False,
        "dataset_sources": [dataset_id],
        "competition_sources": [competition],
    }
    _write_json(folder / "kernel-metadata.json", metadata)


def _write_json(file: Path, content: dict[str, Any]) -> None:
    file.write_text(json.dumps(content, indent=1) + "\n")


def _render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nextrow.kaggle", ""),
        autoescape=jinja2.select_autoescape(),
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(values)
