"""Programs on disk: one JSON file and one file of arrays, under one checksum."""

from __future__ import annotations

import hashlib
import io
import json
import tempfile
from pathlib import Path
from typing import Any, Sequence
from zipfile import BadZipFile

import numpy as np

from .errors import BundleError
from .program import Program

FORMAT_VERSION = 3
MANIFEST, ARRAYS = "bundle.json", "arrays.npz"


def write_programs(folder: Path, description: dict[str, Any], programs: Sequence[Program]) -> None:
    """Create `folder`, which must not exist."""
    arrays: dict[str, Any] = {
        f"{p}.{n}.{name}": array
        for p, program in enumerate(programs)
        for n, node in enumerate(program.nodes)
        for name, array in node.arrays.items()
    }
    graphs = [
        {
            "d_in": program.d_in,
            "nodes": [
                {"op": node.op, "inputs": node.inputs, "settings": node.settings}
                for node in program.nodes[1:]
            ],
        }
        for program in programs
    ]
    manifest = {"format_version": FORMAT_VERSION, **description, "programs": graphs}
    if folder.exists():
        raise BundleError(f"{folder}: already exists; a bundle is saved into a new folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        draft = Path(scratch, "bundle")
        draft.mkdir()
        np.savez(draft / ARRAYS, **arrays)
        manifest["checksum"] = _checksum(manifest, (draft / ARRAYS).read_bytes())
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
        draft.rename(folder)


def read_programs(folder: Path) -> tuple[dict[str, Any], list[Program]]:
    """Return the description and the programs, each checked node by node."""
    for name in (MANIFEST, ARRAYS):
        if not (folder / name).is_file():
            raise BundleError(f"{folder}: not a whole bundle, as it has no {name}")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version, checksum = manifest["format_version"], manifest.pop("checksum")
    except (ValueError, KeyError, TypeError) as error:
        raise BundleError(f"{folder / MANIFEST}: damaged ({error}); copy it again") from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise BundleError(
            f"{folder}: the bundle has format version {version}, and this release reads "
            f"up to version {FORMAT_VERSION}; upgrade nextrow"
        )
    packed = (folder / ARRAYS).read_bytes()
    if checksum != _checksum(manifest, packed):
        raise BundleError(
            f"{folder}: the bundle is damaged: {ARRAYS} or {MANIFEST} has changed since it was "
            "written, so the checksum is wrong; copy it again, or repeat the run"
        )
    try:
        return manifest, _build(manifest.pop("programs"), np.load(io.BytesIO(packed)))
    except (ValueError, KeyError, TypeError, IndexError, BadZipFile) as error:
        raise BundleError(f"{folder}: the bundle is damaged: {error}") from None


def _build(graphs: list[dict[str, Any]], stored: Any) -> list[Program]:
    arrays: dict[str, dict[str, np.ndarray]] = {}
    for key in stored.files:
        owner, name = key.rsplit(".", 1)
        arrays.setdefault(owner, {})[name] = stored[key]
    programs = [Program(graph["d_in"]) for graph in graphs]
    for p, graph in enumerate(graphs):
        for n, node in enumerate(graph["nodes"], start=1):
            own = arrays.get(f"{p}.{n}", {})
            programs[p].add(node["op"], *node["inputs"], **node["settings"], **own)
    return programs


def _checksum(manifest: dict[str, Any], packed: bytes) -> str:
    digest = hashlib.sha256(packed)
    digest.update(json.dumps(manifest, sort_keys=True).encode())
    return digest.hexdigest()
