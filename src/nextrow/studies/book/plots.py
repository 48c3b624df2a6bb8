"""The study's plots. Each draws on axes that it is given, so notebooks can use them too."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from nextrow.report.plots import BLUE, GREEN, GREY, ORANGE, legend_above, literal, thinned


def plot_returns(axes: Axes, predictions: pd.DataFrame) -> None:
    """Cumulative returns, from `oos_predictions.csv`. Staying flat is the line at zero."""
    path = _on_axis(axes, predictions)
    axes.axhline(0, color="black", linewidth=0.6)
    for column, label, colour, style in (
        ("buy_and_hold_equity", "buy and hold", GREY, "-"),
        ("original_rule_equity", "no hurdle", ORANGE, "-"),
        ("gross_equity", "strategy, before costs", BLUE, ":"),
        ("net_equity", "strategy", BLUE, "-"),
    ):
        axes.plot(path["time"], path[column] - 1, style, color=colour, label=label, linewidth=1.2)
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.set_ylabel("cumulative return")
    legend_above(axes)


def plot_signal(axes: Axes, predictions: pd.DataFrame) -> None:
    path = _on_axis(axes, predictions)
    for column, label, colour in (
        ("signal_score", "signal", BLUE),
        ("buy_threshold", "buy above", GREEN),
        ("close_threshold", "close below", ORANGE),
    ):
        axes.plot(path["time"], path[column], color=colour, label=label, linewidth=0.8)
    axes.set_ylabel("signal")
    legend_above(axes)


def plot_hurdle(axes: Axes, predictions: pd.DataFrame) -> None:
    path = _on_axis(axes, predictions)
    for column, label, colour in (
        ("round_trip_cost", "cost of a round trip", GREY),
        ("smoothed_return", "expected return", BLUE),
    ):
        axes.plot(path["time"], 1e4 * path[column], color=colour, label=label, linewidth=0.8)
    axes.set_ylabel("basis points")
    legend_above(axes)


def plot_positions(axes: Axes, predictions: pd.DataFrame) -> None:
    """The mid price, shaded where the strategy holds it. The rule with no hurdle is a strip."""
    plot_price(axes, predictions)
    times = dates.date2num(pd.to_datetime(predictions["time"]))
    for column, label, colour, height, alpha in (
        ("position", "strategy is long", GREEN, 1, 0.2),
        ("original_rule_position", "long with no hurdle", ORANGE, 0.03, 1),
    ):
        change = np.diff(predictions[column], prepend=0, append=0)
        entries, exits = times[change[:-1] > 0], np.append(times, times[-1])[change < 0]
        spans = list(zip(entries, exits - entries, strict=True))
        shade = axes.broken_barh(spans, (0, height), color=colour, alpha=alpha, lw=0, label=label)
        shade.set_transform(axes.get_xaxis_transform())
    legend_above(axes)


def plot_price(axes: Axes, bars: pd.DataFrame) -> None:
    path = _on_axis(axes, bars)
    axes.plot(path["time"], path["mid"], color=BLUE, linewidth=0.8, label="mid")
    axes.set(ylabel="price", ylim=axes.get_ylim())


def plot_importances(axes: Axes, importances: pd.DataFrame, n_features: int = 20) -> None:
    top = importances.head(n_features)[::-1]
    axes.barh([literal(name) for name in top["feature"]], top["importance"], color=BLUE)
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.set_xlabel("share of the gain of all splits")
    axes.grid(visible=False, axis="y")


def plot_trials(axes: Axes, history: pd.DataFrame) -> None:
    """Each trial's return over the searched period, from `parameter_tuning.csv`."""
    returns = history["searched_net_return"]
    axes.plot(history["trial"], returns, "o", color=GREY, label="trial")
    axes.step(history["trial"], returns.cummax(), where="post", color=BLUE, label="best so far")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.set(xlabel="trial", ylabel="net return, searched period")
    legend_above(axes)


def _on_axis(axes: Axes, frame: Any) -> pd.DataFrame:
    """Set the x axis up for times, and give no more rows than can be seen, the last among them."""
    locator = dates.AutoDateLocator()
    # The offset would name the day of the last tick, which at midnight is the day after.
    formatter = dates.ConciseDateFormatter(locator, show_offset=False)
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)
    rows = thinned(frame)
    return rows.assign(time=pd.to_datetime(rows["time"]))
