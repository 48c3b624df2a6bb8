"""A run in a few lines."""

from nextrow.metrics.card import Card
from nextrow.metrics.skill import SIGNIFICANCE
from nextrow.report.result import Summary
from nextrow.report.run_record import Baseline, RunRecord, Selection, Spans, UpdatesChoice


def describe_baseline(baseline: Baseline, card: Card) -> str:
    linear, p_value = baseline.card, baseline.p_value
    text = f"Ridge regression on the given features has {card.title} {card.shown(linear.score)}."
    if card.score is None or linear.score is None:
        return text
    lead = (card.score - linear.score) * (1 if card.higher_is_better else -1)
    if lead <= 0:
        return f"{text} The ensemble is {'behind' if lead else 'level with'} it."
    size = "more" if p_value is not None and p_value < SIGNIFICANCE else "no more"
    how = "" if p_value is None else f", by {size} than luck explains"
    return f"{text} The ensemble is ahead of it{how} ({_odds(p_value)})."


def describe_weights(weights: dict[str, float]) -> str:
    total = sum(weights.values())
    return ", ".join(f"{family} {weight / total:.0%}" for family, weight in weights.items())


def describe_spans(spans: Spans) -> str:
    card = spans.each[0]
    return (
        f"Over {len(spans.each)} spans of {card.n_days} days that the bundle was trained on, the "
        f"{card.title} has a mean of {card.shown(spans.mean)} and a standard deviation of "
        f"{card.shown(spans.std)}."
    )


def describe_selection(selection: Selection) -> str:
    members = ", ".join(f"{size} of {name}" for name, size in selection.members.items())
    budget = f"a budget of {selection.budget_us:g}" if selection.budget_us else "no budget"
    text = (
        f"{members}; keep {selection.keep:g}. Out of fold its {selection.chosen_by} is "
        f"{selection.score:,.4g}, at {selection.microseconds:,.1f} µs a row with {budget}."
    )
    if selection.is_plain:
        return f"{text} This is the plain blend: no choice beat it ({_odds(selection.p_value)})."
    if selection.p_value is not None:
        return f"{text} Choosing on earlier days beat the plain blend ({_odds(selection.p_value)})."
    return text


def describe_online(online: UpdatesChoice, title: str) -> str:
    text = f"The folds' best of {len(online.tried)} settings is {online.describe()}."
    if online.judged_gain is not None:
        text += (
            f" Chosen each day from the days before it, updates gained {online.judged_gain:+.2g} "
            f"in {title} ({_odds(online.p_value)})."
        )
    if online.used:
        return f"{text} The bundle learns that way as labels arrive."
    return f"{text} That is no clear gain, so the bundle stays frozen."


def summary_of(record: RunRecord) -> Summary:
    label, card = record.headline
    entries = [
        ("Data", record.data.describe()),
        *(("Note", note) for note in record.data.notes),
        (label, f"days {card.first_day}-{card.last_day}: {card.describe()}"),
        ("Verdict", card.verdict()),
    ]
    if record.baseline:
        entries.append(("Baseline", describe_baseline(record.baseline, card)))
    if record.signal and record.signal.portfolio:
        entries.append(("Long-short", record.signal.portfolio.describe()))
    if record.selection:
        entries.append(("Selected", describe_selection(record.selection)))
    if record.online:
        entries.append(("Updates", describe_online(record.online, card.title)))
    if record.luck and record.luck.n_trials > 1:
        entries.append(("Luck", record.luck.describe()))
    if record.in_sample_spans:
        entries.append(("In sample", describe_spans(record.in_sample_spans)))
    if record.bundle and record.bundle.weights:
        entries.append(("Weights", describe_weights(record.bundle.weights)))
    if record.outside:
        entries.append(("Libraries", record.outside.describe()))
    if record.latency:
        entries.append(("Latency", record.latency.describe()))
    if record.parity:
        entries.append(("Parity", record.parity.describe()))
    return entries


def _odds(p_value: float | None) -> str:
    return "too few days to test" if p_value is None else f"p = {p_value:.2g}"
