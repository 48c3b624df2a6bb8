"""The families of finished runs, as parts from which to select an ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextrow.engine.blend import middle_mean
from nextrow.engine.ensemble import Member
from nextrow.engine.errors import SettingsError
from nextrow.engine.program import INPUT, Program
from nextrow.experiment.runs import BUNDLE, Run
from nextrow.experiment.training import JOBS


@dataclass(frozen=True, eq=False)
class Candidate:
    """One family of one run. Each member blends its own labels, so any two families can join.

    Attributes
    ----------
    score : (n,) array
        Out of fold.
    """

    name: str
    score: np.ndarray
    members: list[Member]
    run: Run
    job_keys: list[str | None]

    def served(self, n_members: int) -> np.ndarray | None:
        """The frameworks' own scores, a row for each member, if the run still has its jobs."""
        files = [self.run.folder / JOBS / str(k) / "served.npy" for k in self.job_keys[:n_members]]
        try:
            return middle_mean([np.load(file) for file in files], self.run.bundle.blend.keep)
        except (OSError, ValueError, EOFError):
            return None


def candidates_of(runs: Sequence[Run], names: Sequence[str]) -> list[Candidate]:
    """A family that several runs share counts once, with the most members that any gives it."""
    found: dict[bytes, Candidate] = {}
    for run, name in zip(runs, names, strict=True):
        _check_fits(run, runs[0])
        out_of_fold, keep = run.out_of_fold, run.bundle.blend.keep
        for family in run.record.families:
            label, score = f"{name}/{family}", out_of_fold[f"score_{family}"].to_numpy()
            members = [
                _as_one_score(m, label, keep) for m in run.bundle.members if m.family == family
            ]
            keys = [member.job for member in run.record.members if member.family == family]
            twin = found.get(score.tobytes())
            if not twin or len(twin.members) < len(members):
                found[score.tobytes()] = Candidate(label, score, members, run, keys)
    return list(found.values())


def _check_fits(run: Run, first: Run) -> None:
    def traits(run: Run) -> dict[str, Any]:
        record = run.record
        return {
            "data": record.data.fingerprint,
            "task": record.config["task"],
            "last day seen": record.bundle and record.bundle.last_day_seen,
            "days for the folds or the hold-out": [
                card and (card.first_day, card.last_day, card.n_rows)
                for card in (record.out_of_fold, record.holdout)
            ],
        }

    if not (run.folder / BUNDLE).exists():
        raise SettingsError(f"{run.folder}: it has no bundle, so its models cannot be served")
    for trait, value in traits(run).items():
        if value != traits(first)[trait]:
            raise SettingsError(
                f"{run.folder}: it differs from {first.folder} in its {trait}; name only runs "
                "that agree"
            )


def _as_one_score(member: Member, family: str, keep: float) -> Member:
    model, name = member.model, family + member.name.removeprefix(member.family)
    if model.d_out > 1:
        model = Program(member.model.d_in)
        labels = model.attach(member.model, INPUT)
        model.add("middle_mean", labels, n_members=member.model.d_out, keep=keep)
    return member._replace(name=name, family=family, model=model, regime="all")
