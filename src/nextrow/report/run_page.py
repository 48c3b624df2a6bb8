"""The report of a run."""

import json
from typing import NamedTuple

import numpy as np

from nextrow.metrics.card import Card
from nextrow.metrics.luck import Luck
from nextrow.metrics.metric import Metric
from nextrow.metrics.scored import Scored
from nextrow.report import plots
from nextrow.report.page import Page, show
from nextrow.report.run_record import BundleFacts, DataFacts, RunRecord, UpdatesChoice
from nextrow.report.run_summary import (
    describe_baseline,
    describe_online,
    describe_spans,
    describe_weights,
)
from nextrow.report.signal_page import SignalView, add_leanings, add_signal
from nextrow.report.training_curves import add_curves


class Headline(NamedTuple):
    """What lies behind a run's headline: its rows, and the seconds of each call to the engine."""

    metric: Metric
    rows: Scored
    frozen: Scored | None = None
    seconds: np.ndarray | None = None


def run_page(record: RunRecord, shown: Headline, view: SignalView) -> Page:
    page = page_about("nextrow run", record.data)
    add_headline(page, record, shown)
    add_signal(page, view)
    if spans := record.in_sample_spans:
        page.heading("In sample")
        page.text(
            f"{describe_spans(spans)} These figures flatter the bundle; read them only for how "
            "evenly it earns."
        )
        page.plot(lambda axes: plots.plot_spans(axes, spans), "The score of each span", 2.4)
    if record.online:
        _add_online(page, record.online, shown.metric.title)
    assert record.bundle is not None
    _add_folds(page, record, record.bundle.gap)
    add_luck(page, record.luck)
    _add_members(page, record, record.bundle)
    add_leanings(page, view.signal)
    add_curves(page, record.jobs)
    add_serving(page, record, shown.seconds)
    page.details("Config", json.dumps(record.config, indent=1))
    return page


def page_about(title: str, data: DataFacts) -> Page:
    planted = ["The signal was planted, so no figure here is a competition score."]
    return Page(title, " ".join([f"{data.describe()}.", *planted * data.synthetic, *data.notes]))


def add_headline(page: Page, record: RunRecord, shown: Headline) -> None:
    label, card = record.headline
    page.verdict(card.verdict(), good=card.shows_skill and not card.is_losing)
    page.heading(f"{label}: days {card.first_day} to {card.last_day}")
    page.text(
        f"Nothing was trained or chosen on these {card.n_days} days."
        + " The updates saw each label only once it was revealed." * (shown.frozen is not None)
        if record.holdout
        else "There is no hold-out. These figures come from each fold's own models; the bundle "
        "has seen every day.",
        quiet=True,
    )
    page.tiles(_tiles(card))
    if card.profit is not None:
        alt = "Cumulative daily profit of the ensemble, and of taking every trade"
        page.plot(lambda axes: plots.plot_trades(axes, shown.rows), alt, 3.4)
    elif card.score is not None:
        alt = f"The gain in {card.title} over no skill, added up day by day"
        page.plot(lambda axes: plots.plot_gains(axes, *shown[:3]), alt, 3.4)
    page.text(f"Over all these days: {card.describe()}.")
    if record.baseline:
        page.text(describe_baseline(record.baseline, card))
    if card.daily_excess_profit:
        low, mean, high = card.daily_excess_profit
        page.text(
            f"Profit above trading at random at the same rate: {mean:.3g} a day (95% interval "
            f"{low:.3g} to {high:.3g}). Taking every trade has a utility of "
            f"{card.utility_of_all_trades:,.2f}."
        )


def add_luck(page: Page, luck: Luck | None) -> None:
    if luck:
        page.heading("Luck, counted")
        page.text(luck.describe())


def add_serving(page: Page, record: RunRecord, seconds: np.ndarray | None) -> None:
    if seconds is None or record.latency is None:
        page.text("There is no bundle: the scores come from the frameworks, and nothing was timed.")
        return
    page.heading("Latency")
    page.text(record.latency.describe())
    if record.outside:
        page.text(record.outside.describe())
    unit = record.latency.unit
    alt = f"A histogram of the engine's time for each {unit}"
    page.plot(lambda axes: plots.plot_latency(axes, seconds, unit), alt, 2.0)
    if record.parity:
        page.heading("Parity")
        page.text(record.parity.describe())


def cells_of(card: Card) -> dict[str, str]:
    """A card as the cells of a table's row."""
    cells = {card.title: card.shown(card.score)}
    if card.score_interval:
        cells["95% interval"] = " to ".join(map(card.shown, card.score_interval))
    return cells | _trade_figures(card) | {"Skill p": show(card.skill_p_value, ".3f")}


def _tiles(card: Card) -> dict[str, str]:
    scores = {
        "without updates": card.frozen_score,
        "with no skill": None if card.higher_is_better else card.baseline,
        "for the planted truth": card.attainable_score,
    }
    tiles = {card.title: card.shown(card.score)}
    tiles |= {caption: card.shown(value) for caption, value in scores.items() if value is not None}
    return tiles | _trade_figures(card)


def _trade_figures(card: Card) -> dict[str, str]:
    figures = {
        "utility": (card.utility, ",.2f"),
        "profit": (card.profit, ",.2f"),
        "AUC": (card.auc, ".3f"),
        "rows traded": (card.trade_rate, ".0%"),
        "of the attainable profit": (card.share_of_attainable, ".0%"),
    }
    return {caption: show(*figure) for caption, figure in figures.items() if figure[0] is not None}


def _add_online(page: Page, online: UpdatesChoice, title: str) -> None:
    page.heading("Updates")
    page.text(describe_online(online, title))
    page.text(f"Each setting's gain in {title} over all the folds' days.", quiet=True)
    rows: dict[float | None, dict[str, str]] = {}
    for tried in (each for each in online.tried if each.kind == "linear"):
        name = "Linear correction: half-life in days"
        row = rows.setdefault(tried.half_life, {name: f"{tried.half_life:g}"})
        row[f"Ridge {tried.ridge:,.10g}"] = show(tried.gain, "+.2g")
    whole = [
        {"Update of the whole model": tried.describe(), "Gain": show(tried.gain, "+.2g")}
        for tried in online.tried
        if tried.kind != "linear"
    ]
    for table in filter(None, ([*rows.values()], whole)):
        page.table(table)


def _add_folds(page: Page, record: RunRecord, gap: int) -> None:
    cards: dict[str, Card] = {str(n): card for n, card in enumerate(record.folds, start=1)}
    cards["all"] = record.out_of_fold
    page.heading("Folds")
    frozen = " From here on, the figures are without updates." * bool(record.online)
    page.text(f"Each part is {gap} days behind the one before it.{frozen}", quiet=True)
    alt = "The days that each fold and the bundle used"
    page.plot(lambda axes: plots.plot_days(axes, record), alt, 0.8 + 0.3 * len(cards))
    page.table(
        {"Fold": name, "Validation days": f"{card.first_day} to {card.last_day}", **cells_of(card)}
        for name, card in cards.items()
    )


def _add_members(page: Page, record: RunRecord, bundle: BundleFacts) -> None:
    page.heading("Members")
    page.table(
        {"Family, alone and out of fold": family, **cells_of(card)}
        for family, card in record.families.items()
    )
    page.table(
        {
            "In the bundle": member.name,
            "Training rows": member.n_rows,
            "Epochs or rounds": member.rounds,
            "Seconds to train": show(member.seconds, ".1f"),
        }
        for member in record.members
    )
    if bundle.weights:
        page.text(f"The blend's weights: {describe_weights(bundle.weights)}.")
    if record.out_of_fold.trade_rate is not None:
        page.text(
            f"A row is traded when its blended score is at least {bundle.threshold:.4g} and its "
            "weight is above zero."
        )
    if bundle.scale != 1:
        page.text(f"The blend is multiplied by {bundle.scale:.3f}, to fit its out-of-fold labels.")
    if bundle.busy_share is not None:
        page.text(
            f"The models for busy rows answered {bundle.busy_share:.1%} of the replayed rows."
        )
