"""Features that are computed once, and then shared by the jobs that need them.

Formulas of the data's own columns are computed once for all folds. The transforms after them are
fitted and applied once for all of a fold's models that have the same ones. The results wait in
the cache folder, under a digest of all that decides them, until newer ones need the room.
"""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xxhash
from filelock import FileLock

from nextrow.datasets.store import DayStore
from nextrow.engine.errors import BundleError
from nextrow.engine.program import INPUT, Program
from nextrow.engine.storage import read_programs, write_programs
from nextrow.features.matrices import MOST_BYTES_IN_MEMORY
from nextrow.features.passes import each_part, transformed
from nextrow.features.pipeline import fit_pipeline
from nextrow.features.transform import Column, FittedTransform, Transform
from nextrow.io.files import cache_folder, creating, digest_of_text, source_digest

_KEPT_BYTES, _MOST_SHARE_OF_DISK = 4 << 30, 1 / 3
_VALUES, _RECEIPT = "values.bin", "receipt.json"


class FoldFeatures:
    """Transforms that are fitted on `train_rows`, and their values for the rows of `span`.

    With no `span` the values are not kept, for a caller who wants only a few.
    """

    def __init__(
        self,
        transforms: Sequence[Transform],
        store: DayStore,
        train_rows: np.ndarray,
        span: slice | None,
    ) -> None:
        self.program, self.columns = _fitted(transforms, store, train_rows)
        self._rest, self._source = past_the_front(self.program, store)
        self._first, self._kept = span.start if span else 0, None
        if span and self._rest.output != INPUT:
            self._kept = _kept_values(self._rest, self._source, span)
        elif self._source is not store:
            self._first, self._kept = 0, None if self._rest.output else self._source.features

    def of(self, rows: np.ndarray) -> np.ndarray:
        """The (n, n_columns) values of ascending rows."""
        kept, places = self._kept, rows - self._first
        if kept is None or not len(rows) or places[0] < 0 or places[-1] >= len(kept):
            return transformed(self._rest, self._source, rows)
        whole = kept[places[0] : places[-1] + 1]
        if len(whole) == len(rows) and whole.nbytes > MOST_BYTES_IN_MEMORY:
            return whole
        return transformed(Program(kept.shape[1]), replace(self._source, features=kept), places)


def shared_values(program: Program, store: DayStore, rows: np.ndarray) -> np.ndarray:
    """`transformed`, which takes the formulas' values from the cache."""
    return transformed(*past_the_front(program, store), rows)


def _fitted(transforms: Sequence[Transform], store: DayStore, rows: np.ndarray) -> FittedTransform:
    fit = partial(fit_pipeline, transforms, store, rows, shared_values)
    # A user's own class may have changed since.
    if not transforms or not all(type(t).__module__.startswith("nextrow.") for t in transforms):
        return fit()

    def write(folder: Path) -> None:
        program, columns = fit()
        write_programs(folder / "fitted", {"columns": columns}, [program])

    recipe = json.dumps([transform.model_dump(mode="json") for transform in transforms])
    folder = _entry(_key(store, recipe, xxhash.xxh3_128_hexdigest(rows.tobytes())), write)
    try:
        saved, (program,) = read_programs(folder / "fitted")
    except (BundleError, OSError):  # another process needed the room
        return fit()
    return FittedTransform(program, [Column(*column) for column in saved["columns"]])


def past_the_front(program: Program, store: DayStore) -> tuple[Program, DayStore]:
    """The program after its formulas of raw columns, and a store of their values."""
    raw = [n for n, node in enumerate(program.nodes) if node.settings.get("raw")]
    if not raw:
        return program, store
    cut = max(*raw, *(n for n, node in enumerate(program.nodes) if node.op == "offset"), INPUT)
    while late := [
        n for n in range(cut + 1, len(program.nodes)) if min(program.nodes[n].inputs) < cut
    ]:
        cut = late[-1]
    front, rest = Program(program.d_in), Program(program.nodes[cut].width)
    front.nodes = program.nodes[: cut + 1]
    for node in program.nodes[cut + 1 :]:
        rest.nodes.append(node._replace(inputs=tuple(source - cut for source in node.inputs)))
    values = _kept_values(front, store, slice(0, len(store)))
    if values is None:
        return program, store
    return rest, replace(store, features=values, fingerprint=_key(store, _digest(front)))


def _kept_values(program: Program, store: DayStore, span: slice) -> np.ndarray | None:
    """None if the disk has no room to spare for them."""
    shape = span.stop - span.start, program.d_out
    key, n_bytes = _key(store, _digest(program), repr(span)), 4 * shape[0] * shape[1]
    if not (_home() / key).exists() and not _make_room(n_bytes):
        return None

    def write(folder: Path) -> None:
        with (folder / _VALUES).open("wb") as file:
            for part in each_part(program, store, np.r_[span]):
                file.write(np.ascontiguousarray(part).data)

    with suppress(FileNotFoundError):  # another process needed the room
        # A learner may write to its inputs, and then gets pages of its own.
        return np.asarray(np.memmap(_entry(key, write) / _VALUES, np.float32, "c", shape=shape))
    return None


def _entry(key: str, write: Callable[[Path], None]) -> Path:
    """The folder of this key. One process writes it, while the others that want it wait."""
    folder = _home() / key
    with FileLock(_home() / ".locks" / key):
        if not _is_intact(folder):
            shutil.rmtree(folder, ignore_errors=True)
            with creating(folder) as draft:
                write(draft)
                (draft / _RECEIPT).write_text(json.dumps(_facts(draft)))
        os.utime(folder)
    return folder


def _facts(folder: Path) -> list[list[int]]:
    files = (file for file in sorted(folder.rglob("*")) if file.is_file() and file.name != _RECEIPT)
    return [[stat.st_size, stat.st_mtime_ns] for stat in map(Path.stat, files)]


def _is_intact(folder: Path) -> bool:
    try:
        return json.loads((folder / _RECEIPT).read_bytes()) == _facts(folder)
    except (OSError, ValueError):
        return False


def _make_room(n_bytes: int) -> bool:
    """Delete what has gone unused the longest, and say whether the disk can spare `n_bytes`."""
    entries, total = [], 0
    for folder in _home().glob("[!.]*"):
        with suppress(OSError):
            entries.append(
                (folder.stat().st_mtime, sum(size for size, _ in _facts(folder)), folder)
            )
    for _, size, folder in sorted(entries, reverse=True):
        if (total := total + size) > max(_KEPT_BYTES, 2 * n_bytes):
            shutil.rmtree(folder, ignore_errors=True)
            (_home() / ".locks" / folder.name).unlink(missing_ok=True)
    return n_bytes <= _MOST_SHARE_OF_DISK * shutil.disk_usage(_home()).free


def _home() -> Path:
    (cache_folder() / "features" / ".locks").mkdir(parents=True, exist_ok=True)
    return cache_folder() / "features"


def _key(store: DayStore, *parts: str) -> str:
    return digest_of_text(
        store.fingerprint, source_digest("engine", "features", "datasets"), *parts
    )


def _digest(program: Program) -> str:
    return digest_of_text(*(repr(node.content) for node in program.nodes))
