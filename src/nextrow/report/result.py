"""A command's folder of results: `metrics.json`, `report.html` and its own files."""

import json
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markupsafe import Markup

from nextrow.io.files import PathLike, check_replaceable, locked, remove_output, replacing_all
from nextrow.report.page import Page

METRICS, REPORT = "metrics.json", "report.html"

Summary = Sequence[tuple[str, str]]


@dataclass(frozen=True, repr=False)
class Result:
    """A finished piece of work.

    Attributes
    ----------
    folder : Path
    metrics : dict
        The content of `metrics.json`.
    summary : list of (label, text)
        What it shows when printed, or in a notebook.
    """

    folder: Path
    metrics: dict[str, Any]
    summary: Summary

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def __repr__(self) -> str:
        return summary_text([*self.summary, ("Report", str(self.report))])

    def _repr_html_(self) -> str:
        return summary_html([*self.summary, ("Report", str(self.report))])


def summary_text(summary: Summary) -> str:
    width = max(12, *(len(label) + 2 for label, _ in summary))
    wrapper = textwrap.TextWrapper(100 - width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(
        label.ljust(width) + ("\n" + " " * width).join(wrapper.wrap(text))
        for label, text in summary
    )


def summary_html(summary: Summary) -> str:
    row = Markup('<tr><th style="text-align:left">{}</th><td style="text-align:left">{}</td></tr>')
    return str(Markup("<table>{}</table>").format(Markup().join(row.format(*e) for e in summary)))


def check_outputs(folder: PathLike, names: Iterable[str] = ()) -> None:
    """Raise now, before long work, if `publish` could not write these."""
    for name in (METRICS, REPORT, *names):
        check_replaceable(Path(folder) / name)


def publish(
    folder: PathLike,
    metrics: Mapping[str, Any],
    page: Page,
    summary: Summary,
    outputs: Mapping[str, Callable[[Path], object] | None] | None = None,
) -> Result:
    """Write all outputs, or none. `metrics.json` comes last, so it marks a whole set.

    `outputs` maps a name to a function that writes that file or folder at a given path, or to
    None for one that this result lacks, so that an earlier result's is removed.
    Metrics may hold numpy values, and must hold None in place of NaN.
    """
    folder, outputs = Path(folder), outputs or {}
    text = json.dumps(metrics, indent=1, allow_nan=False, default=lambda value: value.tolist())
    writers = {name: write for name, write in outputs.items() if write}
    with locked(folder), replacing_all(folder, [METRICS, REPORT, *writers]) as drafts:
        drafts[METRICS].write_text(text)
        drafts[REPORT].write_text(page.html(), encoding="utf-8")
        for name, write in writers.items():
            write(drafts[name])
        for name in outputs.keys() - writers.keys():
            remove_output(folder / name)
    return Result(folder, json.loads(text), summary)
