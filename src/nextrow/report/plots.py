"""The report's plots. Each draws on axes that it is given, so notebooks can use them too."""

from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from nextrow.io.days import FIRST_CALENDAR_DAY
from nextrow.metrics.metric import Metric
from nextrow.metrics.scored import Scored
from nextrow.metrics.trading import Profit
from nextrow.report.run_record import RunRecord, Spans

BLUE, ORANGE, GREY, GREEN = "#1f5fa8", "#d9822b", "#8a8f98", "#2e8b57"
STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8eaed",
    "legend.frameon": False,
    "font.size": 10,
    "figure.constrained_layout.use": True,
}
MOST_POINTS = 4000


def thinned(frame: Any) -> Any:
    """No more rows of a pandas frame than can be seen, the last among them."""
    return frame.iloc[np.linspace(0, len(frame) - 1, min(len(frame), MOST_POINTS)).astype(int)]


def legend_above(axes: Axes, *entries: Any) -> None:
    axes.legend(*entries, ncols=4, loc="lower left", bbox_to_anchor=(0, 1))


def literal(text: str) -> str:
    """A user's name as a label. Matplotlib would read what lies between two $ as a formula."""
    return text.replace("$", r"\$")


def plot_profit(axes: Axes, trades: Any) -> None:
    """Cumulative daily profit, from a frame of `date, weight, resp, score, action`."""
    plot_trades(
        axes, Scored.of(*(trades[c] for c in ("date", "weight", "resp", "score", "action")))
    )


def plot_trades(axes: Axes, rows: Scored) -> None:
    days = on_day_axis(axes, rows.days)
    lines = (rows, "ensemble", BLUE), (rows.answering(1), "taking every trade", GREY)
    for taken, label, colour in lines:
        axes.plot(days, Profit().merits(taken).cumsum(), color=colour, label=label)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set_ylabel("cumulative profit")
    axes.legend()


def plot_families(axes: Axes, out_of_fold: Any) -> None:
    """What each family earns if it trades the better-scored half of the rows, over chance."""
    known = [out_of_fold[name] for name in ("date", "weight", "resp")]
    for column in out_of_fold.columns:
        if column.startswith("score"):
            score, is_blend = np.asarray(out_of_fold[column]), column == "score"
            rows = Scored.of(known[0], known[1], known[2], score > np.median(score))
            label = "blend" if is_blend else column.removeprefix("score_")
            line = on_day_axis(axes, rows.days), Profit().gains(rows).cumsum()
            axes.plot(*line, color="black" if is_blend else None, label=label)
    axes.set_ylabel("out-of-fold profit over chance")
    axes.legend()


def plot_gains(axes: Axes, metric: Metric, rows: Scored, frozen: Scored | None = None) -> None:
    """Each day's part of the metric's gain over no skill, added up."""
    days, lines = on_day_axis(axes, rows.days), [(rows, "ensemble", BLUE)]
    if frozen is not None:
        lines = [(rows, "with updates", BLUE), (frozen, "frozen", GREY)]
    for answered, label, colour in lines:
        axes.plot(days, metric.gains(answered).cumsum() / len(days), color=colour, label=label)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set_ylabel(f"gain in {literal(metric.title)} over no skill,\nadded up day by day")
    axes.legend()


def plot_days(axes: Axes, record: RunRecord) -> None:
    """Which days each fold, and the bundle, used for what."""
    bars, holdout = [], record.holdout
    for number, fold in enumerate(record.folds, start=1):
        bars += [
            (f"fold {number}", fold.train_days, "train", BLUE),
            (f"fold {number}", fold.stop_days, "early stopping", GREY),
            (f"fold {number}", (fold.first_day, fold.last_day), "validate", ORANGE),
        ]
    if record.config["serve"] == "refit" and record.bundle and record.bundle.refit_days:
        bars.append(("bundle", record.bundle.refit_days, "train", BLUE))
    if holdout:
        bars.append(("bundle", (holdout.first_day, holdout.last_day), "hold-out", GREEN))
    legend = {}
    for row, span, label, colour in bars:
        first, last = on_day_axis(axes, np.array(span))
        legend[label] = axes.barh(row, last - first + 1, 0.6, first, color=colour)
    axes.invert_yaxis()
    axes.grid(visible=False, axis="y")
    legend_above(axes, legend.values(), legend.keys())


def plot_spans(axes: Axes, spans: Spans) -> None:
    ends = np.transpose([(card.first_day, card.last_day) for card in spans.each])
    first, last = (on_day_axis(axes, days) for days in ends)
    heights = [card.score or 0 for card in spans.each]
    axes.bar(first, heights, last - first, align="edge", color=BLUE)
    axes.set_ylabel(f"{literal(spans.each[0].title)}, in sample")


def plot_latency(axes: Axes, seconds: np.ndarray, unit: str = "row") -> None:
    microseconds = 1e6 * seconds
    p50, p99 = np.percentile(microseconds, [50, 99])
    axes.hist(microseconds, bins=80, range=(0, 1.5 * p99 + 1), color=BLUE)
    for value, label, style in ((p50, "p50", "-"), (p99, "p99", "--")):
        axes.axvline(value, color=ORANGE, linestyle=style, label=label)
    axes.set(xlabel=f"microseconds a {unit}", ylabel=f"{unit}s")
    axes.legend()


def on_day_axis(axes: Axes, days: np.ndarray) -> np.ndarray:
    """Set the x axis up for these days, and give their places. YYYYMMDD shows as dates."""
    if days.min() >= FIRST_CALENDAR_DAY:
        try:
            stamps = np.array(
                [f"{d // 10000}-{d // 100 % 100:02}-{d % 100:02}" for d in days], "M8[D]"
            )
        except ValueError:
            pass
        else:
            locator = dates.AutoDateLocator(minticks=3, maxticks=7)
            axes.xaxis.set(
                major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator)
            )
            return dates.date2num(stamps)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    axes.set_xlabel("day")
    return days
