"""The node for a model that the engine cannot compile, and that its own library serves."""

from __future__ import annotations

from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np

from .calls import Block, Call
from .errors import NextrowError
from .libraries import DATA_ONLY_FORMATS, FORMATS, open_model

# Calling a library takes 50 µs or more, whatever the model.
_COST = 2_000_000


class _Opened:
    def __init__(self, library: str, format: str, stored: np.ndarray) -> None:
        self.stored, self.predict = stored, open_model(library, format, stored.tobytes())


# Streams of one bundle share its models, so that shedding a member opens none again.
_OPENED: WeakValueDictionary[int, _Opened] = WeakValueDictionary()


class LibraryModel(Call):
    """`stored` holds the model's bytes in one of `libraries.FORMATS`."""

    ARRAYS: ClassVar[dict[str, Any]] = {"stored": np.uint8}
    SETTINGS: ClassVar[dict[str, Any]] = {"library": str, "format": str, "d_out": int}

    def __init__(
        self, d_in: int, stored: np.ndarray, library: str, format: str, d_out: int
    ) -> None:
        self._library, self._d_out = library, d_out
        self._model = _OPENED.get(id(stored)) or _Opened(library, format, stored)
        _OPENED[id(stored)] = self._model

    @staticmethod
    def width(d_in: int, values: dict[str, Any]) -> int:
        return values["d_out"] if values["format"] in FORMATS else 0

    @staticmethod
    def runs_code(values: dict[str, Any]) -> bool:
        return values["format"] not in DATA_ONLY_FORMATS

    @staticmethod
    def cost(values: dict[str, Any]) -> int:
        return _COST + values["stored"].size // 4

    def __call__(self, block: Block) -> np.ndarray:
        n_rows = len(block.inputs)
        try:
            return np.reshape(self._model.predict(block.inputs.copy()), (n_rows, self._d_out))
        except Exception as error:
            raise NextrowError(
                f"a model that {self._library} serves failed on day {block.days[0]:.0f}: {error}"
            ) from error
