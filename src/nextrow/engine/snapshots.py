"""What a stream remembers, as arrays and JSON that any Python and numpy can read back."""

from __future__ import annotations

import json
import sys
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np

from .errors import BundleError

_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, set, dict)}
_ENGINE = __name__.rpartition(".")[0]


def write_snapshot(file: Path, memory: Any) -> None:
    """`memory` may nest arrays, numbers, text, containers and the engine's own objects."""
    arrays: dict[str, Any] = {}
    names: dict[int, str] = {}

    def described(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, (bool, int, float, str)):
            return value
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            name = names.setdefault(id(value), f"array_{len(names)}")
            arrays[name] = value
            return {"array": name}
        kind, (package, _, module) = type(value), type(value).__module__.rpartition(".")
        if kind is deque:
            return {"deque": [*map(described, value)], "most": value.maxlen}
        if kind in _CONTAINERS.values():
            items = value.items() if kind is dict else value
            return {"container": kind.__name__, "items": [*map(described, items)]}
        if package != _ENGINE:
            raise BundleError(f"the stream remembers a {kind.__name__}, which a kernel cannot take")
        fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
        return {"module": module, "class": kind.__name__, "fields": described(dict(fields))}

    text = json.dumps(described(memory))
    with file.open("wb") as stream:
        np.savez_compressed(stream, outline=np.frombuffer(text.encode(), np.uint8), **arrays)


def read_snapshot(file: Path) -> Any:
    with np.load(file, allow_pickle=False) as stored:
        arrays = dict(stored)

    def built(entry: dict[str, Any]) -> Any:
        if "array" in entry:
            return arrays[entry["array"]]
        if "deque" in entry:
            return deque(entry["deque"], entry["most"])
        if "container" in entry:
            return _CONTAINERS[entry["container"]](entry["items"])
        kind = getattr(sys.modules[f"{_ENGINE}.{entry['module']}"], entry["class"])
        if issubclass(kind, tuple):
            return kind(**entry["fields"])
        value = object.__new__(kind)
        vars(value).update(entry["fields"])
        return value

    return json.loads(arrays["outline"].tobytes(), object_hook=built)
