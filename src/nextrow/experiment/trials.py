"""The record of everything that was tried on each data set, wherever its results were put."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs

from nextrow.io.files import digest_of_text, staging
from nextrow.metrics.luck import Luck, Trial, count_luck
from nextrow.metrics.metric import Metric
from nextrow.metrics.scored import Scored


def trial_of(metric: Metric, rows: Scored) -> Trial:
    """From out-of-fold rows."""
    return Trial(rows.days, np.nan_to_num(metric.gains(rows)))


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


def luck_of(fingerprint: str, chosen: Trial, horizon: int = 1) -> Luck | None:
    """Record `chosen`, and judge it among all that is on record."""
    record(fingerprint, [chosen])
    return count_luck(chosen, recorded(fingerprint), horizon)


def _folder(fingerprint: str) -> Path:
    # Not in the cache by default: clearing that would make a result look less lucky.
    root = os.environ.get("NEXTROW_CACHE") or platformdirs.user_state_dir("nextrow")
    return Path(root, "trials", fingerprint)
