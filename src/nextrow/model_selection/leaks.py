"""Tests for look-ahead: change the future, and see that nothing earlier moves."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from nextrow.engine.errors import NextrowError

SUSPICIOUS_CORRELATION = 0.3

_CUT_SHARES = (0.4, 0.65, 0.9)
_LEAST_ROWS, _LEAST_FILLED = 30, 10

FrameTransform = Callable[[pd.DataFrame], Any]


class Finding(NamedTuple):
    """A column or model, and what is wrong with it."""

    subject: str
    kind: str
    detail: str


def scrambled(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Other rows' values, stretched and shifted so that every statistic of them moves too."""
    size = np.nan_to_num(np.abs(values)).mean(axis=0) + 1e-3
    return (size - 2 * rng.permutation(values)).astype(values.dtype)


def differs(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """By more than rounding."""
    if before.dtype.kind != "f" or after.dtype.kind != "f":
        return (before != after) & ~(pd.isna(before) & pd.isna(after))
    finite = np.abs(before[np.isfinite(before)])
    slack = 1e-6 * np.median(finite) if finite.size else 0
    return ~np.isclose(before, after, rtol=1e-5, atol=slack, equal_nan=True)


def end_of_step(cut: int, date: np.ndarray, time: np.ndarray | None) -> int:
    """Move a cut to the end of its time step, since the rows of a batch may see each other."""
    if time is None:
        return cut
    return cut + int(((date[cut:] == date[cut - 1]) & (time[cut:] == time[cut - 1])).sum())


def check_transform(
    transform: FrameTransform,
    frame: pd.DataFrame,
    features: Sequence[str],
    returns: Sequence[str],
    horizon: int,
    time: np.ndarray | None = None,
) -> list[Finding]:
    """One finding for each output column that the future, or an unknown return, can move.

    `frame` is in time order, with a `date` column and a unique index, which `transform` keeps.
    For batches, `time` has each row's step.
    """

    def outputs(rows: pd.DataFrame) -> pd.DataFrame:
        return _outputs(transform, rows, returns)

    whole = outputs(frame)
    findings: dict[Any, Finding] = {}
    for kind, changed, cut in _probes(frame, features, returns, horizon, time):
        past = frame.index[:cut]
        before, after = whole.reindex(past), outputs(changed).reindex(past, columns=whole.columns)
        for name in whole.columns.difference(findings, sort=False):
            moved = np.flatnonzero(differs(before[name].to_numpy(), after[name].to_numpy()))
            if len(moved):
                findings[name] = Finding(str(name), *_diagnosis(kind, frame, name, moved, cut))
    return list(findings.values())


def check_feature(
    name: str, values: np.ndarray, mean: float, returns: pd.DataFrame
) -> list[Finding]:
    """Leaks that are already in the data. `values` are a sample, and `mean` is of all rows."""
    known = ~np.isnan(values)
    distinct, counts = np.unique(values[known], return_counts=True)
    if known.sum() < _LEAST_ROWS or len(distinct) < 2:
        return []
    findings, varied = [], returns[known].loc[:, lambda frame: frame.std() > 0]
    correlations = varied.apply(lambda column: spearmanr(values[known], column)[0]).abs()
    if len(correlations) and correlations.max() > max(
        SUSPICIOUS_CORRELATION, 6 / known.sum() ** 0.5
    ):
        detail = (
            f"its rank correlation with {correlations.idxmax()} is {correlations.max():.2f}, far "
            "above what markets allow; it may be made from that return"
        )
        findings.append(Finding(name, "too good", detail))
    second, first = np.argsort(counts)[-2:]
    is_spike = len(distinct) >= _LEAST_ROWS and counts[first] >= max(
        _LEAST_FILLED, 5 * counts[second]
    )
    if is_spike and abs(distinct[first] - mean) <= 2e-6 * (values[known].std() + abs(mean)):
        detail = (
            f"{counts[first] / len(values):.1%} of its values equal the mean of the whole column, "
            "so its gaps were filled from later rows too"
        )
        findings.append(Finding(name, "whole-data fill", detail))
    return findings


def _probes(
    frame: pd.DataFrame,
    features: Sequence[str],
    returns: Sequence[str],
    horizon: int,
    time: np.ndarray | None,
) -> Iterator[tuple[str, pd.DataFrame, int]]:
    """What was changed, the changed frame, and the row before which nothing may move."""
    rng, day = np.random.default_rng(0), np.unique(frame["date"], return_inverse=True)[1]

    def scramble(names: Sequence[str], first_row: int) -> pd.DataFrame:
        changed = frame.copy()
        for name in names:
            values = frame[name].to_numpy()
            changed[name] = np.append(values[:first_row], scrambled(values[first_row:], rng))
        return changed

    yield "nothing", frame, len(frame)
    cuts = [end_of_step(max(1, int(share * len(frame))), day, time) for share in _CUT_SHARES]
    for cut in cuts:
        yield "future", frame[:cut], cut
        yield "future", scramble([*features, *returns], cut), cut
    for cut in cuts:
        yield "returns", scramble(returns, int(day.searchsorted(day[cut - 1]))), cut
    if horizon > 1:
        for cut in cuts:
            first_row = int(day.searchsorted(day[cut - 1] - horizon + 1))
            yield "horizon", scramble(returns, first_row), cut


def _diagnosis(
    changed: str, frame: pd.DataFrame, name: Any, moved: np.ndarray, cut: int
) -> tuple[str, str]:
    if changed == "nothing":
        return "not repeatable", "it differs between two calls on the same rows"
    if changed == "returns":
        return "uses the target", "it moves with returns of its own day, which are not yet known"
    if changed == "horizon":
        return "uses the target", "it moves with earlier days' returns within the label horizon"
    reach = cut - moved[0]
    if reach > cut / 2 and frame["date"].iloc[moved[0]] < frame["date"].iloc[cut - 1]:
        if name in frame and frame[name].iloc[moved].isna().all():
            return "whole-data fill", "its gaps are filled from later rows too"
        return "whole-data statistic", "even its earliest values move with later rows"
    return "looks ahead", f"a value moves with rows at least {reach:,} rows later"


def _outputs(
    transform: FrameTransform, frame: pd.DataFrame, returns: Sequence[str]
) -> pd.DataFrame:
    """Without the returns, which a frame may pass on as labels."""
    name = getattr(transform, "__name__", type(transform).__name__)
    try:
        result = transform(frame.copy())
    except Exception as error:
        raise NextrowError(
            f"the transform {name} failed: {type(error).__name__}: {error}"
        ) from error
    if isinstance(result, np.ndarray) and len(result) == len(frame):
        result = pd.DataFrame(result, frame.index)
    if not isinstance(result, pd.DataFrame | pd.Series):
        raise NextrowError(
            f"the transform {name} must return a pandas frame, or an array of all rows"
        )
    is_frame = isinstance(result, pd.DataFrame)
    result = result.drop(columns=list(returns), errors="ignore") if is_frame else result.to_frame()
    is_aligned = result.index.is_unique and result.index.name == frame.index.name
    if result.empty or not is_aligned or not result.columns.is_unique:
        raise NextrowError(
            f"the transform {name} must return rows that keep the frame's index, "
            f"{frame.index.name}, and columns with distinct names"
        )
    return result
