"""The bundle: an ensemble, with all that is needed to serve it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Sequence

import numpy as np

from .ensemble import Blend, Ensemble, Member
from .errors import BundleError
from .lowering import Tables
from .program import Program
from .schedule import Route
from .storage import MANIFEST, read_programs, write_programs
from .stream import Stream

_BLEND_PROGRAMS, _MEMBER_PROGRAMS = ("switch", "offset"), ("transforms", "model")


class Bundle:
    """Members, their two-stage blend, and the threshold for a trade.

    Parameters
    ----------
    members : sequence of Member
        Members of one family give the same labels in the same order.
    blend : Blend
    schema : dict
        The columns of the training table. `schema["features"]` names a row's values in order.
    last_day_seen : int or None
        The last day that any member was trained, stopped or selected on, or that its labels
        looked at. Only later days are out of sample. None means that it is not known.
    """

    def __init__(
        self,
        members: Sequence[Member],
        blend: Blend,
        schema: dict[str, Any],
        last_day_seen: int | None = None,
    ) -> None:
        self.members, self.blend, self.schema = list(members), blend, schema
        self.features: list[str] = list(schema["features"])
        self.last_day_seen = last_day_seen
        self._tables = self._lowered(range(len(members)))

    @property
    def threshold(self) -> float:
        return self.blend.threshold

    def __repr__(self) -> str:
        return (
            f"Bundle({len(self.members)} members, {len(self.features)} features, "
            f"threshold {self.threshold:g}, last day seen {self.last_day_seen})"
        )

    def stream(self, members: Sequence[int] | None = None, after: Stream | None = None) -> Stream:
        """Start answering rows.

        Parameters
        ----------
        members : places in `self.members`, optional
            Serve only these.
        after : Stream, optional
            A stream of this bundle, whose state the new one takes up. By default it is fresh.
        """
        tables = self._tables if members is None else self._lowered(members)
        return Stream(tables, self.features, self.threshold, after)

    def scores(self, features: Any, date: Any) -> np.ndarray:
        """Score (n, n_features) rows in time order, exactly as a fresh stream would."""
        return self.stream().scores(features, date)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the bundle into a new folder."""
        programs: list[Program] = []

        def described(record: Any) -> dict[str, Any]:
            fields = record._asdict()
            for key, value in fields.items():
                if isinstance(value, Program):
                    fields[key] = len(programs)
                    programs.append(value)
            return fields

        description = {
            "schema": self.schema,
            "last_day_seen": self.last_day_seen,
            "blend": described(self.blend),
            "members": [described(member) for member in self.members],
        }
        write_programs(Path(folder), description, programs)

    def _lowered(self, active: Sequence[int]) -> Tables:
        ensemble = Ensemble(len(self.features), self.members, self.blend, sorted(active))
        outputs = (ensemble.score, ensemble.bound)
        return Tables(ensemble.program, [Route(n, back) for n in outputs for back in (False, True)])


def load_bundle(path: str | os.PathLike[str], *, trust_code: bool = False) -> Bundle:
    """Open a bundle's folder, or the folder of the run that holds it.

    A bundle that holds the source of a user's own step opens only with `trust_code`, since
    that source is then run. Any other bundle is just arrays and JSON.
    """
    folder = Path(path)
    if not folder.is_dir():
        raise BundleError(f"{folder}: no such folder; a bundle is the folder that a run writes")
    if not (folder / MANIFEST).exists() and (folder / "bundle").is_dir():
        folder /= "bundle"
    saved, programs = read_programs(folder)
    if not trust_code and any(node.op == "user_step" for p in programs for node in p.nodes):
        raise BundleError(
            f"{folder}: the bundle holds Python source, which opening it would run. Read it in "
            f"{MANIFEST}; if you trust it, pass --trust-code or trust_code=True"
        )

    def resolved(fields: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
        return {**fields, **{key: programs[fields[key]] for key in keys if fields[key] is not None}}

    try:
        members = [Member(**resolved(member, _MEMBER_PROGRAMS)) for member in saved["members"]]
        blend = Blend(**resolved(saved["blend"], _BLEND_PROGRAMS))
        return Bundle(members, blend, saved["schema"], saved["last_day_seen"])
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise BundleError(f"{folder}: the bundle is damaged: {error}") from None
