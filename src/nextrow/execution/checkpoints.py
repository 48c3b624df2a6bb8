"""A job's progress on disk."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from nextrow.execution.code_digests import are_unchanged, loaded_modules
from nextrow.io.files import staging
from nextrow.models.checkpoint import Checkpoint, SavedArrays

# A shorter job is quicker to do again.
_LONG_SECONDS = 10.0
_MOST_SHARE_OF_TIME = 0.05


class DiskCheckpoint(Checkpoint):
    """Arrays in `folder`, which are good while the user's modules that made them are unchanged."""

    def __init__(self, folder: Path, is_built_in: bool, name: str = "fit") -> None:
        self._file, self._is_built_in = folder / f"{name}.npz", is_built_in
        self._not_before = time.monotonic() + _LONG_SECONDS

    def part(self, name: str) -> Checkpoint:
        return DiskCheckpoint(self._file.parent, self._is_built_in, f"{self._file.stem}-{name}")

    def load(self) -> SavedArrays | None:
        try:
            with self._file.open("rb") as file, np.load(file) as stored:
                sizes, modules = json.loads(stored["contents"].item())
                arrays = {k: [stored[f"{k}.{i}"] for i in range(n)] for k, n in sizes.items()}
            return arrays if are_unchanged(modules) else None
        except (OSError, EOFError, ValueError, KeyError, BadZipFile):
            return None

    def save(self, arrays: Callable[[], SavedArrays]) -> None:
        if (began := time.monotonic()) < self._not_before:
            return
        groups, modules = arrays(), {} if self._is_built_in else loaded_modules()
        stored: dict[str, Any] = {
            f"{k}.{i}": array for k, group in groups.items() for i, array in enumerate(group)
        }
        contents = json.dumps([{k: len(group) for k, group in groups.items()}, modules])
        self._file.parent.mkdir(exist_ok=True)
        with staging(self._file.parent) as scratch:
            np.savez(scratch / "draft.npz", contents=contents, **stored)
            (scratch / "draft.npz").replace(self._file)
        self._not_before = began + (time.monotonic() - began) / _MOST_SHARE_OF_TIME
