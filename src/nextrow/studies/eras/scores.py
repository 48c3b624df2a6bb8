"""Today's scores, era by era, from Numerai's own `numerai-tools`."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from nextrow.features.column_scaler import ColumnScaler
from nextrow.metrics.skill import mean_test
from nextrow.progress import progress
from nextrow.studies.eras.losses import loss_card
from nextrow.studies.eras.panel import EraTable, by_era
from nextrow.studies.eras.rivals import Rivals

_SCORES = "corr", "fnc", "mmc", "exposure", "neutral_corr", "neutral_contribution"
# numerai-tools refuses a meta model or neutralisers that lack over a fifth of an era's ids.
_LEAST_KNOWN_SHARE = 0.8


def scorecard(
    panel: EraTable, predictions: np.ndarray, rows: np.ndarray, rivals: Rivals | None = None
) -> dict[str, Any]:
    """All figures that need a target: means over the eras, and each era's under `eras`.

    Without `rivals`, only the quick ones. A score that an era cannot have, as for constant
    predictions, is None and is not averaged.
    """
    from numerai_tools import scoring

    card = loss_card(panel, predictions, rows)
    eras, with_rows = card.pop("eras"), by_era(panel.era, rows).values()
    with progress("Scoring the eras") as report:
        for n_done, (figures, own) in enumerate(zip(eras, with_rows, strict=True), start=1):
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                found = _era_scores(panel, predictions[own], own, rivals)
            figures |= {key: _finite(found.get(key)) for key in _SCORES}
            report(n_done / len(eras))

    series = {key: np.array([e[key] for e in eras if e[key] is not None]) for key in _SCORES}
    card |= {key: float(values.mean()) if len(values) else None for key, values in series.items()}
    # Where Numerai pays for the neutral score, that is the one to test.
    card["tested"] = "neutral_corr" if len(series["neutral_corr"]) else "corr"
    tested = series[card["tested"]]
    test = mean_test(tested, card["overlap"]) if len(tested) else None
    sharpe = float(scoring.sharpe_ratio(tested)) if len(set(tested)) > 1 else None
    return card | {"sharpe": sharpe, "skill_p_value": test and test.p_value, "eras": eras}


def _era_scores(
    panel: EraTable, values: np.ndarray, rows: np.ndarray, rivals: Rivals | None
) -> dict[str, float]:
    from numerai_tools import scoring

    if np.ptp(values) == 0 or np.ptp(panel.target[rows]) == 0:
        return {}
    # Tied predictions keep one rank, so positions can stand for the ids.
    targets = pd.Series(panel.target[rows], dtype=float, name="target")
    predictions = pd.DataFrame({"prediction": values})
    scores = {"corr": scoring.numerai_corr(predictions, targets).iloc[0]}
    if rivals is None:
        return scores

    def covers_the_era(*parts: Any) -> bool:
        return len(pd.concat(parts, axis=1).dropna()) >= _LEAST_KNOWN_SHARE * len(rows)

    meta = pd.Series(
        np.nan if rivals.meta_model is None else rivals.meta_model[rows], targets.index
    )
    if covers_the_era(meta):
        scores["mmc"] = scoring.correlation_contribution(predictions, meta, targets).iloc[0]
    if rivals.neutralizers:
        known = pd.DataFrame(rivals.neutralizers.of(rows), dtype=float).dropna()
        if covers_the_era(known):
            scores["neutral_corr"] = scoring.neutral_correlation(predictions, known, targets).iloc[
                0
            ]
        if covers_the_era(known, meta):
            contribution = scoring.neutral_contribution(predictions, meta, known, targets)
            scores["neutral_contribution"] = contribution.iloc[0]
    return scores | _feature_scores(targets, predictions, panel.features[rows])


def _feature_scores(targets: Any, predictions: Any, features: np.ndarray) -> dict[str, float]:
    from numerai_tools import scoring

    inputs = ColumnScaler.fit(features)(features)
    inputs, values = inputs[:, np.ptp(inputs, axis=0) > 0], predictions["prediction"]
    if not inputs.size:
        return {}
    # numerai-tools takes a third of a second an era on 700 features, so it gets only the likeliest.
    exposure = np.abs((values - values.mean()).to_numpy() @ inputs) / np.linalg.norm(inputs, axis=0)
    likeliest = pd.DataFrame(inputs[:, [exposure.argmax()]])
    scores = {"exposure": scoring.max_feature_correlation(values, likeliest)[1]}
    # With as many features as rows, neutralisation leaves nothing but rounding.
    if inputs.shape[1] < len(inputs) - 2:
        neutral = scoring.feature_neutral_corr(predictions, pd.DataFrame(inputs), targets)
        scores["fnc"] = neutral.iloc[0]
    return scores


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and np.isfinite(value) else None
