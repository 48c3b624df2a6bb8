"""The report of a run."""

import json
from typing import Any

import numpy as np

from nextrow.experiment.summary import describe_data, describe_parity, describe_spans, headline
from nextrow.kaggle.timing import describe_latency
from nextrow.report import plots
from nextrow.report.page import Page, show
from nextrow.validation.luck import describe_luck
from nextrow.validation.scorecard import verdict
from nextrow.validation.skill import SIGNIFICANCE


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
    p_value = card["skill_p_value"]
    has_skill = p_value is not None and p_value < SIGNIFICANCE and card["profit"] > 0
    page.verdict(verdict(card), good=has_skill)
    page.heading(f"{label}: days {card['first_day']} to {card['last_day']}")
    page.text(
        f"Nothing was trained or chosen on these {card['n_days']} days."
        if metrics["holdout"]
        else "There is no hold-out. These figures come from each fold's own models; the bundle "
        "has seen every day.",
        quiet=True,
    )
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
    alt = "A histogram of the engine's time for each row of positive weight"
    page.plot(lambda axes: plots.plot_latency(axes, seconds), alt, 2.0)
    if metrics["parity"]:
        page.heading("Parity")
        page.text(describe_parity(metrics["parity"]))


def figures(card: dict[str, Any]) -> dict[str, str]:
    """A scorecard as the cells of a table's row."""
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
    page.text(f"Each part is {metrics['bundle']['gap']} days behind the one before it.", quiet=True)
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
    text = (
        f"A row is traded when its blended score is at least {bundle['threshold']:.4g} and its "
        "weight is above zero."
    )
    if (share := bundle["busy_share"]) is not None:
        text += f" The models for busy rows answered {share:.1%} of the replayed rows."
    page.text(text)
