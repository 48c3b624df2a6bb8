"""Write a day store."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nextrow.datasets.schema import Schema
from nextrow.datasets.store import DayStore, release
from nextrow.datasets.store_files import (
    FORMAT_VERSION,
    KEYS,
    MANIFEST,
    array_file,
    array_shape,
    array_types,
    fingerprint_of,
    mapped,
)
from nextrow.io.files import digest

if TYPE_CHECKING:
    import polars as pl

_CHUNK_BYTES = 32 << 20


class StoreWriter:
    """Fills an empty folder, an array and a batch at a time.

    `schema` may be replaced until `finish`, by one with as many features and labels.
    """

    def __init__(self, folder: Path, schema: Schema) -> None:
        self._folder, self.schema = folder, schema
        self._types = array_types(schema)

    def append(self, **arrays: Any) -> None:
        for name, values in arrays.items():
            packed = np.ascontiguousarray(values, self._types[name]).reshape(-1).data
            with array_file(self._folder, name).open("ab") as stream:
                stream.write(packed)

    def draft(self, name: str, n_rows: int) -> DayStore:
        """What has been written so far."""
        arrays = {
            array: mapped(
                array_file(self._folder, array), kind, array_shape(array, n_rows, self.schema)
            )
            for array, kind in self._types.items()
            if array in self._names() and array != "order"
        }
        return DayStore(self._folder, name, self.schema, "", [], **arrays)

    def set_feature(self, name: str, values: np.ndarray) -> None:
        shape = array_shape("features", len(values), self.schema)
        features = mapped(
            array_file(self._folder, "features"), self._types["features"], shape, "r+"
        )
        place, step = self.schema.features.index(name), _CHUNK_BYTES // features[0].nbytes
        for start in range(0, len(values), step):
            features[start : start + step, place] = values[start : start + step]
            release(features[start : start + step])

    def widen(self, name: str, values: np.ndarray) -> None:
        """Give a feature all its digits, which turns the whole array into float64."""
        is_wide = bool(self.schema.wide)
        self.schema = self.schema.model_copy(update={"wide": (*self.schema.wide, name)})
        if not is_wide:
            self._rewrite("features", np.arange(len(values)), "<f8")
        self.set_feature(name, values)

    def reorder(self, order: np.ndarray) -> None:
        """Rewrite all arrays with their rows in this order, and note it."""
        for name in self._names():
            self._rewrite(name, order, self._types[name])
        self.append(order=order)

    def _rewrite(self, name: str, order: np.ndarray, kind: str) -> None:
        old = array_file(self._folder, name).rename(self._folder / "old")
        rows = mapped(old, self._types[name], array_shape(name, len(order), self.schema))
        self._types = {**self._types, name: kind}
        step = _CHUNK_BYTES // max(rows[0].nbytes, 1)
        for start in range(0, len(order), step):
            self.append(**{name: rows[order[start : start + step]]})
        del rows
        old.unlink()

    def write_keys(self, keys: "pl.DataFrame") -> None:
        """Keep key columns as the user wrote them, under the schema's names, in the final order."""
        keys.write_parquet(self._folder / KEYS)

    def finish(self, n_rows: int, notes: list[str], symbols: Sequence[str] | None = None) -> None:
        schema = self.schema.model_dump(mode="json") | ({"symbols": symbols} if symbols else {})
        files = {name: array_file(self._folder, name) for name in self._names()}
        files |= {"keys": self._folder / KEYS} if (self._folder / KEYS).exists() else {}
        digests = {name: digest(file) for name, file in files.items()}
        manifest = {
            "format_version": FORMAT_VERSION,
            "n_rows": n_rows,
            "schema": schema,
            "digests": digests,
            "fingerprint": fingerprint_of(schema, digests),
            "notes": notes,
        }
        (self._folder / MANIFEST).write_text(json.dumps(manifest, indent=1))

    def _names(self) -> list[str]:
        return [name for name in self._types if array_file(self._folder, name).exists()]
