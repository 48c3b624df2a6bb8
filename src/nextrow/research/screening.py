"""What each feature knows of the label on the training days, and which features are alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.stats import false_discovery_control

from nextrow.datasets.store import DayStore
from nextrow.engine.errors import DataError
from nextrow.engine.formula_parser import compile_formulas
from nextrow.engine.formula_runner import FormulaRunner
from nextrow.experiment.config import ConfigSource
from nextrow.experiment.plan import n_days_before_holdout
from nextrow.experiment.preparation import folder_for, open_for_formulas, settings_of
from nextrow.features.sharing import FoldFeatures
from nextrow.io.files import PathLike
from nextrow.metrics.skill import SIGNIFICANCE, MeanTest, least_days, mean_test
from nextrow.model_selection.folds import Span
from nextrow.progress import progress
from nextrow.report.result import Result, check_outputs, publish
from nextrow.report.screening_page import N_PARTS, FeatureFacts, ScreeningRecord, screening_report
from nextrow.settings import Overrides

_MOST_CELLS, _MOST_ROWS, _ROWS_FOR_TWINS, _COLUMNS_AT_ONCE = 60_000_000, 1_000_000, 20_000, 16
# With fewer symbols, a step's ranks say too little, and all rows are ranked together.
_LEAST_SYMBOLS, _TWIN = 10, 0.95
_PRODUCT = (
    "cs_zscore(cs_rank({x} + 0 * y)) * cs_zscore(cs_rank(y + 0 * {x})) "
    "/ (1 - 1 / cs_count(y + 0 * {x}))"
)


def screen_features(
    data: Any,
    out: PathLike | None = None,
    *,
    config: ConfigSource = None,
    overrides: Overrides = (),
    **options: Any,
) -> Result:
    """Report each feature's IC with its interval, its stability over time and its near twins.

    It trains nothing, and reads no label of the days that a run would hold out, so features can be
    chosen by it. `metrics["features"]` lists them, strongest first. The arguments are `run`'s:
    give `formulas` and `target` among them.

    Examples
    --------
    >>> import pandas as pd
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> table = pd.DataFrame({"date": range(500), "x": x, "y": np.roll(x, 1) + noise})
    >>> result = screen_features(table, target="y", formulas={"before": "lag(x)"})
    >>> [feature["name"] for feature in result.metrics["features"] if feature["is_clear"]]
    ['before']
    """
    folder = folder_for(out, data, "features", None)
    check_outputs(folder)
    settings = settings_of(config, overrides, options)
    store = open_for_formulas(data, settings)[0]
    n_days = n_days_before_holdout(len(store.days), settings.validation, store.schema.horizon)
    if n_days < (n_needed := max(least_days(store.schema.label_days), N_PARTS)):
        raise DataError(
            f"{store.name}: the report needs {n_needed} days before the hold-out and its gap, and "
            f"there are {max(n_days, 0)}"
        )
    days = Span.of(store.days[:n_days])
    training = np.r_[store.rows(*days)]
    features = FoldFeatures(settings.features, store, training, None)
    kept = [j for j, column in enumerate(features.columns) if not column.n_codes]
    rows = _some_steps(store, training, min(_MOST_CELLS // len(features.columns), _MOST_ROWS))
    values, names = features.of(rows), [features.columns[j].name for j in kept]
    values = values if len(kept) == values.shape[1] else values[:, kept]
    if not kept or np.isnan(store.resp[rows]).all():
        raise DataError(f"{store.name}: its training days need labels, and a feature of numbers")

    steps = store.step_of(rows) if store.schema.in_steps else rows
    is_by_step = len(rows) >= _LEAST_SYMBOLS * len(np.unique(steps))
    seen, daily = _daily_ics(values, store, rows, steps if is_by_step else 0)
    twins = _twins(values[:: 1 + len(rows) // _ROWS_FOR_TWINS], names)
    shares = np.isnan(values).mean(axis=0)
    tests = [_test(ics, store.schema.label_days) for ics in daily.T]
    p_values = [2 * min(test.p_value, 1 - test.p_value) if test else 1 for test in tests]
    is_clear = false_discovery_control(p_values) < 2 * SIGNIFICANCE
    facts = [*map(_facts, names, daily.T, tests, is_clear, shares, twins)]
    order = sorted(range(len(facts)), key=lambda j: -abs(facts[j].ic or 0))
    record = ScreeningRecord(
        data=store.name,
        label=store.schema.returns[0],
        days=days,
        n_rows=len(rows),
        is_by_step=is_by_step,
        notes=store.notes,
        features=[facts[j] for j in order],
    )
    return publish(folder, record.as_json(), *screening_report(record, seen, daily[:, order]))


def _some_steps(store: DayStore, rows: np.ndarray, most: int) -> np.ndarray:
    """About `most` of the rows at most, as whole steps from all over."""
    steps = store.step_of(rows) if store.schema.in_steps else rows
    return rows[(np.random.default_rng(0).random(steps[-1] + 1) < most / len(rows))[steps]]


def _daily_ics(
    values: np.ndarray, store: DayStore, rows: np.ndarray, steps: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The days, and each one's mean product of standardised ranks, which are taken in `steps`."""
    days, starts = np.unique(store.date[rows], return_index=True)
    label, parts = np.where(store.weight[rows] > 0, store.resp[rows], np.nan), []
    with progress("Ranking the features") as report:
        for first in range(0, values.shape[1], _COLUMNS_AT_ONCE):
            columns = values[:, first : first + _COLUMNS_AT_ONCE]
            names = [f"x{j}" for j in range(columns.shape[1])]
            plan = compile_formulas({f"p{x}": _PRODUCT.format(x=x) for x in names}, [*names, "y"])
            products = FormulaRunner(plan).run(np.column_stack([columns, label]), steps)
            counts = np.add.reduceat(~np.isnan(products), starts, dtype=float)
            sums = np.add.reduceat(np.nan_to_num(products), starts, dtype=float)
            parts.append(sums / np.where(counts > 0, counts, np.nan))
            report((first + len(names)) / values.shape[1])
    return days, np.hstack(parts)


def _twins(values: np.ndarray, names: list[str]) -> list[Mapping[str, float]]:
    """For each feature, those whose ranks nearly follow its own, on the rows that have both."""
    ranks = {f"r{j}": f"cs_rank(x{j}) - 0.5" for j in range(len(names))}
    plan = compile_formulas(ranks, [f"x{j}" for j in range(len(names))])
    x, known = np.nan_to_num(FormulaRunner(plan).run(values, dtype=float)), 1.0 - np.isnan(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        counts, sums = known.T @ known, x.T @ known
        spreads = (x * x).T @ known - sums**2 / counts
        alike = (x.T @ x - sums * sums.T / counts) / np.sqrt(spreads * spreads.T)
    alike[
        (counts < 20) | (np.minimum(spreads, spreads.T) < 1e-9) | np.eye(len(names), dtype=bool)
    ] = 0
    return [
        {names[j]: row[j] for j in np.argsort(-np.abs(row)) if abs(row[j]) >= _TWIN}
        for row in alike
    ]


def _test(daily: np.ndarray, label_days: int) -> MeanTest | None:
    known = daily[~np.isnan(daily)]
    return mean_test(known, label_days) if len(known) else None


def _facts(
    name: str, daily: np.ndarray, test: MeanTest | None, is_clear: bool, missing: float,
    twins: Mapping[str, float],
) -> FeatureFacts:  # fmt: skip
    if test is None:
        return FeatureFacts(name=name, ic=None, is_clear=False, missing=missing, twins=twins)
    parts = [part[~np.isnan(part)] for part in np.array_split(daily, N_PARTS)]
    return FeatureFacts(
        name=name,
        ic=test.mean,
        low=test.low,
        high=test.high,
        is_clear=is_clear,
        by_part=[part.mean() if len(part) else None for part in parts],
        same_sign=np.mean(daily[~np.isnan(daily)].round(6) * test.mean > 0),
        missing=missing,
        twins=twins,
    )
