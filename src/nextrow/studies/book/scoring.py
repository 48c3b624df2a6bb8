"""The figures of a backtest: how well it forecast, and what it earned."""

from typing import Any

import numpy as np
import pandas as pd

from nextrow.metrics.bootstrap import block_interval
from nextrow.studies.book.forecasts import CHANCES, Forecasts
from nextrow.studies.book.labels import CLASSES
from nextrow.studies.book.settings import StudySettings
from nextrow.studies.book.trading import TradedPath

# Labels overlap, so a bootstrap block is several horizons long.
_HORIZONS_IN_BLOCK = 4
_LEAST_CHANCE = 1e-6


def total_return(log_returns: Any) -> float:
    return float(np.expm1(np.sum(log_returns)))


def trading_figures(outcome: TradedPath, settings: StudySettings) -> dict[str, Any]:
    path, trades = outcome
    equity, exposure = path["net_equity"].to_numpy(), float(path["position"].mean())
    # Timing is what the position earned before costs, over always holding its average size.
    usual = path["position"].iloc[:-1].mean() * np.log(path["mid"]).diff()
    timing = path["gross_log_return"] - usual.fillna(0)

    def interval(log_returns: pd.Series) -> list[float] | None:
        ends = block_interval(log_returns.to_numpy(), _HORIZONS_IN_BLOCK * settings.horizon)
        return None if ends is None else np.expm1(np.minimum(ends, 100)).tolist()

    return {
        "net_return": total_return(path["net_log_return"]),
        "net_interval": interval(path["net_log_return"]),
        "gross_return": total_return(path["gross_log_return"]),
        "timing_return": total_return(timing),
        "timing_interval": interval(timing),
        "n_trades": len(trades),
        "win_rate": _mean(trades["net_return"] > 0),
        "mean_trade_return": _mean(trades["net_return"]),
        "mean_hold_seconds": _mean(trades["hold_seconds"]),
        "exposure": exposure,
        "turnover": int(path["turnover"].sum()),
        "max_drawdown": float((1 - equity / np.maximum.accumulate(equity.clip(1))).max()),
    }


def has_edge(figures: dict[str, Any]) -> bool:
    """Both must hold beyond luck: it made money, and not by being long in a rising market."""
    return all(
        ends and ends[0] > 0 for ends in (figures["net_interval"], figures["timing_interval"])
    )


def confusion(path: pd.DataFrame) -> np.ndarray:
    """Counts of bars, with a row for each true class and a column for each likeliest one."""
    path, n = path.dropna(subset="target_class"), len(CLASSES)
    pairs = n * path["target_class"].to_numpy(int) + path[CHANCES].to_numpy().argmax(axis=1)
    return np.bincount(pairs, minlength=n * n).reshape(n, n)


def forecast_figures(path: pd.DataFrame, class_shares: np.ndarray) -> dict[str, Any]:
    """`class_shares` has a row for each fold. Always answering with it is the baseline."""
    path, counts = path.dropna(subset="target_class"), confusion(path)
    truth, right, actual = path["target_class"].to_numpy(int), counts.diagonal(), counts.sum(axis=1)
    seen, moves = actual > 0, path[["expected_return", "target_ret"]]

    def log_loss(chances: np.ndarray) -> float | None:
        return _mean(-np.log(chances[np.arange(len(path)), truth].clip(_LEAST_CHANCE)))

    return {
        "n_labelled_bars": len(path),
        **{f"{name}_share": _mean(truth == k) for k, name in enumerate(CLASSES)},
        "accuracy": float(right.sum() / len(path)) if len(path) else None,
        "balanced_accuracy": _mean(right[seen] / actual[seen]),
        "macro_f1": _mean(2 * right[seen] / (actual + counts.sum(axis=0))[seen]),
        "log_loss": log_loss(path[CHANCES].to_numpy()),
        "baseline_log_loss": log_loss(class_shares[path["fold"] - 1]),
        "correlation": float(moves.corr().iloc[0, 1]) if (moves.nunique() > 1).all() else None,
    }


def fold_figures(
    forecasts: Forecasts, outcomes: dict[str, TradedPath], times: Any
) -> list[dict[str, Any]]:
    """Each fold's spans and scores, and each strategy's return over its part of the path."""
    shares, rows = class_shares(forecasts), []
    for number, (fold, answer) in enumerate(
        zip(forecasts.folds, forecasts.answers, strict=True), 1
    ):
        is_its = forecasts.path["fold"] == number
        row: dict[str, Any] = {"fold": number}
        for part, span in fold._asdict().items():
            row |= {f"{part}_first": str(times[span.first]), f"{part}_last": str(times[span.last])}
        row |= {"rounds": answer.rounds, **forecast_figures(forecasts.path[is_its], shares)}
        for name, (path, _) in outcomes.items():
            row[f"{name}_return"] = total_return(path["net_log_return"][is_its])
        rows.append(row)
    return rows


def class_shares(forecasts: Forecasts) -> np.ndarray:
    return np.array([answer.class_shares for answer in forecasts.answers])


def importances(forecasts: Forecasts, names: list[str]) -> pd.DataFrame:
    """Each feature's share of the splits' gain, in each fold and on average, largest first."""
    gains = np.array([answer.gains / (answer.gains.sum() or 1) for answer in forecasts.answers])
    columns = {f"fold_{number}": shares for number, shares in enumerate(gains, start=1)}
    table = pd.DataFrame({"feature": names, "importance": gains.mean(axis=0), **columns})
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _mean(values: Any) -> float | None:
    return float(np.mean(values)) if len(values) else None
