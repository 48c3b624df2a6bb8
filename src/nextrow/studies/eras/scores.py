"""Today's scores, era by era, from Numerai's own `numerai-tools`."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from nextrow.metrics.skill import mean_test
from nextrow.progress import progress
from nextrow.studies.eras.design import moments
from nextrow.studies.eras.losses import loss_card
from nextrow.studies.eras.panel import EraTable, by_era

# numerai-tools refuses a meta model that lacks over a fifth of an era's ids.
_LEAST_META_SHARE = 0.8


def scorecard(
    panel: EraTable,
    predictions: np.ndarray,
    rows: np.ndarray,
    meta_model: np.ndarray | None = None,
    *,
    with_exposure: bool = True,
) -> dict[str, Any]:
    """All figures that need a target: means over the eras, and each era's under `eras`.

    A score that an era cannot have, as for constant predictions, is None and is not averaged.
    """
    from numerai_tools import scoring

    card = loss_card(panel.era, panel.target, predictions, rows)
    eras, with_rows = card["eras"], by_era(panel.era, rows).values()
    with progress("Scoring the eras") as report:
        for n_done, (figures, own) in enumerate(zip(eras, with_rows, strict=True), start=1):
            features = panel.features[own] if with_exposure else None
            meta = None if meta_model is None else meta_model[own]
            found = _era_scores(panel.target[own], predictions[own], features, meta)
            figures |= {key: _finite(found.get(key)) for key in ("corr", "fnc", "mmc", "exposure")}
            report(n_done / len(eras))

    def series(key: str) -> np.ndarray:
        return np.array([figures[key] for figures in eras if figures[key] is not None])

    for key in ("corr", "fnc", "mmc", "exposure"):
        card[key] = float(series(key).mean()) if len(series(key)) else None
    corr = series("corr")
    test = mean_test(corr) if len(corr) else None
    card["sharpe"] = float(scoring.sharpe_ratio(corr)) if len(set(corr)) > 1 else None
    card["skill_p_value"] = test and test.p_value
    card["eras"] = card.pop("eras")
    return card


def _era_scores(
    target: np.ndarray, values: np.ndarray, features: np.ndarray | None, meta: np.ndarray | None
) -> dict[str, float]:
    from numerai_tools import scoring

    if np.ptp(values) == 0 or np.ptp(target) == 0:
        return {}
    # Tied predictions keep one rank, so positions can stand for the ids.
    targets = pd.Series(target, dtype=float, name="target")
    predictions = pd.DataFrame({"prediction": values})
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        scores = {"corr": scoring.numerai_corr(predictions, targets).iloc[0]}
        if meta is not None and np.mean(~np.isnan(meta)) >= _LEAST_META_SHARE:
            mmc = scoring.correlation_contribution(predictions, pd.Series(meta), targets)
            scores["mmc"] = mmc.iloc[0]
        if features is not None:
            scores |= _feature_scores(targets, predictions, features)
    return scores


def _feature_scores(targets: Any, predictions: Any, features: np.ndarray) -> dict[str, float]:
    from numerai_tools import scoring

    centre, spread = moments(features)
    inputs = np.nan_to_num((features - centre.astype(np.float64)) / spread, copy=False)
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
