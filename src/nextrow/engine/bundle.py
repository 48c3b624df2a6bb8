"""The bundle: an ensemble, with all that is needed to serve it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple, Sequence

import numpy as np

from .errors import BundleError, NextrowError
from .lowering import Tables
from .machine import Machine
from .program import INPUT, Program
from .storage import MANIFEST, read_programs, write_programs
from .stream import Stream


class Member(NamedTuple):
    """One trained model, and the causal transforms that feed it."""

    name: str
    family: str
    transforms: Program
    model: Program


class Bundle:
    """Members, their two-stage blend, and the threshold for a trade.

    Parameters
    ----------
    members : sequence of Member
        Members of one family give the same labels in the same order.
    schema : dict
        The columns of the training table. `schema["features"]` names a row's values in order.
    keep : float
        The share of values that each stage of the blend keeps.
    threshold : float
        A row of positive weight is traded if its score is at least this.
    last_day_seen : int or None
        The last day that any member was trained, stopped or selected on, or that its labels
        looked at. Only later days are out of sample. None means that it is not known.
    """

    def __init__(
        self,
        members: Sequence[Member],
        *,
        schema: dict[str, Any],
        keep: float = 0.6,
        threshold: float = 0.5,
        last_day_seen: int | None = None,
    ) -> None:
        self.members, self.schema = list(members), schema
        self.features: list[str] = list(schema["features"])
        self.keep, self.threshold, self.last_day_seen = keep, threshold, last_day_seen
        self._tables = Tables(self._joined())

    def __repr__(self) -> str:
        return (
            f"Bundle({len(self.members)} members, {len(self.features)} features, "
            f"threshold {self.threshold:g}, last day seen {self.last_day_seen})"
        )

    def stream(self) -> Stream:
        """Start answering rows, from a fresh state."""
        return Stream(Machine(self._tables), self.features, self.threshold)

    def scores(self, features: Any, date: Any) -> np.ndarray:
        """Score (n, n_features) rows in time order, exactly as a fresh stream would."""
        return self.stream().scores(features, date)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the bundle into a new folder."""
        description = {
            "schema": self.schema,
            "keep": self.keep,
            "threshold": self.threshold,
            "last_day_seen": self.last_day_seen,
            "members": [
                {
                    "name": member.name,
                    "family": member.family,
                    "transforms": 2 * i,
                    "model": 2 * i + 1,
                }
                for i, member in enumerate(self.members)
            ],
        }
        programs = [part for member in self.members for part in (member.transforms, member.model)]
        write_programs(Path(folder), description, programs)

    def _joined(self) -> Program:
        """Transforms, members and blend as one program, whose output is the score."""
        program = Program(len(self.features))
        # Training saw float32 values with infinities missing, so serving must too.
        row = program.activation(INPUT, "finite")
        attached: list[tuple[Program, int]] = []
        families: dict[str, list[int]] = {}
        for member in self.members:
            inputs = next((n for other, n in attached if other.same_as(member.transforms)), None)
            if inputs is None:
                inputs = program.attach(member.transforms, row)
                attached.append((member.transforms, inputs))
            families.setdefault(member.family, []).append(program.attach(member.model, inputs))

        def blend(nodes: list[int], n_members: int) -> int:
            joined = program.add("concat", *nodes)
            return program.add("middle_mean", joined, n_members=n_members, keep=self.keep)

        for family, nodes in families.items():
            if len({program.nodes[node].width for node in nodes}) > 1:
                raise NextrowError(f"the members of {family!r} differ in their number of outputs")
        labels = [blend(nodes, len(nodes)) for nodes in families.values()]
        blend(labels, sum(program.nodes[node].width for node in labels))
        return program


def load_bundle(path: str | os.PathLike[str]) -> Bundle:
    """Open a bundle's folder, or the folder of the run that holds it."""
    folder = Path(path)
    if not folder.is_dir():
        raise BundleError(f"{folder}: no such folder; a bundle is the folder that a run writes")
    if not (folder / MANIFEST).exists() and (folder / "bundle").is_dir():
        folder /= "bundle"
    saved, programs = read_programs(folder)
    try:
        members = [
            Member(m["name"], m["family"], programs[m["transforms"]], programs[m["model"]])
            for m in saved["members"]
        ]
        settings = {key: saved[key] for key in ("schema", "keep", "threshold", "last_day_seen")}
        return Bundle(members, **settings)
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise BundleError(f"{folder}: the bundle is damaged: {error}") from None
