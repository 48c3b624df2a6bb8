"""The record of everything that was tried on each data set, wherever its results were put."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from nextrow.io.files import digest_of_text, staging
from nextrow.metrics.luck import Trial, count_luck
from nextrow.metrics.r2 import daily_explained
from nextrow.metrics.skill import daily_excess_profit


def trial_of(frame: Any, is_batched: bool = False) -> Trial:
    """From out-of-fold rows. A day's gain is over random trades, or for batches over zero."""
    answer, gains = ("score", daily_explained) if is_batched else ("action", daily_excess_profit)
    date, *rest = (np.asarray(frame[name]) for name in ("date", "weight", "resp", answer))
    return Trial(np.unique(date), gains(date, *rest))


def record(fingerprint: str, trials: Iterable[Trial]) -> None:
    """A trial is named by its result, so repeating or resuming one does not count it twice."""
    folder = _folder(fingerprint)
    folder.mkdir(parents=True, exist_ok=True)
    with staging(folder) as scratch:
        for trial in trials:
            text = json.dumps({"days": trial.days.tolist(), "gains": trial.gains.tolist()})
            draft = scratch / f"{digest_of_text(text)}.json"
            draft.write_text(text)
            draft.replace(folder / draft.name)


def recorded(fingerprint: str) -> list[Trial]:
    trials = []
    for file in sorted(_folder(fingerprint).glob("*.json")):
        # A damaged one still counts as tried.
        trials.append(Trial(np.zeros(0, int), np.zeros(0)))
        with suppress(ValueError, KeyError, TypeError):
            saved = json.loads(file.read_bytes())
            trials[-1] = Trial(np.array(saved["days"]), np.array(saved["gains"]))
    return trials


def luck_of(fingerprint: str, chosen: Trial) -> dict[str, Any] | None:
    """Record `chosen`, and judge it among all that is on record."""
    record(fingerprint, [chosen])
    return count_luck(chosen, recorded(fingerprint))


def _folder(fingerprint: str) -> Path:
    # Not in the cache by default: clearing that would make a result look less lucky.
    root = os.environ.get("NEXTROW_CACHE") or platformdirs.user_state_dir("nextrow")
    return Path(root, "trials", fingerprint)
