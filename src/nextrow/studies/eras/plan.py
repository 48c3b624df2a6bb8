"""Which eras serve what.

    training eras                       validation eras
    fit ............ | gap | stop | gap | may be added | gap | scored

A gap counts era numbers, so a file that keeps every fourth era is purged as the whole one is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from nextrow.engine.errors import NextrowError
from nextrow.settings import Settings
from nextrow.studies.eras.panel import TRAIN, VALIDATION, EraTable

_HELD_OUT_SHARE = 0.2
_LEAST_ROWS = 20


class Method(Settings):
    """The steps' settings. Zero skips a step.

    Attributes
    ----------
    terms : int
        At most this many squares, cubes and products join the features.
    neighbours, keep_above : int, float
        A training row stays if the tournament's share of its neighbours is above `keep_above`.
    worst_eras : int, optional
        How many validation eras join the training. By default, half of those that may.
    gap : int, optional
        Eras left out before any that are judged. By default, a little over the target's horizon.
    stop_share : float
        The last training eras that choose the number of epochs or trees.
    trials : int
        How many settings of the model to try on those eras.
    """

    terms: int = Field(default=17, ge=0, le=200)
    neighbours: int = Field(default=100, ge=1, le=1000)
    keep_above: float = Field(default=0.4, ge=0, lt=1)
    worst_eras: int | None = Field(default=None, ge=0)
    gap: int | None = Field(default=None, ge=0)
    stop_share: float = Field(default=0.25, ge=0, lt=1)
    trials: int = Field(default=0, ge=0)
    seed: int = Field(default=0, ge=0, lt=2**31)


@dataclass(frozen=True)
class EraPlan:
    """Positions of rows. `fit` and `stop` lie in `train`; `addable` and `scored` in `validation`.

    `stop` and `addable` are empty where there are too few eras for them.
    """

    train: np.ndarray
    fit: np.ndarray
    stop: np.ndarray
    validation: np.ndarray
    addable: np.ndarray
    scored: np.ndarray
    gap: int
    notes: list[str]

    def eras(self, panel: EraTable) -> dict[str, Any]:
        names = "train", "fit", "stop", "validation", "addable", "scored"
        return {name: panel.era_names(getattr(self, name)) for name in names}


def make_plan(panel: EraTable, method: Method) -> EraPlan:
    era, calendar = panel.era, panel.calendar
    gap = calendar.usual_gap if method.gap is None else method.gap
    labelled, validation, notes = panel.labelled(TRAIN), panel.labelled(VALIDATION), []
    if not len(labelled):
        raise NextrowError(f"no training row has a value in {panel.target_name!r}")

    def before(rows: np.ndarray, later: np.ndarray) -> np.ndarray:
        return rows[era[rows] < era[later].min() - gap * calendar.era_length]

    def last(rows: np.ndarray, share: float) -> np.ndarray:
        eras = np.unique(era[rows])
        return rows[era[rows] >= eras[-max(1, int(share * len(eras) + 0.5))]]

    if not len(validation):
        validation = last(labelled, _HELD_OUT_SHARE)
        notes.append(
            "No validation row has a target, so the training eras from "
            f"{panel.era_names(validation)[0]} on stand in for them."
        )
    train = before(labelled, validation)
    if len(train) < _LEAST_ROWS:
        first, eras = panel.era_names(validation)[0], panel.era_names(labelled)
        raise NextrowError(
            f"training needs {_LEAST_ROWS} rows that come before validation era {first} and a gap "
            f"of {gap}, and there are {len(train)} (the training eras are {eras[0]} to "
            f"{eras[-1]}); give more eras, or a smaller --gap"
        )
    if np.ptp(panel.target[train]) == 0:
        raise NextrowError(f"{panel.target_name!r} is the same in every training row")
    if n_late := np.count_nonzero(era[np.setdiff1d(labelled, validation)] >= era[validation].min()):
        notes.append(f"{n_late:,} training rows are no older than validation, and are left out.")

    stop = last(train, method.stop_share)
    fit = before(train, stop)
    if not method.stop_share or len(fit) < _LEAST_ROWS:
        fit, stop = train, train[:0]
        notes += ["There are too few training eras for early stopping."] * bool(method.stop_share)

    # The eras that are left when the worst are taken out would flatter any model, and some would
    # be older than those added. So the worst come from the earlier half, and the later is scored.
    scored = last(validation, 0.5)
    addable = before(validation, scored)
    n_addable = len(np.unique(era[addable]))
    if method.worst_eras and method.worst_eras > n_addable:
        raise NextrowError(
            f"worst_eras is {method.worst_eras}, and only {n_addable} may be added: those in the "
            "earlier half of the validation eras, before the gap"
        )
    if method.worst_eras == 0 or (n_addable < 2 and not method.worst_eras):
        addable, scored = validation[:0], validation
        if method.worst_eras is None:
            notes.append("There are too few validation eras to add the worst to training.")
    return EraPlan(train, fit, stop, validation, addable, scored, gap, notes)
