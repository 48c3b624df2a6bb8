"""A run in a few lines."""

from typing import Any

from nextrow.kaggle.timing import describe_latency
from nextrow.metrics.luck import describe_luck
from nextrow.metrics.r2 import describe_r2
from nextrow.metrics.scorecard import verdict


def headline(metrics: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The figures that a run is judged by, and what they are called."""
    holdout = metrics["holdout"]
    return ("Hold-out", holdout) if holdout else ("Out of fold", metrics["out_of_fold"])


def describe_data(data: dict[str, Any]) -> str:
    label = " (synthetic)" if data["synthetic"] else ""
    sizes = f"{data['n_rows']:,} rows, {data['n_days']:,} days, {data['n_features']} features"
    return f"{data['name']}{label}: {sizes}"


def describe_parity(parity: dict[str, Any], is_batched: bool = False) -> str:
    within = f"are within {parity['max_score_diff']:.1e} of the frameworks'."
    if is_batched:
        return f"Over {parity['n_rows']:,} rows, the engine's frozen predictions {within}"
    return (
        f"{parity['action_mismatches']} mismatched actions in {parity['n_rows']:,} rows; the "
        f"engine's scores {within}"
    )


def describe_spans(spans: dict[str, Any]) -> str:
    return (
        f"Over {len(spans['each'])} spans of 25 days that the bundle was trained on, the utility "
        f"has a mean of {spans['mean']:,.2f} and a standard deviation of {spans['std']:,.2f}."
    )


def describe_selection(selection: dict[str, Any]) -> str:
    members = ", ".join(f"{size} of {name}" for name, size in selection["members"].items())
    budget = f"a budget of {selection['budget_us']:g}" if selection["budget_us"] else "no budget"
    return (
        f"{members}; keep {selection['keep']:g}, threshold {selection['threshold']:.4g}. Out of "
        f"fold it has a utility of {selection['utility']:,.2f}, at "
        f"{selection['microseconds']:,.1f} µs a row with {budget}."
    )


def describe_online(online: dict[str, Any]) -> str:
    chance = "too few days to test" if online["p_value"] is None else f"p = {online['p_value']:.2g}"
    best = (
        f"The folds' best of {len(online['tried'])} settings, a half-life of "
        f"{online['half_life']:g} days and a ridge of {online['ridge']:,.10g} rows, changed "
        f"their R² by {online['gain']:+.4f} ({chance})."
    )
    if online["used"]:
        return f"{best} The bundle learns that way from each day's labels."
    return f"{best} That is no clear gain, so the bundle stays frozen."


def _describe_card(card: dict[str, Any]) -> str:
    if "r2" in card:
        best = card.get("attainable_r2")
        return describe_r2(card) + ("" if best is None else f"; the truth scores {best:.4f}")
    figures = (
        f"utility {card['utility']:,.2f}, profit {card['profit']:,.2f} (taking every trade: "
        f"{card['profit_of_all_trades']:,.2f})"
    )
    if card["auc"] is not None:
        figures += f", AUC {card['auc']:.3f}"
    if "share_of_attainable" in card:
        figures += f", {card['share_of_attainable']:.0%} of the attainable profit"
    return figures


def summary_of(metrics: dict[str, Any]) -> list[tuple[str, str]]:
    label, card = headline(metrics)
    entries = [
        ("Data", describe_data(metrics["data"])),
        *(("Note", note) for note in metrics["data"]["notes"]),
        (label, f"days {card['first_day']}-{card['last_day']}: {_describe_card(card)}"),
        ("Verdict", verdict(card)),
    ]
    if selection := metrics.get("selection"):
        entries.append(("Selected", describe_selection(selection)))
    if online := metrics.get("online"):
        entries.append(("Updates", describe_online(online)))
    if (luck := metrics.get("luck")) and luck["n_trials"] > 1:
        entries.append(("Luck", describe_luck(luck)))
    if spans := metrics.get("in_sample_spans"):
        entries.append(("In sample", describe_spans(spans)))
    if metrics["latency"]:
        entries.append(("Latency", describe_latency(metrics["latency"])))
    if metrics["parity"]:
        entries.append(("Parity", describe_parity(metrics["parity"], "r2" in card)))
    return entries
