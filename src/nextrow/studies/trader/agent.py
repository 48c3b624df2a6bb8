"""A trained actor with all that it needs to answer: stored as JSON and arrays."""

import json
import textwrap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from nextrow.engine.errors import NextrowError
from nextrow.features.column_scaler import ColumnScaler
from nextrow.io.files import PathLike, digest_of_text
from nextrow.report.result import summary_html, summary_text
from nextrow.settings import Settings
from nextrow.studies.trader.config import Net, Terms
from nextrow.studies.trader.inputs import NAMES, indicators, scaled, stationary
from nextrow.studies.trader.simulator import ACTIONS
from nextrow.studies.trader.tape import Tape, as_tape

if TYPE_CHECKING:
    from nextrow.studies.trader.nets import Actor

FORMAT_VERSION = 1
FOLDER, MANIFEST, ARRAYS = "agent", "agent.json", "arrays.npz"

_DAMAGE = (AttributeError, EOFError, KeyError, OSError, TypeError, ValueError, BadZipFile)


class Description(Settings):
    net: Net
    terms: Terms
    seed: int
    symbol: str | None
    spread: float | None
    last_time_seen: int  # of the trades that trained it or stopped its training


@dataclass(frozen=True, repr=False)
class Recommendation:
    """`inputs` gives each indicator's `value`, and that value as the net saw it, `scaled`."""

    row: int
    line: int
    time: str
    position: int
    action: str
    probabilities: dict[str, float]
    inputs: dict[str, dict[str, float | None]]
    notes: list[str]

    def __repr__(self) -> str:
        def line(name: str, value: float | None, scaled: float | None) -> str:
            shown = "warming up" if value is None else f"{value:,.4f}"
            return f"{name:<12}{shown:>16}{scaled:>9.2f}"

        rows = [f"{'Input':<12}{'value':>16}{'scaled':>9}"]
        rows += [line(name, **figures) for name, figures in self.inputs.items()]
        return summary_text(self._summary()) + "\n\n" + textwrap.indent("\n".join(rows), "  ")

    def _repr_html_(self) -> str:
        return summary_html(self._summary()) + pd.DataFrame(self.inputs).T.round(4).to_html()

    def _summary(self) -> list[tuple[str, str]]:
        return [
            ("Trade", f"row {self.row} (line {self.line} of the file), at {self.time}"),
            ("Position", f"{self.position} orders held"),
            ("Action", self.action),
            ("Odds", ", ".join(f"{name} {p:.1%}" for name, p in self.probabilities.items())),
            *(("Note", note) for note in self.notes),
        ]


@dataclass(frozen=True, repr=False)
class Agent:
    """Methods take a `Tape`, or a file or frame with `read_tape`'s options."""

    description: Description
    scaler: ColumnScaler
    weights: dict[str, np.ndarray]

    @cached_property
    def actor(self) -> "Actor":
        from nextrow.studies.trader.nets import load_actor

        return load_actor(self.description.net, self.description.terms.max_orders, self.weights)

    def probabilities(self, ticks: Any, position: int = 0, **reading: Any) -> pd.DataFrame:
        """The odds of hold, buy and sell after every trade, with `position` orders held."""
        tape = self._tape(ticks, reading)
        odds = self._odds(
            scaled(stationary(indicators(tape)), self.scaler), slice(0, len(tape)), position
        )
        return pd.DataFrame(odds, pd.to_datetime(tape.time, utc=True).rename("time"), ACTIONS)

    def recommend(
        self, ticks: Any, row: int = -1, position: int = 0, **reading: Any
    ) -> Recommendation:
        """The advice after one trade. Rows count trades from 0, or back from the end."""
        tape, own = self._tape(ticks, reading), self.description
        if not -len(tape) <= row < len(tape):
            raise NextrowError(f"{tape.name}: no row {row}; its trades are 0 to {len(tape) - 1}")
        row %= len(tape)
        raw = indicators(tape)
        seen = scaled(stationary(raw), self.scaler)
        odds = self._odds(seen, slice(row, row + 1), position)[0]
        inputs = {
            name: {
                "value": None if np.isnan(raw[name][row]) else float(raw[name][row]),
                "scaled": x,
            }
            for name, x in zip(NAMES, seen[row].tolist(), strict=True)
        }
        notes = list(tape.notes)
        if tape.time[row] <= own.last_time_seen:
            notes.append("This trade is no later than those that the agent learned from.")
        if tape.symbol and own.symbol and tape.symbol != own.symbol:
            notes.append(f"The agent learned on {own.symbol}, and this is {tape.symbol}.")
        return Recommendation(
            row=row,
            line=int(tape.line[row]),
            time=tape.time_text(row),
            position=position,
            action=ACTIONS[odds.argmax()],
            probabilities=dict(zip(ACTIONS, odds.tolist(), strict=True)),
            inputs=inputs,
            notes=notes,
        )

    def save(self, folder: Path) -> None:
        """Create `folder`, which must not exist."""
        arrays: dict[str, Any] = self.scaler._asdict() | self.weights
        description = self.description.model_dump()
        manifest = {"format_version": FORMAT_VERSION, "checksum": _checksum(description, arrays)}
        folder.mkdir()
        np.savez(folder / ARRAYS, **arrays)
        (folder / MANIFEST).write_text(json.dumps(manifest | description, indent=1))

    def _tape(self, ticks: Any, reading: dict[str, Any]) -> Tape:
        """A spread that was stated for training is assumed again."""
        if not isinstance(ticks, Tape) and reading.get("spread") is None:
            reading["spread"] = self.description.spread
        return as_tape(ticks, **reading)

    def _odds(self, inputs: np.ndarray, rows: slice, position: int) -> np.ndarray:
        if position not in range((most := self.description.terms.max_orders) + 1):
            raise NextrowError(f"the position is {position}; it must be from 0 to {most} orders")
        tables = self.actor.outputs(inputs, rows)
        return np.concatenate([np.exp(table[:, :, int(position)]) for table in tables])


def load_agent(path: PathLike) -> Agent:
    """Open the agent in the folder that `train` wrote, or in its `agent` folder."""
    folder = Path(path) / FOLDER if (Path(path) / FOLDER).is_dir() else Path(path)
    if not (folder / MANIFEST).is_file():
        raise NextrowError(f"{path}: no agent is there; give the --out of `nextrow trader train`")
    try:
        description = json.loads((folder / MANIFEST).read_bytes())
        version, checksum = description.pop("format_version"), description.pop("checksum")
        with (folder / ARRAYS).open("rb") as stream:
            arrays = dict(np.load(stream, allow_pickle=False))
    except _DAMAGE as error:
        raise NextrowError(f"{folder}: the agent is damaged ({error}); copy it again") from None
    if version != FORMAT_VERSION:
        raise NextrowError(
            f"{folder}: the agent has format version {version}, and this release reads version "
            f"{FORMAT_VERSION}; upgrade nextrow"
        )
    if checksum != _checksum(description, arrays):
        raise NextrowError(f"{folder}: the agent has changed since it was saved; copy it again")
    scaler = ColumnScaler(*(arrays.pop(name) for name in ColumnScaler._fields))
    return Agent(Description.parse(description, str(folder / MANIFEST)), scaler, arrays)


def _checksum(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    contents = (f"{name}{a.dtype}{a.shape}{a.tobytes().hex()}" for name, a in arrays.items())
    return digest_of_text(json.dumps(description, sort_keys=True), *contents)
