"""What a signal would have earned as a long-short portfolio."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field

from nextrow.metrics.scored import Scored
from nextrow.records import Record
from nextrow.settings import Settings

_DAYS_A_YEAR = 252
_UNITS = {"fraction": 1.0, "percent": 1e-2, "bps": 1e-4}


class PortfolioTerms(Settings):
    """How the report's portfolio is charged.

    Attributes
    ----------
    cost_bps : float
        The cost of a trade, in basis points of its size.
    unit : {"fraction", "percent", "bps"}, optional
        What the label is a return in. Labels that nextrow makes from prices need none.
    """

    cost_bps: float = Field(default=5.0, ge=0)
    unit: Literal["fraction", "percent", "bps"] | None = None


class Performance(Record):
    """Of daily returns, not compounded. The Sharpe ratio is yearly, at 252 days."""

    total: float
    sharpe: float | None
    max_drawdown: float


class Portfolio(Record):
    """One unit in all, half long and half short by the prediction's rank in its step.

    With no known unit there is no `net`, and returns and `break_even` are in the label's own.

    Attributes
    ----------
    held_steps : int
        It is rebalanced once in so many steps, so that the labels it earns do not overlap.
    turnover : float
        The size of a day's trades, on average.
    break_even : float
        The cost of a trade at which it earns nothing, as a fraction of the trade's size.
    """

    held_steps: int
    gross: Performance
    net: Performance | None
    cost_bps: float | None
    turnover: float
    break_even: float

    def describe(self) -> str:
        def figures(part: Performance, form: str) -> str:
            sharpe = "undefined" if part.sharpe is None else f"{part.sharpe:.2f}"
            drawdown = f"a largest drawdown of {part.max_drawdown:{form}}"
            return f"{part.total:+{form}}, with a Sharpe ratio of {sharpe} and {drawdown}"

        trading = f"It trades {self.turnover:{_plain(self.turnover)}} times its size a day"
        if self.net is None:
            gross = figures(self.gross, _plain(self.gross.total))
            return (
                f"Before costs it makes {gross}, in the label's unit. "
                f"{trading}, and breaks even at a cost of {self.break_even:.2g} in that unit. To "
                "charge costs, set portfolio.unit to fraction, percent or bps."
            )
        even = f"breaks even at {1e4 * self.break_even:.3g} bps"
        return (
            f"After {self.cost_bps:g} bps a trade it {'loses' if self.net.total < 0 else 'earns'}: "
            f"{figures(self.net, '.1%')}. Before costs: {figures(self.gross, '.1%')}. {trading}, "
            f"and {even if self.break_even > 0 else 'loses even with no costs'}."
        )


class LongShort(NamedTuple):
    """The figures, and each day's return behind them."""

    portfolio: Portfolio
    days: np.ndarray
    gross: np.ndarray
    net: np.ndarray | None


def long_short(
    rows: Scored, symbol: np.ndarray, held_steps: int, terms: PortfolioTerms
) -> LongShort | None:
    """Rows of weight zero cannot be held. None if nothing is ever traded."""
    columns = {"day": rows.day_place, "step": rows.step, "symbol": symbol, "label": rows.label}
    frame = pl.DataFrame(columns | {"score": rows.score})
    lean = pl.col("score").rank().over("step") - (pl.len().over("step") + 1) / 2
    held = frame.filter((rows.weight > 0) & (rows.step % held_steps == 0)).with_columns(lean=lean)
    share = (pl.col("lean") / pl.col("lean").abs().sum().over("step")).fill_nan(0)
    held = held.with_columns(share=share)
    closed = held.select(pl.col("step") + held_steps, "symbol", share=-pl.col("share"))
    trades = pl.concat([held["step", "symbol", "share"], closed]).group_by("step", "symbol").sum()
    trades = trades.sort("step", "symbol")
    # What is still held at the end is closed on the last day.
    day = rows.day_place[rows.step.searchsorted(trades["step"]).clip(max=len(rows) - 1)]
    traded = np.bincount(day, trades["share"].abs(), len(rows.days))
    if not traded.any():
        return None
    earned = np.bincount(held["day"], held["share"] * held["label"], len(rows.days))
    gross, net = earned * _UNITS[terms.unit or "fraction"], None
    if terms.unit:
        net = gross - 1e-4 * terms.cost_bps * traded
    portfolio = Portfolio(
        held_steps=held_steps,
        gross=_performance(gross),
        net=None if net is None else _performance(net),
        cost_bps=terms.cost_bps if terms.unit else None,
        turnover=traded.mean(),
        break_even=gross.sum() / traded.sum(),
    )
    return LongShort(portfolio, rows.days, gross, net)


def _plain(value: float) -> str:
    """A format that shows a large value without an exponent."""
    return ",.0f" if abs(value) >= 100 else ".3g"


def _performance(returns: np.ndarray) -> Performance:
    from skfolio import measures

    spread = measures.standard_deviation(returns) if len(returns) > 1 else 0
    drawdowns = measures.get_drawdowns(np.append(0, returns))
    return Performance(
        total=returns.sum(),
        sharpe=np.sqrt(_DAYS_A_YEAR) * measures.mean(returns) / spread if spread else None,
        max_drawdown=abs(measures.max_drawdown(drawdowns)),
    )
