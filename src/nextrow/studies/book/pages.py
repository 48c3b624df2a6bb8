"""What the reports say."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from nextrow.report.page import Page, show
from nextrow.studies.book import plots
from nextrow.studies.book.rebuild.state import REPAIRS

_STRATEGIES = {
    "strategy": "strategy",
    "original_rule": "no hurdle (quantiles alone)",
    "default_settings": "strategy, unsearched settings",
    "buy_and_hold": "buy and hold",
}
_SIGNED = "+.2%"


def feed_line(feed: dict[str, Any]) -> str:
    source = f"{feed['n_events']:,} events of {feed['layout']}, " if "layout" in feed else ""
    return f"{feed['name']}: {source}{feed['n_bars']:,} bars from {feed['first']} to {feed['last']}"


def repairs_line(feed: dict[str, Any]) -> str:
    if (counts := feed.get("repairs")) is None:
        return "not known, since these bars carry no record of their events"
    return ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items() if n) or "none"


def add_repairs(page: Page, feed: dict[str, Any]) -> None:
    if "repairs" in feed:
        page.heading("Repairs to the feed")
        page.table(
            {"repair": REPAIRS.get(name, name), "count": n} for name, n in feed["repairs"].items()
        )


def verdict(metrics: dict[str, Any]) -> str:
    figures = metrics["strategy"]
    net, n_trades = figures["net_return"], figures["n_trades"]
    if not n_trades:
        return "No edge after costs: no forecast was worth a trade, so the strategy stayed flat."
    result = f"{abs(net):.2%} after costs in {n_trades:,} trade{'s' * (n_trades > 1)}"
    if net <= 0:
        return f"No edge after costs: the strategy lost {result}."
    if metrics["has_edge"]:
        return (
            f"The strategy made {result}, which is more than luck or the market's drift explains."
        )
    return f"The strategy made {result}, but that cannot be told from luck or the market's drift."


def returns_line(figures: dict[str, Any]) -> str:
    if not figures["n_trades"]:
        return "no trades"
    interval = f" (95% interval {_range(figures['net_interval'])})" * bool(figures["net_interval"])
    return (
        f"{figures['net_return']:{_SIGNED}} after costs{interval}, "
        f"{figures['gross_return']:{_SIGNED}} before; trades: {figures['n_trades']:,}"
    )


def _range(ends: list[float] | None) -> str:
    return f"{ends[0]:{_SIGNED}} to {ends[1]:{_SIGNED}}" if ends else "n/a"


class BacktestPage(Page):
    """The report of a path out of sample. It keeps its figures, to save them as files too."""

    def __init__(self, title: str, metrics: dict[str, Any]) -> None:
        super().__init__(title, feed_line(metrics["feed"]))
        self._metrics = metrics
        self._figures: dict[str, Any] = {}
        self.verdict(verdict(metrics), good=metrics["has_edge"])
        self.tiles(
            {
                label: show(metrics[name]["net_return"], _SIGNED)
                for name, label in self._strategies()
            }
            | {"staying flat": show(0.0, _SIGNED)}
        )

    def save_plots(self, folder: Path) -> None:
        folder.mkdir()
        for name, figure in self._figures.items():
            figure.savefig(folder / f"{name}.png", dpi=120)

    def named_plot(
        self, name: str, draw: Callable[..., None], table: Any, height: float = 3
    ) -> None:
        def draw_and_keep(axes: Any) -> None:
            draw(axes, table)
            self._figures[name] = axes.figure

        self.plot(draw_and_keep, name.replace("_", " "), height)

    def add_trading(self, predictions: pd.DataFrame) -> None:
        settings, period = self._metrics["settings"], self._metrics["period"]
        self.heading("Returns")
        self.text(
            f"Out of sample, from {period['first']} to {period['last']}. Each trade buys at the "
            f"next bar's ask, sells at the next bid, and pays {settings['fee']:.3%} each way."
        )
        self.named_plot("cumulative_return", plots.plot_returns, predictions)
        rows = [
            {
                "": label,
                "net": figures["net_return"],
                "95% interval": _range(figures["net_interval"]),
                "before costs": figures["gross_return"],
                "timing": _range(figures["timing_interval"] if name != "buy_and_hold" else None),
                "trades": figures["n_trades"],
                "won": figures["win_rate"],
                "time long": figures["exposure"],
                "drawdown": figures["max_drawdown"],
            }
            for name, label in self._strategies()
            for figures in [self._metrics[name]]
        ]
        forms = {"net": _SIGNED, "before costs": _SIGNED, "drawdown": ".2%"}
        self.table(rows, forms | {"won": ".0%", "time long": ".0%"})
        self.text(
            "Timing is the 95% interval of the return before costs, over always holding the "
            "average position. Intervals come from a block bootstrap, and need trades in several "
            "blocks. Queues, market impact and partial fills are not simulated.",
            quiet=True,
        )
        self.heading("Signal and positions")
        self.named_plot("signal", plots.plot_signal, predictions, 2.5)
        self.named_plot("hurdle", plots.plot_hurdle, predictions, 2.5)
        self.named_plot("position", plots.plot_positions, predictions, 2.5)

    def add_forecasts(self, confusion: pd.DataFrame, importances: pd.DataFrame) -> None:
        folds, whole = self._metrics["folds"], self._metrics["forecast"]
        self.heading("Forecasts")
        self.text(
            f"The class of the mid's return over {self._metrics['settings']['horizon_seconds']} s. "
            "The baseline always answers with the class shares of its fold's training time, and a "
            "lower log loss is better. A fold of 0 rounds is the baseline: its fitting and "
            "stopping parts had only one class in common."
        )
        columns = {
            "fold": "fold", "test_first": "from", "rounds": "rounds", "mild_share": "mild",
            "accuracy": "accuracy", "log_loss": "log loss", "baseline_log_loss": "baseline",
            "correlation": "correlation", "strategy_return": "net",
        }  # fmt: skip
        whole = whole | {"fold": "all", "strategy_return": self._metrics["strategy"]["net_return"]}
        rows = [
            {label: row.get(key, "") for key, label in columns.items()} for row in (*folds, whole)
        ]
        forms = dict.fromkeys(("log loss", "baseline", "correlation"), ".3f")
        self.table(rows, forms | {"mild": ".1%", "accuracy": ".1%", "net": _SIGNED})
        self.table(confusion.rename(columns=lambda name: name.replace("_", " ")).to_dict("records"))
        if importances["importance"].any():
            self.named_plot("feature_importance", plots.plot_importances, importances, 4.5)

    def _strategies(self) -> list[tuple[str, str]]:
        return [(name, label) for name, label in _STRATEGIES.items() if name in self._metrics]
