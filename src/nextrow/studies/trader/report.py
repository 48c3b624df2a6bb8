"""The study's report, and its summary for a terminal."""

import json
from typing import Any

import numpy as np
import pandas as pd

from nextrow.metrics.skill import SIGNIFICANCE
from nextrow.report.page import Page
from nextrow.report.result import Summary
from nextrow.studies.trader import plots
from nextrow.studies.trader.plots import AGENT, LABELS

Metrics = dict[str, Any]


def dollars(value: float) -> str:
    """
    >>> dollars(-1234.6), dollars(-0.2)
    ('-$1,235', '$0')
    """
    return f"{'-' * (round(value) < 0)}${abs(value):,.0f}"


def has_skill(figures: Metrics) -> bool:
    return bool(figures["pnl_low"] > 0 and figures["skill_p_value"] < SIGNIFICANCE)


def verdict(metrics: Metrics) -> str:
    strategies = _that_ran(metrics)
    own = strategies.pop(AGENT)
    if own["n_orders"] == 0:
        text = "The agent found nothing that pays for its costs, and stayed flat."
    elif own["pnl"] < 0:
        text = f"The agent lost {dollars(-own['pnl'])} after costs."
    else:
        doubt = "more than luck or" if has_skill(own) else "which cannot be told from luck or"
        text = f"The agent made {dollars(own['pnl'])} after costs, {doubt} the market's drift"
        text += " would give." if has_skill(own) else "."
    rival = max(strategies, key=lambda name: strategies[name]["pnl"])
    lead = strategies[rival]["agent_lead"]
    if lead["low"] == lead["high"] == 0:
        return f"{text} No baseline made more."
    text += f" The best baseline ({LABELS[rival]}) made {dollars(strategies[rival]['pnl'])}"
    if lead["low"] <= 0 <= lead["high"]:
        return f"{text}, and the gap is within the noise."
    return f"{text}, which is clearly {'less' if lead['low'] > 0 else 'more'}."


def summary_of(metrics: Metrics) -> Summary:
    def line(figures: Metrics) -> str:
        return (
            f"{dollars(figures['pnl'])} ({_interval(figures['pnl_low'], figures['pnl_high'])}); "
            f"drawdown {dollars(figures['max_drawdown'])}; turnover {figures['turnover']:.2f}"
        )

    return [
        ("Data", _describe_data(metrics)),
        *(("Note", note) for note in metrics["notes"]),
        ("Test", "Profit after costs, with its 95% interval."),
        *((f"  {name}", line(figures)) for name, figures in _that_ran(metrics).items()),
        ("Verdict", verdict(metrics)),
    ]


def page_of(metrics: Metrics, curves: pd.DataFrame) -> Page:
    strategies, config = _that_ran(metrics), metrics["config"]
    own, terms, agent = strategies[AGENT], config["terms"], metrics["agent"]
    page = Page("Transformer + PPO trader", _describe_data(metrics))
    page.verdict(verdict(metrics), good=has_skill(own))
    page.tiles(
        {
            "profit after costs": dollars(own["pnl"]),
            "95% interval": _interval(own["pnl_low"], own["pnl_high"]),
            "deepest drawdown": dollars(own["max_drawdown"]),
            "orders": round(own["n_orders"]),
        }
    )
    for note in metrics["notes"]:
        page.text(note, quiet=True)

    page.heading("The test")
    page.table(
        [_outcome(name, figures) for name, figures in strategies.items()], {"Turnover": ".2f"}
    )
    page.text(
        f"Strategies that learn show {_describe_seeds(config['seeds'])}. "
        "Intervals allow for luck in the prices. Turnover is dollars traded over starting cash. "
        f"Momentum looks back {strategies['momentum']['lookback']} trades, which earned most "
        "before the test.",
        quiet=True,
    )
    page.plot(lambda axes: plots.plot_equity(axes, curves), "Profit of each strategy", 3.8)
    page.plot(
        lambda axes: plots.plot_position(axes, curves),
        "The price and the agent's position",
        nrows=2,
        sharex=True,
    )

    page.heading("Costs")
    page.table([_costs(name, figures) for name, figures in strategies.items()])
    page.text(
        f"An order is {dollars(terms['cash'] * terms['order_share'])}, and a position at most "
        f"{terms['max_orders']} orders. Each fills at the next quote, and pays ${terms['fee']:g} a "
        "share and its impact. The original study's reward counts costs alone, so doing nothing "
        "scores best on it.",
        quiet=True,
    )

    page.heading("Training")
    page.table([_budget(name, metrics) for name in strategies if name in metrics["training"]])
    page.plot(
        lambda axes: plots.plot_training(axes, metrics["training"][AGENT]),
        "The agent's training figures",
        4.0,
        nrows=2,
        ncols=3,
        sharex=True,
    )
    page.text(
        f"A line is a seed, and a dot the weights that it kept. Seed {agent['seed']} did best on "
        f"the validation stretch and is the saved agent. It made {dollars(agent['pnl'])} in the "
        "test.",
        quiet=True,
    )

    page.heading("Attention")
    page.plot(lambda axes: plots.plot_attention(axes, agent["attention"]), "Attention by lag", 2.2)
    page.text("Where the saved agent looked, on average over the test.", quiet=True)
    page.details("Settings", json.dumps(config, indent=1))
    return page


def _that_ran(metrics: Metrics) -> dict[str, Metrics]:
    return {name: each for name, each in metrics["strategies"].items() if each["pnl"] is not None}


def _interval(low: float, high: float) -> str:
    return f"{dollars(low)} to {dollars(high)}"


def _describe_seeds(seeds: list[int]) -> str:
    return f"the mean of {len(seeds)} seeds" if len(seeds) > 1 else "one seed"


def _describe_data(metrics: Metrics) -> str:
    data = metrics["data"]
    n_train, n_validation, n_test = (
        data[name]["last_row"] - data[name]["first_row"] + 1
        for name in ("train", "validation", "test")
    )
    symbol = f" ({data['symbol']})" if data["symbol"] else ""
    return (
        f"{data['name']}{symbol}: {n_train:,} trades to train, {n_validation:,} to stop training, "
        f"and the last {n_test:,} to test."
    )


def _outcome(name: str, figures: Metrics) -> Metrics:
    lead = figures["agent_lead"]
    return {
        "Strategy": LABELS[name],
        "Profit": dollars(figures["pnl"]),
        "95% interval": _interval(figures["pnl_low"], figures["pnl_high"]),
        "The agent's lead, 95%": "" if name == AGENT else _interval(lead["low"], lead["high"]),
        "Drawdown": dollars(figures["max_drawdown"]),
        "Turnover": figures["turnover"],
    }


def _costs(name: str, figures: Metrics) -> Metrics:
    return {
        "Strategy": LABELS[name],
        "Orders": round(figures["n_orders"]),
        "Mean position": f"{figures['mean_position']:.1f}",
        **{cost.capitalize(): dollars(paid) for cost, paid in figures["costs"].items()},
        "Original reward": round(figures["original_reward"]),
    }


def _budget(name: str, metrics: Metrics) -> Metrics:
    runs, profits = metrics["training"][name], metrics["strategies"][name]["pnl_by_seed"]
    return {
        "Strategy": LABELS[name],
        "Trades read a seed": round(
            sum(row["n_trades"] for run in runs for row in run["log"]) / len(runs)
        ),
        "CPU seconds a seed": round(np.mean([run["cpu_seconds"] for run in runs])),
        "Test profit, worst to best seed": _interval(min(profits), max(profits)),
    }
