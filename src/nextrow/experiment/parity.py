"""Hold what the engine served against what the frameworks predict."""

import numpy as np

from nextrow.datasets.playback import Played
from nextrow.datasets.store import DayStore
from nextrow.engine.bundle import Bundle
from nextrow.engine.errors import ParityError
from nextrow.features.targets import Task, prediction_unit
from nextrow.report.run_record import Parity

# Of the predictions' unit. Where they hardly vary, the limit falls with them, to float32's own.
_TOLERANCE, _LEAST_TOLERANCE, _SHARE_OF_SPREAD = 1e-4, 2e-6, 0.05


def check_parity(
    bundle: Bundle, played: Played, reference: np.ndarray, task: Task, store: DayStore, rows: slice
) -> Parity:
    """Raise unless they agree."""
    unit = prediction_unit(task, store.resp[rows])
    spread = _SHARE_OF_SPREAD * reference.std()
    tolerance = float(np.clip(spread, _LEAST_TOLERANCE * unit, _TOLERANCE * unit))
    difference = np.nan_to_num(np.abs(played.frozen - reference), nan=np.inf)
    is_wrong, counts = difference > tolerance, {}
    if bundle.decision.kind == "trade" and not bundle.updates:
        wanted = bundle.decision.answers(reference, store.weight[rows])
        flipped = (played.answer != wanted) & (np.abs(reference - bundle.threshold) > tolerance)
        is_wrong, counts = is_wrong | flipped, {"action_mismatches": int(flipped.sum())}
    if is_wrong.any():
        worst = int(np.where(is_wrong, difference, -1).argmax())
        keys = store.key_frame(np.array([rows.start + worst])).row(0, named=True)
        raise ParityError(
            f"parity failed, so no bundle was written: {is_wrong.sum():,} rows differ, and at "
            f"{', '.join(f'{name} {value}' for name, value in keys.items())} the engine scores "
            f"{played.frozen[worst]:.7g} where the frameworks score {reference[worst]:.7g}. Inputs "
            "far outside the training range can do this; give each net the standardize transform"
        )
    return Parity(
        max_score_diff=difference.max(), n_rows=len(difference), tolerance=tolerance, **counts
    )
