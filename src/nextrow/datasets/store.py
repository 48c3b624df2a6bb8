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
from nextrow.datasets.store_files import (
    FORMAT_VERSION,
    KEYS,
    MANIFEST,
    TYPES,
    array_file,
    array_shape,
    array_types,
    fingerprint_of,
    mapped,
)
from nextrow.engine.columns import column_key, some_of
from nextrow.engine.errors import DataError
from nextrow.io.files import digest, digest_of_text

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


@dataclass(frozen=True, repr=False)
class DayStore:
    """Rows in time order. Missing and infinite features and labels are NaN.

    Attributes
    ----------
    date, ts_id, weight : (n,) arrays
    features : (n, n_features) array
        float32, or float64 if that would lose a column. A text feature holds codes.
    returns : (n, n_returns) array
        No columns if the table had no returns.
    symbol, time : (n,) arrays or None
        Rows that come in steps always have both. A timestamp's `time` is in microseconds.
    shown : (n,) array or None
        Of prices: the first label as it is known a day later, when one across a halt is not.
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
    date: np.ndarray
    ts_id: np.ndarray
    weight: np.ndarray
    returns: np.ndarray
    features: np.ndarray
    symbol: np.ndarray | None = None
    time: np.ndarray | None = None
    shown: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.date)

    def __repr__(self) -> str:
        n_features = len(self.schema.features)
        return f"{self.name}: {len(self):,} rows, {len(self.days):,} days, {n_features} features"

    @property
    def resp(self) -> np.ndarray:
        """The return that a trade earns."""
        return self.returns[:, 0]

    @property
    def symbols(self) -> list[str]:
        """The name of each value of `symbol`. Empty if the symbols are whole numbers."""
        return list(self.schema.symbols)

    @cached_property
    def step_starts(self) -> np.ndarray:
        """The first row of each group that shares a day and a time, and then the end."""
        is_first = self.date[1:] != self.date[:-1]
        if self.time is not None:
            is_first |= self.time[1:] != self.time[:-1]
            release(self.time)
        return np.concatenate([[0], np.flatnonzero(is_first) + 1, [len(self)]])

    @cached_property
    def day_starts(self) -> np.ndarray:
        """The first row of each day, and then the end."""
        return np.append(np.searchsorted(self.date, self.days), len(self))

    def step_of(self, rows: slice | np.ndarray) -> np.ndarray:
        """Each row's time step, counted from the store's first."""
        places = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        return np.searchsorted(self.step_starts, places, "right") - 1

    def key_columns(self, rows: slice | np.ndarray) -> dict[str, np.ndarray]:
        """The day, time, symbol and id that the user's table has, under the user's names."""
        return {column.name: column.to_numpy() for column in self.key_frame(rows)}

    def key_frame(self, rows: slice | np.ndarray) -> "pl.DataFrame":
        """`key_columns` as a Polars frame, which keeps time zones."""
        import polars as pl

        schema = self.schema
        symbol, time = schema.symbol, schema.time
        if schema.kind == "prices":
            if self._written_keys is not None:
                return self._written_keys[rows]
            symbol, time = schema.price_columns.get("symbol", "symbol"), None
        arrays = {schema.day: self.date, time: self.time, symbol: self.symbol}
        arrays.setdefault(schema.id, self.ts_id)
        keys = {n: pl.Series(a[rows]) for n, a in arrays.items() if n and a is not None}
        if symbol and schema.symbols:
            keys[symbol] = pl.Series(schema.symbols).gather(keys[symbol])
        if self._written_keys is not None:
            keys |= self._written_keys[rows].to_dict()
        return pl.DataFrame(keys)

    @cached_property
    def _written_keys(self) -> "pl.DataFrame | None":
        import polars as pl

        file = self.folder / KEYS
        return pl.read_parquet(file.read_bytes()) if file.exists() else None

    def input_places(self) -> np.ndarray:
        """Where each row stood in the table that was read, counted from 0."""
        file = array_file(self.folder, "order")
        return mapped(file, "<i8", (len(self),)) if file.exists() else np.arange(len(self))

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

    def feature_places(self, names: Sequence[str]) -> list[int]:
        places = {column_key(name): i for i, name in enumerate(self.schema.features)}
        if missing := [name for name in names if column_key(name) not in places]:
            raise DataError(f"{self.name}: it lacks the features {some_of(missing)}")
        return [places[column_key(name)] for name in names]

    def to_frame(self, rows: slice = slice(None)) -> "pd.DataFrame":
        """The rows as a pandas frame, indexed by ts_id."""
        import pandas as pd

        columns: dict[str, Any] = {"date": self.date[rows], "weight": self.weight[rows]}
        if self.schema.in_steps:
            columns["time_id"], columns["symbol_id"] = self.keys(rows)
        if self.symbols and self.symbol is not None:
            columns["symbol"] = pd.Categorical.from_codes(self.symbol[rows], self.symbols)
        columns |= zip(self.schema.returns, self.returns[rows].T, strict=True)
        columns |= zip(self.schema.features, self.features[rows].T, strict=True)
        for name, texts in self.schema.categories.items():
            codes = np.nan_to_num(columns[name], nan=-1).astype(int)
            columns[name] = pd.Categorical.from_codes(codes, texts)
        return pd.DataFrame(columns, index=pd.Index(self.ts_id[rows], name="ts_id"))


def read_store(folder: Path, name: str = "", *, verify: bool = True) -> DayStore:
    """Map a store's arrays. `verify` reads them once, to check their digests."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        schema, fingerprint, types = _described(manifest)
        digests, arrays = manifest["digests"], {}
        for array in digests:
            file = folder / KEYS if array == "keys" else array_file(folder, array)
            if verify and digest(file) != digests[array]:
                raise ValueError(f"{file.name} has changed since it was written")
            if array not in ("keys", "order"):
                shape = array_shape(array, manifest["n_rows"], schema)
                arrays[array] = mapped(file, types[array], shape)
        title = name or str(folder)
        return DayStore(folder, title, schema, fingerprint, manifest["notes"], **arrays)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"{folder}: the day store cannot be read: {error}") from None


def _described(manifest: dict[str, Any]) -> tuple[Schema, str, dict[str, str]]:
    """The schema, the fingerprint and the arrays' types of a store of any format."""
    version, saved, digests = manifest["format_version"], manifest["schema"], manifest["digests"]
    if version == FORMAT_VERSION:
        if manifest["fingerprint"] != fingerprint_of(saved, digests):
            raise ValueError(f"{MANIFEST} has changed since it was written")
        schema = Schema.parse(saved, MANIFEST)
        return schema, manifest["fingerprint"], array_types(schema)
    if version not in (1, 2):
        raise ValueError(f"format version {version} needs a later nextrow")
    schema = Schema.parse({**saved, "symbols": manifest["symbols"]}, MANIFEST)
    # Runs name their store by its fingerprint, so it is made as it was then.
    fields = ("features", "kind", "day", "weight", "returns", "horizon", "price_columns")
    text = ", ".join(f"{field}={getattr(schema, field)!r}" for field in fields)
    return schema, digest_of_text(f"Schema({text})", repr(digests)), {**TYPES, "time": "<i4"}


def release(rows: np.ndarray) -> None:
    """Stop counting these rows of a store's array as this process's memory. They stay readable."""
    owner: Any = rows
    while isinstance(owner, np.ndarray):
        whole, owner = owner, owner.base
    if isinstance(owner, mmap.mmap) and rows.size and hasattr(mmap, "MADV_DONTNEED"):
        start = rows.ctypes.data - whole.ctypes.data
        lead = start % mmap.PAGESIZE
        owner.madvise(mmap.MADV_DONTNEED, start - lead, lead + rows.nbytes)
