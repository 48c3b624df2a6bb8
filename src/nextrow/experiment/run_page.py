"""The report of a run."""

import json
from typing import Any

import numpy as np

from nextrow.experiment.summary import (
    describe_data,
    describe_online,
    describe_parity,
    describe_spans,
    headline,
)
from nextrow.kaggle.timing import describe_latency
from nextrow.metrics.luck import describe_luck
from nextrow.metrics.r2 import describe_r2
from nextrow.metrics.scorecard import verdict
from nextrow.metrics.skill import SIGNIFICANCE
from nextrow.report import plots
from nextrow.report.page import Page, show


def run_page(metrics: dict[str, Any], trades: Any, seconds: np.ndarray | None) -> Page:
    """`trades` has the rows behind the headline figures, and `seconds` each row's latency."""
    page = page_about("nextrow run", metrics["data"])
    add_headline(page, metrics, trades)
    if spans := metrics["in_sample_spans"]:
        page.heading("In sample")
        page.text(
            f"{describe_spans(spans)} These figures flatter the bundle; read them only for how "
            "evenly it earns."
        )
        alt = "The in-sample utility of each span of 25 days"
        page.plot(lambda axes: plots.plot_spans(axes, spans["each"]), alt, 2.4)
    if online := metrics.get("online"):
        _add_online(page, online)
    _add_folds(page, metrics)
    add_luck(page, metrics["luck"])
    _add_members(page, metrics)
    add_serving(page, metrics, seconds)
    page.details("Config", json.dumps(metrics["config"], indent=1))
    return page


def page_about(title: str, data: dict[str, Any]) -> Page:
    planted = ["The signal was planted, so no figure here is a competition score."]
    return Page(
        title, " ".join([f"{describe_data(data)}.", *planted * data["synthetic"], *data["notes"]])
    )


def add_headline(page: Page, metrics: dict[str, Any], trades: Any) -> None:
    label, card = headline(metrics)
    p_value, gain = (
        (card["r2_p_value"], card["r2"])
        if "r2" in card
        else (card["skill_p_value"], card["profit"])
    )
    page.verdict(verdict(card), good=p_value is not None and p_value < SIGNIFICANCE and gain > 0)
    page.heading(f"{label}: days {card['first_day']} to {card['last_day']}")
    page.text(
        f"Nothing was trained or chosen on these {card['n_days']} days."
        + " The updates saw each day's labels only on the next morning." * ("gain" in card)
        if metrics["holdout"]
        else "There is no hold-out. These figures come from each fold's own models; the bundle "
        "has seen every day.",
        quiet=True,
    )
    (_add_r2 if "r2" in card else _add_profit)(page, card, trades)


def _add_r2(page: Page, card: dict[str, Any], trades: Any) -> None:
    captions = {
        "r2": "weighted R²",
        "frozen_r2": "without updates",
        "attainable_r2": "for the planted truth",
    }
    page.tiles({text: show(card[key], ".4f") for key, text in captions.items() if key in card})
    if card["r2"] is not None:
        page.plot(lambda axes: plots.plot_r2(axes, trades), "R², added up day by day", 3.4)
    page.text(f"Over all these days: {describe_r2(card)}.")


def _add_online(page: Page, online: dict[str, Any]) -> None:
    page.heading("Updates")
    page.text(describe_online(online))
    page.text("Each setting's change in R², on the folds' days, which chose it.", quiet=True)
    rows: dict[float, dict[str, str]] = {}
    for tried in online["tried"]:
        row = rows.setdefault(tried["half_life"], {"Half-life in days": f"{tried['half_life']:g}"})
        row[f"Ridge {tried['ridge']:,.10g}"] = show(tried["gain"], "+.4f")
    page.table(rows.values())


def _add_profit(page: Page, card: dict[str, Any], trades: Any) -> None:
    tiles = {
        "utility": show(card["utility"], ",.2f"),
        "profit": show(card["profit"], ",.2f"),
        "AUC": show(card["auc"], ".3f"),
        "of rows traded": show(card["trade_rate"], ".0%"),
    }
    if "share_of_attainable" in card:
        tiles["of the attainable profit"] = show(card["share_of_attainable"], ".0%")
    page.tiles(tiles)
    alt = "Cumulative daily profit of the ensemble, and of taking every trade"
    page.plot(lambda axes: plots.plot_profit(axes, trades), alt, 3.4)
    if card["daily_excess_profit"]:
        low, mean, high = card["daily_excess_profit"]
        page.text(
            f"Profit above trading at random at the same rate: {mean:.3g} a day (95% interval "
            f"{low:.3g} to {high:.3g}). Taking every trade has a utility of "
            f"{card['utility_of_all_trades']:,.2f}."
        )


def add_luck(page: Page, luck: dict[str, Any] | None) -> None:
    if luck:
        page.heading("Luck, counted")
        page.text(describe_luck(luck))


def add_serving(page: Page, metrics: dict[str, Any], seconds: np.ndarray | None) -> None:
    if seconds is None:
        page.text("There is no bundle: the scores come from the frameworks, and nothing was timed.")
        return
    page.heading("Latency")
    page.text(describe_latency(metrics["latency"]))
    is_batched = "step_rows" in metrics["latency"]
    unit = "step" if is_batched else "row"
    alt = f"A histogram of the engine's time for each {unit}"
    page.plot(lambda axes: plots.plot_latency(axes, seconds, unit), alt, 2.0)
    if metrics["parity"]:
        page.heading("Parity")
        page.text(describe_parity(metrics["parity"], is_batched))


def figures(card: dict[str, Any]) -> dict[str, str]:
    """A scorecard as the cells of a table's row."""
    if "r2" in card:
        low, high = card["r2_interval"] or (None, None)
        return {
            "R²": show(card["r2"], ".4f"),
            "95% interval": f"{show(low, '.4f')} to {show(high, '.4f')}",
            "Skill p": show(card["r2_p_value"], ".3f"),
        }
    return {
        "Utility": show(card["utility"], ",.2f"),
        "Profit": show(card["profit"], ",.2f"),
        "Traded": show(card["trade_rate"], ".0%"),
        "AUC": show(card["auc"], ".3f"),
        "Skill p": show(card["skill_p_value"], ".3f"),
    }


def _add_folds(page: Page, metrics: dict[str, Any]) -> None:
    cards = {str(number): card for number, card in enumerate(metrics["folds"], start=1)}
    cards["all"] = metrics["out_of_fold"]
    page.heading("Folds")
    frozen = " From here on, R² and luck are without updates." * bool(metrics.get("online"))
    gap = metrics["bundle"]["gap"]
    page.text(f"Each part is {gap} days behind the one before it.{frozen}", quiet=True)
    alt = "The days that each fold and the bundle used"
    page.plot(lambda axes: plots.plot_days(axes, metrics), alt, 0.8 + 0.3 * len(cards))
    page.table(
        {"Fold": name, "Validation days": f"{c['first_day']} to {c['last_day']}", **figures(c)}
        for name, c in cards.items()
    )


def _add_members(page: Page, metrics: dict[str, Any]) -> None:
    bundle = metrics["bundle"]
    page.heading("Members")
    page.table(
        {"Family, alone and out of fold": family, **figures(card)}
        for family, card in metrics["families"].items()
    )
    page.table(
        {
            "In the bundle": member["name"],
            "Training rows": member["n_rows"],
            "Epochs or rounds": member["rounds"],
            "Seconds to train": show(member["seconds"], ".1f"),
        }
        for member in metrics["members"]
    )
    if "r2" in metrics["out_of_fold"]:
        return
    text = (
        f"A row is traded when its blended score is at least {bundle['threshold']:.4g} and its "
        "weight is above zero."
    )
    if (share := bundle["busy_share"]) is not None:
        text += f" The models for busy rows answered {share:.1%} of the replayed rows."
    page.text(text)
