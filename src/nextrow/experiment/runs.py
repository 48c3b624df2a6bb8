"""A finished run's folder."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextrow.engine.bundle import Bundle, load_bundle
from nextrow.engine.errors import NextrowError
from nextrow.files import PathLike
from nextrow.report.summary import summary_lines

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
BUNDLE, HOLDOUT, METRICS, REPORT = "bundle", "holdout.parquet", "metrics.json", "report.html"
OUT_OF_FOLD = "out_of_fold.parquet"


@dataclass(frozen=True, repr=False)
class Run:
    """The outputs of `nextrow.run`.

    Attributes
    ----------
    folder : Path
    metrics : dict
        The content of `metrics.json`.
    """

    folder: Path
    metrics: dict[str, Any]
    trust_code: bool = False

    @cached_property
    def bundle(self) -> Bundle:
        return load_bundle(self.folder / BUNDLE, trust_code=self.trust_code)

    @property
    def holdout(self) -> "pd.DataFrame":
        """`date, weight, resp, score, action` of each hold-out row, from the engine."""
        if self.metrics["holdout"] is None:
            raise NextrowError(f"{self.folder}: this run has no hold-out; see out_of_fold")
        return self._read(HOLDOUT)

    @property
    def out_of_fold(self) -> "pd.DataFrame":
        """The same for each validation row, from its own fold's models, and each family's score."""
        return self._read(OUT_OF_FOLD)

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def __repr__(self) -> str:
        return "\n".join([*summary_lines(self.metrics), f"{'Report':<12}{self.report}"])

    def _read(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        return pd.read_parquet(self.folder / name)


def load_run(folder: PathLike, *, trust_code: bool = False) -> Run:
    """Open the folder of a finished run. `trust_code` is passed on to `load_bundle`."""
    path = Path(folder) / METRICS
    try:
        metrics = json.loads(path.read_bytes())
        version = metrics["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise NextrowError(f"{path}: not a finished run ({error})") from None
    if version != FORMAT_VERSION:
        raise NextrowError(f"{path}: format version {version} needs a later nextrow")
    return Run(Path(folder), metrics, trust_code)
