"""Formulas as a node of a program. A bundle stores their text, and compiles it on loading."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import Any, Mapping, Sequence

import numpy as np

from .calls import Block, Call
from .formula_graph import FormulaPlan
from .formula_parser import compile_formulas
from .formula_runner import FormulaRunner
from .panel import SLOT, TIME


def formulas_text(
    formulas: Mapping[str, str], columns: Sequence[str], labels: Sequence[str] = (), time: str = ""
) -> str:
    """The node's `text`, which holds the arguments of `compile_formulas`."""
    return json.dumps({"formulas": formulas, "columns": columns, "labels": labels, "time": time})


@lru_cache(maxsize=64)
def _plan_of(text: str) -> FormulaPlan:
    return compile_formulas(**json.loads(text))


class FormulaCall(Call):
    """With `raw` it reads the program's own input, with all its digits, and not its node's."""

    SETTINGS = {"text": str, "raw": bool}  # noqa: RUF012
    is_stateful, least_rows = True, 8192

    def __init__(self, d_in: int, text: str, raw: bool) -> None:
        self._runner, self._is_raw = FormulaRunner(_plan_of(text)), raw

    @staticmethod
    def width(d_in: int, values: dict[str, Any]) -> int:
        plan = _plan_of(values["text"])
        return len(plan.names) if plan.n_inputs == d_in else 0

    @classmethod
    def remembers(cls, values: dict[str, Any]) -> bool:
        plan = _plan_of(values["text"])
        return bool(plan.first_states or len(plan.first_time_state))

    @classmethod
    def reads_keys(cls, values: dict[str, Any]) -> bool:
        return _plan_of(values["text"]).needs_times

    @property
    def state(self) -> dict[str, np.ndarray]:
        return self._runner.memory.arrays

    @state.setter
    def state(self, arrays: dict[str, np.ndarray]) -> None:
        self._runner.memory.arrays = arrays

    @property
    def reads_labels(self) -> bool:
        return bool(self._runner.plan.recalls)

    def __call__(self, block: Block) -> np.ndarray:
        rows, keys = block.rows if self._is_raw else block.inputs, block.keys
        if len(keys):
            return self._runner.run(rows, block.days, keys[:, TIME], keys[:, SLOT])
        return self._runner.run(rows, block.days)

    def show_labels(self, keys: np.ndarray, labels: np.ndarray) -> None:
        self._runner.memory.show_labels(keys[:, TIME], keys[:, SLOT], labels)
