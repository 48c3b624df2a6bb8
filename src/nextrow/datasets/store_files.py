"""The files of a day store's folder."""

import json
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nextrow.datasets.schema import Schema
from nextrow.io.files import digest_of_text

FORMAT_VERSION = 3
MANIFEST, KEYS = "store.json", "keys.parquet"

TYPES = {"date": "<i8", "ts_id": "<i8", "weight": "<f8", "returns": "<f8", "features": "<f4"}
TYPES |= {"symbol": "<i4", "time": "<i8", "order": "<i8", "shown": "<f8"}


def fingerprint_of(schema: dict[str, Any], digests: dict[str, str]) -> str:
    if schema["kind"] == "prices":  # the same prices are the same rows, in any layout
        digests = {name: digests[name] for name in digests if name not in ("keys", "order")}
    return digest_of_text(json.dumps([schema, digests], sort_keys=True))


def array_types(schema: Schema) -> dict[str, str]:
    return {**TYPES, "features": "<f8"} if schema.wide else TYPES


def array_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.bin"


def array_shape(name: str, n_rows: int, schema: Schema) -> tuple[int, ...]:
    widths = {"features": len(schema.features), "returns": len(schema.returns)}
    return (n_rows, widths[name]) if name in widths else (n_rows,)


def mapped(
    file: Path, kind: str, shape: tuple[int, ...], mode: Literal["r", "r+"] = "r"
) -> np.ndarray:
    if 0 in shape:
        return np.zeros(shape, kind)
    return np.asarray(np.memmap(file, kind, mode)).reshape(shape)
