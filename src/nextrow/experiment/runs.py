"""A finished run's folder."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextrow.engine.bundle import Bundle, load_bundle
from nextrow.engine.errors import NextrowError
from nextrow.experiment.summary import summary_of
from nextrow.io.files import PathLike, is_as_written
from nextrow.report.result import METRICS, Result

if TYPE_CHECKING:
    import pandas as pd

# The first release would describe a run of batches as one of trades.
FORMAT_VERSION, BATCH_VERSION = 1, 2
BUNDLE, HOLDOUT, OUT_OF_FOLD = OUTPUTS = "bundle", "holdout.parquet", "out_of_fold.parquet"


@dataclass(frozen=True, repr=False)
class Run(Result):
    """The outputs of `nextrow.run` or `nextrow.select`.

    Attributes
    ----------
    folder, report : Path
    metrics : dict
        The content of `metrics.json`.
    """

    trust_code: bool = False

    @property
    def is_batched(self) -> bool:
        return self.metrics["data"].get("protocol") == "batches"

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

    def _read(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        try:
            # Parquet has no checksum of its own.
            if is_as_written(self.folder / name) is False:
                raise ValueError("it has changed since it was written")
            return pd.read_parquet(self.folder / name)
        except (OSError, ValueError) as error:
            raise NextrowError(
                f"{self.folder / name}: damaged or missing ({error}); delete it and repeat the run"
            ) from None


def load_run(folder: PathLike, *, trust_code: bool = False) -> Run:
    """Open the folder of a finished run. `trust_code` is passed on to `load_bundle`."""
    path = Path(folder) / METRICS
    try:
        metrics = json.loads(path.read_bytes())
        if (version := metrics["format_version"]) not in (FORMAT_VERSION, BATCH_VERSION):
            raise NextrowError(f"{path}: format version {version} needs a later nextrow")
        return Run(Path(folder), metrics, summary_of(metrics), trust_code)
    except NextrowError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise NextrowError(f"{path}: not a finished run ({error})") from None


def writers(outputs: Mapping[str, Any]) -> dict[str, Callable[[Path], object] | None]:
    """For `publish`, from a bundle and polars frames by their file names."""
    return dict.fromkeys(OUTPUTS) | {
        name: output.save if isinstance(output, Bundle) else output.drop("row").write_parquet
        for name, output in outputs.items()
    }


def find_runs(
    places: Sequence[PathLike | Run] | PathLike, *, trust_code: bool = False
) -> dict[str, Run | None]:
    """The runs at, or just inside, each place, by their names. An unfinished one is None."""
    found: dict[Path, Run | None] = {}
    for place in [places] if isinstance(places, str | os.PathLike) else places:
        if isinstance(place, Run):
            found[place.folder] = place
            continue
        folder = Path(place)
        if not folder.is_dir():
            raise NextrowError(f"{folder}: no such folder")
        inside = (
            [folder] if _holds_a_run(folder) else filter(_holds_a_run, sorted(folder.iterdir()))
        )
        for run in inside:
            found[run] = load_run(run, trust_code=trust_code) if (run / METRICS).exists() else None
    if not found:
        raise NextrowError(f"there are no runs in {places}; make one with nextrow run")
    names = [folder.resolve().name for folder in found]
    names = names if len(set(names)) == len(names) else list(map(str, found))
    return dict(zip(names, found.values(), strict=True))


def _holds_a_run(folder: Path) -> bool:
    """Other commands write metrics too, but no out-of-fold rows."""
    return (folder / (OUT_OF_FOLD if (folder / METRICS).exists() else "jobs")).exists()
