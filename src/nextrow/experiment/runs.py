"""A finished run's folder."""

import io
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
import xxhash

from nextrow.competitions.opening import open_data
from nextrow.competitions.registry import COMPETITIONS
from nextrow.datasets.bundles import Bundle, load_bundle
from nextrow.datasets.cache import find_store
from nextrow.datasets.schema import DataOptions
from nextrow.datasets.store import DayStore
from nextrow.engine import bundle as engine
from nextrow.engine.errors import DataError, NextrowError, SettingsError
from nextrow.experiment.migrations import METRIC_OF_FORMAT, migrated
from nextrow.experiment.scoring import daily_merits
from nextrow.experiment.trained_model import TrainedModel
from nextrow.experiment.training import JOBS
from nextrow.io.files import PathLike, is_as_written
from nextrow.metrics.scored import Scored
from nextrow.report.page import Page
from nextrow.report.result import METRICS, Result, publish
from nextrow.report.run_record import FORMAT_VERSION, DailyMerits, RunRecord
from nextrow.report.run_summary import summary_of

if TYPE_CHECKING:
    import pandas as pd

BUNDLE, HOLDOUT, OUT_OF_FOLD = OUTPUTS = "bundle", "holdout.parquet", "out_of_fold.parquet"


@dataclass(frozen=True, repr=False)
class Run(Result):
    """The outputs of `nextrow.run` or `nextrow.select`.

    Attributes
    ----------
    folder, report : Path
    metrics : dict
        The content of `metrics.json`.
    record : RunRecord
        The same figures as attributes, such as `run.record.holdout.score`.
    """

    record: RunRecord = field(kw_only=True)
    trust_code: bool = False

    @cached_property
    def bundle(self) -> Bundle:
        return load_bundle(self.folder / BUNDLE, trust_code=self.trust_code)

    @property
    def holdout(self) -> "pd.DataFrame":
        """`date, weight, resp, score, action` and the keys of each hold-out row."""
        if self.record.holdout is None:
            raise NextrowError(f"{self.folder}: this run has no hold-out; see out_of_fold")
        return self._read(HOLDOUT)

    @property
    def out_of_fold(self) -> "pd.DataFrame":
        """The same for each validation row, from its own fold's models, and each family's score."""
        return self._read(OUT_OF_FOLD)

    def model(
        self,
        family: str | None = None,
        *,
        fold: int | None = None,
        seed: int | None = None,
        data: Any = None,
    ) -> TrainedModel:
        """One trained model as its own library has it, with the inputs that it saw.

        Parameters
        ----------
        family : str, optional
            Its name in the config. By default, the first.
        fold : int, optional
            From 1. By default, a model that the bundle serves.
        seed : int, optional
            By default, the first.
        data : path or data frame, optional
            Needed for its inputs, if the run's day store is no longer in the cache.
        """
        jobs, served = self.record.jobs, {member.job for member in self.record.members}
        if not jobs:
            raise NextrowError(f"{self.folder}: a selection, or a run of 0.2, keeps no models")
        for job in jobs:
            is_wanted = job.key in served if fold is None else job.fold == fold
            if is_wanted and family in (None, job.family) and seed in (None, job.seed):
                folder, store = self.folder / JOBS / job.key, partial(self.store, data)
                return TrainedModel(job, folder, store, bool(self.record.holdout), self.trust_code)
        raise SettingsError(
            f"{self.folder}: it has no such model; there are " + "; ".join(job.name for job in jobs)
        )

    def store(self, data: Any = None) -> DayStore:
        """The rows that it was run on: from the cache, or else from `data`."""
        facts = self.record.data
        if data is None:
            if store := find_store(facts.fingerprint):
                return store
            raise DataError(f"{facts.name} is not in the cache; give its file with --data or data=")
        is_store = isinstance(data, DayStore) or (
            isinstance(data, str | Path) and Path(data).is_dir()
        )
        config = self.record.config
        options = DataOptions(**{} if is_store else config["data"])
        store = open_data(data, options, COMPETITIONS.get(config.get("competition", "")))[0]
        if store.fingerprint != facts.fingerprint:
            raise DataError(f"{store.name}: this is not the data that {self.folder} was run on")
        return store

    def daily(self, table: str) -> DailyMerits:
        """What each day of the hold-out's or the folds' table says of the run's metric."""
        if table in self.record.daily:
            return self.record.daily[table]
        metric, rows = METRIC_OF_FORMAT[self.record.format_version], self._read(table)
        known = rows["date"], rows["weight"], rows["resp"], rows["score"]
        answer = rows["action" if metric.decision.kind == "trade" else "score"]
        return daily_merits(metric, Scored.of(*known, answer))

    def _read(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        file, wanted = self.folder / name, self.record.tables.get(name)
        try:
            # Parquet has no checksum of its own. Formats 1 and 2 have only the receipt beside it.
            content = file.read_bytes()
            if (_digest(content) == wanted if wanted else is_as_written(file)) is False:
                raise ValueError("it has changed since it was written")
            return pd.read_parquet(io.BytesIO(content))
        except (OSError, ValueError) as error:
            raise NextrowError(
                f"{file}: damaged or missing ({error}); delete it and repeat the run"
            ) from None


def load_run(folder: PathLike, *, trust_code: bool = False) -> Run:
    """Open the folder of a finished run.

    Parameters
    ----------
    folder : path
        The `out` of `run` or `select`, from this release or an earlier one.
    trust_code : bool
        It is passed on to `load_bundle`.
    """
    path = Path(folder) / METRICS
    try:
        metrics = json.loads(path.read_bytes())
        if (version := metrics["format_version"]) > FORMAT_VERSION:
            raise NextrowError(f"{path}: format version {version} needs a later nextrow")
        record = RunRecord.model_validate(migrated(metrics) if version < 3 else metrics)
    except NextrowError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise NextrowError(f"{path}: not a finished run ({cause})") from None
    return Run(Path(folder), metrics, summary_of(record), trust_code, record=record)


def publish_run(
    folder: Path,
    record: RunRecord,
    page: Page,
    bundle: engine.Bundle | None,
    tables: Mapping[str, pl.DataFrame],
    trust_code: bool,
) -> Run:
    """Write all of a run's outputs, or none. `tables` are by their file names."""
    writers: dict[str, Callable[[Path], object] | None] = dict.fromkeys(OUTPUTS)
    writers[BUNDLE], digests = bundle.save if bundle else None, {}
    for name, table in tables.items():
        table.write_parquet(content := io.BytesIO())
        writers[name] = partial(Path.write_bytes, data=content.getbuffer())
        digests[name] = _digest(content.getbuffer())
    record = record.model_copy(update={"tables": digests})
    result = publish(folder, record.as_json(), page, summary_of(record), writers)
    return Run(folder, result.metrics, result.summary, trust_code, record=record)


def _digest(content: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(content)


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
