"""Score a path out of sample, and write its tables, plots and report."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
import tomli_w

from nextrow.engine.columns import some_of
from nextrow.io.files import PathLike
from nextrow.io.writing import write_table
from nextrow.report.result import Result, Summary, publish
from nextrow.studies.book import pages, scoring, trading
from nextrow.studies.book.bars import feed_facts
from nextrow.studies.book.forecasts import Forecaster, learner_of
from nextrow.studies.book.labels import CLASSES, BarFold
from nextrow.studies.book.settings import StudySettings

DATASET, PLOTS = "dataset_with_targets.parquet", "plots"
_TABLES = (
    "fold_metrics", "overall_metrics", "feature_importances", "confusion_matrix",
    "oos_predictions", "oos_trades", "oos_trade_events",
)  # fmt: skip
OUTPUTS = (DATASET, PLOTS, *(f"{name}.csv" for name in _TABLES))
_ROWS_AT_ONCE = 1 << 16

Writer = Callable[[Path], object]


def csv_writer(table: pd.DataFrame) -> Writer:
    def part(first: int) -> pl.DataFrame:
        frame = pl.from_pandas(table.iloc[first : first + _ROWS_AT_ONCE])
        return frame.with_columns(pl.col(pl.Datetime).dt.cast_time_unit("ms"))

    return lambda path: write_table(path, map(part, range(0, len(table) or 1, _ROWS_AT_ONCE)))


class Backtest:
    """A path of forecasts, traded with and without the hurdle."""

    def __init__(
        self,
        forecaster: Forecaster,
        labelled: pl.DataFrame,
        folds: list[BarFold],
        settings: StudySettings,
    ) -> None:
        bars, forecasts = forecaster.bars, forecaster(labelled, folds, settings)
        self._file, self._labelled = bars.file, labelled
        learner = learner_of(settings, forecaster.model).model_dump(mode="json", exclude_unset=True)
        self.toml = tomli_w.dumps(
            settings.model_dump(exclude_none=True) | {"model": _given(learner)}
        )
        path = trading.with_signal(forecasts.path, settings)
        outcomes = {
            "strategy": trading.trade(path, settings, settings.hurdle),
            "original_rule": trading.trade(path, settings, hurdle=0),
            "buy_and_hold": trading.buy_and_hold(path, settings),
        }
        figures = {name: scoring.trading_figures(o, settings) for name, o in outcomes.items()}
        self.metrics: dict[str, Any] = {
            "feed": feed_facts(bars.quotes, bars.facts, bars.name),
            "period": {"first": str(path["time"].iloc[0]), "last": str(path["time"].iloc[-1])},
            "has_edge": scoring.has_edge(figures["strategy"]),
            **figures,
            "flat": {"net_return": 0.0},
            "forecast": scoring.forecast_figures(path, scoring.class_shares(forecasts)),
            "folds": scoring.fold_figures(forecasts, outcomes, labelled["time"]),
            "settings": settings.model_dump(mode="json") | {"model": learner},
            "left_out": forecaster.inputs.left_out,
        }
        strategy, original = outcomes["strategy"], outcomes["original_rule"]
        confusion = pd.DataFrame(scoring.confusion(path), columns=CLASSES).add_prefix("predicted_")
        confusion.insert(0, "actual", CLASSES)
        self._tables = {
            "fold_metrics": pd.DataFrame(self.metrics["folds"]),
            "overall_metrics": _overall(figures, self.metrics["forecast"]),
            "feature_importances": scoring.importances(forecasts, forecaster.inputs.names),
            "confusion_matrix": confusion,
            "oos_predictions": strategy.path.assign(
                original_rule_position=original.path["position"],
                original_rule_equity=original.path["net_equity"],
                buy_and_hold_equity=outcomes["buy_and_hold"].path["net_equity"],
            ),
            "oos_trades": strategy.trades,
            "oos_trade_events": trading.trade_events(strategy.path),
        }

    def publish(
        self,
        out: PathLike,
        page: pages.BacktestPage,
        more_summary: Summary = (),
        more_outputs: Mapping[str, Writer] | None = None,
    ) -> Result:
        """Finish the page, and write everything."""
        metrics, tables, left_out = self.metrics, self._tables, self.metrics["left_out"]
        page.add_trading(tables["oos_predictions"])
        page.add_forecasts(tables["confusion_matrix"], tables["feature_importances"])
        pages.add_repairs(page, metrics["feed"])
        page.details("Settings", self.toml)
        summary = [
            ("Feed", pages.feed_line(metrics["feed"])),
            ("Repairs", pages.repairs_line(metrics["feed"])),
            *[("Left out", f"{some_of(left_out)}, named like labels")] * bool(left_out),
            *more_summary,
            ("Strategy", pages.returns_line(metrics["strategy"])),
            ("No hurdle", pages.returns_line(metrics["original_rule"])),
            ("Buy and hold", pages.returns_line(metrics["buy_and_hold"])),
            ("Verdict", pages.verdict(metrics)),
        ]
        outputs: dict[str, Writer] = {f"{name}.csv": csv_writer(t) for name, t in tables.items()}
        outputs[DATASET] = self._write_dataset
        outputs[PLOTS] = page.save_plots
        return publish(out, metrics, page, summary, {**outputs, **(more_outputs or {})})

    def _write_dataset(self, path: Path) -> None:
        frames = (
            frame.with_columns(self._labelled.slice(first, len(frame)))
            for first, frame in self._file.frames()
        )
        write_table(path, frames)


def _given(values: dict[str, Any]) -> dict[str, Any]:
    """TOML has no way to write None."""
    return {k: _given(v) if isinstance(v, dict) else v for k, v in values.items() if v is not None}


def _overall(figures: dict[str, dict[str, Any]], forecast: dict[str, Any]) -> pd.DataFrame:
    rows = []
    for name, values in figures.items():
        row: dict[str, Any] = {"strategy": name}
        for key, value in values.items():
            if key.endswith("_interval"):
                row[f"{key}_low"], row[f"{key}_high"] = value or (None, None)
            else:
                row[key] = value
        rows.append(row if name == "buy_and_hold" else row | forecast)
    return pd.DataFrame([*rows, {"strategy": "flat", "net_return": 0.0, "n_trades": 0}])
