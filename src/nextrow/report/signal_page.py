"""The part of a run's report that shows what its signal is worth."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from nextrow.metrics.portfolio import LongShort
from nextrow.report.page import Page
from nextrow.report.plots import BLUE, GREY, ORANGE, literal, on_day_axis
from nextrow.report.run_record import Signal

_N_NAMED, _MOST_TICKS = 5, 12
Figures = dict[str, float | None]


class SignalView(NamedTuple):
    """`daily_ic` has a value for each of `days`, where steps have rows to compare."""

    signal: Signal
    days: np.ndarray
    daily_ic: np.ndarray | None
    backtest: LongShort | None


def add_signal(page: Page, view: SignalView) -> None:
    signal = view.signal
    page.heading("What the signal is worth")
    panels: list[Any] = [(_plot_deciles, signal.label_by_decile)]
    if view.daily_ic is not None:
        panels.append((_plot_daily_ic, view))
    for values, plot in (
        (signal.ic_by_delay, _plot_decay),
        (signal.ic_by_symbol, _plot_symbols),
        (signal.ic_by_time, _plot_times),
    ):
        panels += [(plot, values)] * bool(values)
    if view.backtest:
        panels.append((_plot_portfolio, view.backtest))
    _add_panels(page, panels)
    known = [pair for pair in signal.ic_by_symbol.items() if pair[1] is not None]
    if len(known) > _MOST_TICKS:
        ranked = [f"{name} ({ic:.2f})" for name, ic in sorted(known, key=lambda pair: pair[1] or 0)]
        best, worst = ranked[: -_N_NAMED - 1 : -1], ranked[:_N_NAMED]
        page.text(f"Best symbols: {', '.join(best)}. Worst: {', '.join(worst)}.")
    if portfolio := signal.portfolio:
        every = f"every {portfolio.held_steps} steps" if portfolio.held_steps > 1 else "each step"
        page.text(
            f"A portfolio is long the higher half of the predictions and short the lower, by rank, "
            f"and is rebalanced {every}. {portfolio.describe()}"
        )
        page.text(
            "It trades at the very prices that the labels start from, with no delay and no impact. "
            "Part of a short signal may be the bounce between bid and ask, which cannot be earned.",
            quiet=True,
        )


def add_leanings(page: Page, signal: Signal) -> None:
    if len(signal.family_correlations) > 1:
        page.table(
            {"How families correlate, out of fold": name, **others}
            for name, others in signal.family_correlations.items()
        )
    if signal.leanings:
        page.table(
            {
                "Family": family,
                "Inputs that its prediction follows most, by correlation": ", ".join(
                    f"{name} ({value:+.2f})" for name, value in inputs.items()
                ),
            }
            for family, inputs in signal.leanings.items()
        )
        page.text("nextrow importance measures what each feature is worth.", quiet=True)


def _add_panels(page: Page, panels: list[Any]) -> None:
    n_columns = min(len(panels), 2)
    n_rows = -(-len(panels) // n_columns)

    def draw(grid: np.ndarray) -> None:
        for axes, (plot, values) in zip(grid.flat, panels, strict=False):
            plot(axes, values)
            axes.axhline(0, color="black", linewidth=0.6)
        for axes in grid.flat[len(panels) :]:
            axes.set_visible(False)

    alt = "The signal by decile, day, delay, symbol and time of day, and as a portfolio"
    page.plot(draw, alt, 2.5 * n_rows, nrows=n_rows, ncols=n_columns, squeeze=False)


def _plot_deciles(axes: Axes, means: list[float | None]) -> None:
    axes.bar(np.arange(1, len(means) + 1), np.array(means, float), color=BLUE)
    axes.set(xlabel="decile of the prediction", ylabel="mean label", xticks=range(1, 11))


def _plot_daily_ic(axes: Axes, view: SignalView) -> None:
    assert view.daily_ic is not None
    days, known = on_day_axis(axes, view.days), ~np.isnan(view.daily_ic)
    axes.plot(days, view.daily_ic, ".", color=GREY, markersize=4)
    if (width := known.sum() // 10) > 1:
        trailing = np.convolve(view.daily_ic[known], np.ones(width) / width, "valid")
        axes.plot(days[known][width - 1 :], trailing, color=BLUE, label=f"mean of {width} days")
        axes.legend()
    axes.set_ylabel("rank IC by day")


def _plot_decay(axes: Axes, by_delay: Figures) -> None:
    _bars(axes, by_delay, "steps of delay before it is used", "rank IC")


def _plot_symbols(axes: Axes, by_symbol: Figures) -> None:
    ranked = dict(sorted(by_symbol.items(), key=lambda pair: -(pair[1] or 0)))
    _bars(axes, ranked, f"{len(ranked):,} symbols, best first", "rank correlation")
    if len(ranked) > _MOST_TICKS:
        axes.set_xticks([])


def _plot_times(axes: Axes, by_time: Figures) -> None:
    _bars(axes, by_time, "time of day, from", "rank correlation")


def _plot_portfolio(axes: Axes, backtest: LongShort) -> None:
    days, scale = on_day_axis(axes, backtest.days), 1 if backtest.net is None else 100
    axes.plot(days, scale * backtest.gross.cumsum(), color=BLUE, label="before costs")
    if backtest.net is not None:
        label = f"after {backtest.portfolio.cost_bps:g} bps"
        axes.plot(days, scale * backtest.net.cumsum(), color=ORANGE, label=label)
    axes.set_ylabel("long-short return" + ", %" * (backtest.net is not None))
    axes.legend()


def _bars(axes: Axes, figures: Figures, xlabel: str, ylabel: str) -> None:
    values, edges = np.array([*figures.values()], float), np.arange(len(figures) + 1) - 0.5
    if len(figures) > _MOST_TICKS:
        axes.stairs(np.nan_to_num(values), edges, fill=True, color=BLUE)
    else:
        axes.bar(range(len(values)), values, color=BLUE)
        names = [literal(name) for name in figures]
        axes.set_xticks(range(len(names)), names, rotation=45 * (len("".join(names)) > 40))
    axes.set(xlabel=xlabel, ylabel=ylabel)
