"""The day store: a table in time order, as memory-mapped arrays in a folder."""

import json
import mmap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nextrow.datasets.schema import Schema
from nextrow.engine.columns import column_key, some_of
from nextrow.engine.errors import NextrowError
from nextrow.io.files import digest, digest_of_text

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION, BATCH_VERSION = 1, 2
MANIFEST = "store.json"

_TYPES = {"date": "<i8", "ts_id": "<i8", "weight": "<f8", "returns": "<f8", "features": "<f4"}
_CHUNK_BYTES = 32 << 20


@dataclass(frozen=True, repr=False)
class DayStore:
    """Rows sorted by day. Missing and infinite features are NaN.

    Attributes
    ----------
    date, ts_id, weight : (n,) arrays
    features : (n, n_features) float32 array
    returns : (n, n_returns) array
        No columns if the table had no returns.
    symbol, time : (n,) arrays or None
        Batches have both, and are sorted by time within a day. Prices have `symbol`.
    fingerprint : str
        A digest of the rows and the schema.
    notes : list of str
        What the reader noticed, for the report.
    """

    folder: Path
    name: str
    schema: Schema
    fingerprint: str
    notes: list[str]
    symbols: list[str]
    date: np.ndarray
    ts_id: np.ndarray
    weight: np.ndarray
    returns: np.ndarray
    features: np.ndarray
    symbol: np.ndarray | None = None
    time: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.date)

    def __repr__(self) -> str:
        n_features = len(self.schema.features)
        return f"{self.name}: {len(self):,} rows, {len(self.days):,} days, {n_features} features"

    @property
    def resp(self) -> np.ndarray:
        """The return that a trade earns."""
        return self.returns[:, 0]

    @cached_property
    def days(self) -> np.ndarray:
        """The distinct days, in order."""
        return np.append(self.date[:1], self.date[1:][self.date[1:] != self.date[:-1]])

    def rows(self, first_day: int, last_day: int) -> slice:
        """The rows from one day to another, both included."""
        return slice(*np.searchsorted(self.date, [first_day, last_day + 1]).tolist())

    def each_day(self, rows: slice) -> Iterator[slice]:
        """All the rows of each day that these rows touch."""
        start = rows.start and self.rows(*self.date[[rows.start] * 2]).start
        while start < rows.stop:
            day = self.rows(*self.date[[start] * 2])
            yield day
            start = day.stop

    def keys(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """The time and the symbol of rows of batches."""
        assert self.time is not None
        assert self.symbol is not None
        return self.time[rows], self.symbol[rows]

    def lags(
        self, day: slice, names: Sequence[str] = ()
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What is known as `day` starts: the previous day's times, symbols and labels.

        `names` picks the labels, by default all. One that the store lacks is missing.
        """
        before = self.rows(*self.date[[day.start - 1] * 2]) if day.start else slice(0, 0)
        known = [*map(column_key, self.schema.labels)]
        labels = np.full((before.stop - before.start, len(names or known)), np.nan)
        for j, name in enumerate(map(column_key, names or known)):
            if name in known:
                labels[:, j] = self.returns[before, known.index(name)]
        release(self.returns[before])
        return *self.keys(before), labels

    def feature_places(self, names: list[str]) -> list[int]:
        places = {column_key(name): i for i, name in enumerate(self.schema.features)}
        if missing := [name for name in names if column_key(name) not in places]:
            raise NextrowError(f"{self.name}: it lacks the features {some_of(missing)}")
        return [places[column_key(name)] for name in names]

    def to_frame(self, rows: slice = slice(None)) -> "pd.DataFrame":
        """The rows as a pandas frame, indexed by ts_id."""
        import pandas as pd

        columns: dict[str, Any] = {"date": self.date[rows], "weight": self.weight[rows]}
        if self.schema.is_batched:
            columns["time_id"], columns["symbol_id"] = self.keys(rows)
        if self.symbols and self.symbol is not None:
            columns["symbol"] = pd.Categorical.from_codes(self.symbol[rows], self.symbols)
        columns |= zip(self.schema.returns, self.returns[rows].T, strict=True)
        columns |= zip(self.schema.features, self.features[rows].T, strict=True)
        return pd.DataFrame(columns, index=pd.Index(self.ts_id[rows], name="ts_id"))


class StoreWriter:
    """Fills an empty folder, an array and a batch at a time."""

    def __init__(self, folder: Path, schema: Schema) -> None:
        self._folder, self._schema = folder, schema
        self._types = _types(schema)

    def append(self, **arrays: Any) -> None:
        for name, values in arrays.items():
            packed = np.ascontiguousarray(values, self._types[name]).reshape(-1).data
            with _file(self._folder, name).open("ab") as stream:
                stream.write(packed)

    def reorder(self, order: np.ndarray) -> None:
        """Rewrite all arrays with their rows in this order, a chunk at a time."""
        for name, kind in self._types.items():
            unsorted = _file(self._folder, name).rename(self._folder / "unsorted")
            rows = _mapped(unsorted, kind, _shape(name, len(order), self._schema))
            step = _CHUNK_BYTES // max(rows[0].nbytes, 1)
            for start in range(0, len(order), step):
                self.append(**{name: rows[order[start : start + step]]})
            del rows
            unsorted.unlink()

    def finish(self, n_rows: int, notes: list[str], symbols: list[str] | None = None) -> None:
        manifest = {
            "format_version": BATCH_VERSION if self._schema.is_batched else FORMAT_VERSION,
            "n_rows": n_rows,
            "schema": self._schema.model_dump(),
            "digests": {name: digest(_file(self._folder, name)) for name in self._types},
            "notes": notes,
            "symbols": symbols or [],
        }
        (self._folder / MANIFEST).write_text(json.dumps(manifest, indent=1))


def read_store(folder: Path, name: str = "", *, verify: bool = True) -> DayStore:
    """Map a store's arrays. `verify` reads them once, to check their digests."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] not in (FORMAT_VERSION, BATCH_VERSION):
            raise ValueError(f"format version {manifest['format_version']} needs a later nextrow")
        schema, digests = Schema.parse(manifest["schema"], MANIFEST), manifest["digests"]
        arrays = {}
        for array, kind in _types(schema).items():
            file = _file(folder, array)
            if verify and digest(file) != digests[array]:
                raise ValueError(f"{file.name} has changed since it was written")
            arrays[array] = _mapped(file, kind, _shape(array, manifest["n_rows"], schema))
        fingerprint = digest_of_text(repr(schema), repr(digests))
        notes, symbols = manifest["notes"], manifest["symbols"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise NextrowError(f"{folder}: the day store cannot be read: {error}") from None
    return DayStore(folder, name or str(folder), schema, fingerprint, notes, symbols, **arrays)


def release(rows: np.ndarray) -> None:
    """Stop counting these rows of a store's array as this process's memory. They stay readable."""
    owner: Any = rows
    while isinstance(owner, np.ndarray):
        whole, owner = owner, owner.base
    if isinstance(owner, mmap.mmap) and rows.size and hasattr(mmap, "MADV_DONTNEED"):
        start = rows.ctypes.data - whole.ctypes.data
        lead = start % mmap.PAGESIZE
        owner.madvise(mmap.MADV_DONTNEED, start - lead, lead + rows.nbytes)


def _types(schema: Schema) -> dict[str, str]:
    if schema.is_batched:
        return {**_TYPES, "symbol": "<i4", "time": "<i4"}
    return {**_TYPES, "symbol": "<i4"} if schema.kind == "prices" else _TYPES


def _file(folder: Path, name: str) -> Path:
    return folder / f"{name}.bin"


def _shape(name: str, n_rows: int, schema: Schema) -> tuple[int, ...]:
    widths = {"features": len(schema.features), "returns": len(schema.returns)}
    return (n_rows, widths[name]) if name in widths else (n_rows,)


def _mapped(file: Path, kind: str, shape: tuple[int, ...]) -> np.ndarray:
    if 0 in shape:
        return np.zeros(shape, kind)
    return np.asarray(np.memmap(file, kind, "r")).reshape(shape)
