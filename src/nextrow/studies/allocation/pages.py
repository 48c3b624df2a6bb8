"""The study's summary and report."""

import json
from typing import Any

import numpy as np

from nextrow.report.page import Page, show
from nextrow.studies.allocation import plots
from nextrow.studies.allocation.panel import EntityPanel

Metrics = dict[str, Any]

_RULES = {"mean": "mean of best allocations", "ramp": "ramp", "hard": "hard top rows"}
_BASELINES = {
    "peers_alone": "the peers alone",
    "nearest_paths": "five nearest paths",
    "interpolation": "interpolation",
    "last_known": "the last known value",
    "raw_columns": "the learner on raw columns",
}
_PATTERN = {
    "label_just_before": "label in the period before",
    "later_label": "a later label",
    "no_labelled_peer": "no label in their period",
}


def summary_of(metrics: Metrics) -> list[tuple[str, str]]:
    lines = [("Data", _describe_data(metrics)), ("Forecast", _verdict(metrics)[0])]
    if metrics["validation"]:
        rules, rule = metrics["validation"]["rules"], metrics["options"]["rule"]
        scores = [f"{rules[r]['score']:.4g} by the {r} rule" for r in dict.fromkeys([rule, *rules])]
        lines.append(("Score", ", ".join(scores) + "; lower is better"))
    lines.append(("Allocation", _describe_allocation(metrics)))
    return lines + [("Note", note) for note in _notes(metrics)]


def score_rows(metrics: Metrics) -> list[dict[str, Any]]:
    """The ensemble under each rule, and each baseline under the hard rule."""
    validation = metrics["validation"]
    cards = [("ensemble", _RULES[rule], card) for rule, card in validation["rules"].items()]
    cards += [
        (_BASELINES[name], _RULES["hard"], card) for name, card in validation["baselines"].items()
    ]
    return [
        {
            "forecast": forecast,
            "allocation": rule,
            "RMSE": card["rmse"],
            "allocation RMSE": card["allocation_rmse"],
            "score": card["score"],
            "gain lost": card["gain_lost"] / abs(card["gain_possible"] or np.nan),
        }
        for forecast, rule, card in cards
    ]


def errors_by_draw(metrics: Metrics) -> dict[str, list[float]]:
    """Each draw's RMSE, for the ensemble and for each baseline."""
    draws = metrics["validation"]["draws"]
    return {"ensemble": [draw["rules"]["hard"]["rmse"] for draw in draws]} | {
        label: [draw["baselines"][name]["rmse"] for draw in draws]
        for name, label in _BASELINES.items()
    }


def make_page(
    metrics: Metrics,
    panel: EntityPanel,
    filled: np.ndarray,
    gains: np.ndarray,
    allocation: np.ndarray,
    hidden: list[dict[str, np.ndarray]],
) -> Page:
    page = Page("Forecast and allocation", _describe_data(metrics))
    verdict, is_good = _verdict(metrics)
    page.verdict(verdict, good=is_good)
    for note in _notes(metrics):
        page.text(note)
    if metrics["validation"]:
        _add_validation(page, metrics, hidden)

    page.heading("The submission")
    page.text(_describe_allocation(metrics))
    protected = panel.protected[panel.test]
    page.plot(
        lambda axes: plots.plot_allocation(axes, gains, allocation, protected), "Units by rank", 2.6
    )

    def draw_panel(axes: Any) -> None:
        plots.plot_pattern(axes[0], panel)
        plots.plot_paths(axes[1], panel, filled)

    page.plot(
        draw_panel, "The panel's labels and test rows, and some entities' paths", 3.2, ncols=2
    )
    weights = ", ".join(f"{name} {weight:.2f}" for name, weight in metrics["weights"].items())
    page.text(
        f"Labels are grey, and test rows orange. By the last period, the pooled models had earned "
        f"these weights: {weights}. The peers add what the period's own labels show.",
        quiet=True,
    )
    page.details("Options", json.dumps(metrics["options"], indent=1))
    return page


def _add_validation(page: Page, metrics: Metrics, hidden: list[dict[str, np.ndarray]]) -> None:
    validation, options = metrics["validation"], metrics["options"]
    card, draws = validation["rules"][options["rule"]], validation["draws"]
    page.tiles(
        {"score": card["score"], "RMSE": card["rmse"], "allocation RMSE": card["allocation_rmse"]}
    )
    page.heading("On hidden labels")
    page.table(score_rows(metrics), {"allocation RMSE": ".3g", "gain lost": ".3%"})
    page.text(
        f"Means over {len(draws)} draws of about {validation['n_rows']:,.0f} rows, with the budget "
        f"scaled to them. The score is 0.8 x RMSE + 0.2 x {options['error_weight']:g} x allocation "
        "RMSE, which is measured against the best allocation for the true labels. Gain lost is a "
        "share of that allocation's gain. Interpolation and the learner on raw columns always see "
        "later labels.",
        quiet=True,
    )

    def draw_errors(axes: Any) -> None:
        plots.plot_draws(axes[0], errors_by_draw(metrics))
        pairs = (np.concatenate([rows[key] for rows in hidden]) for key in ("truth", "predicted"))
        plots.plot_hidden(axes[1], *pairs)

    page.plot(draw_errors, "Errors by draw, and predictions against hidden labels", 3.0, ncols=2)
    rounds = ", ".join(f"{error:.4g}" for error in validation["round_rmse"])
    page.text(f"RMSE after each refill round: {rounds}.")
    page.heading("Are the hidden rows like the test rows?")
    patterns = {"test": metrics["data"]["pattern"], "hidden": validation["pattern"]}
    page.table(
        [
            {"rows": rows, **{_PATTERN[k]: share for k, share in shares.items()}}
            for rows, shares in patterns.items()
        ],
        dict.fromkeys(_PATTERN.values(), ".0%"),
    )


def _verdict(metrics: Metrics) -> tuple[str, bool]:
    validation, options = metrics["validation"], metrics["options"]
    if not validation:
        cause = (
            "no labels can be hidden that way" if options["draws"] else "no draws were asked for"
        )
        return f"Not validated: {cause}.", False
    rival = "interpolation" if options["look_ahead"] else "last_known"
    ours, theirs = validation["rules"]["hard"]["rmse"], validation["baselines"][rival]["rmse"]
    draws = validation["draws"]
    n_wins = sum(d["rules"]["hard"]["rmse"] < d["baselines"][rival]["rmse"] for d in draws)
    how = "in the test rows' pattern" if options["masking"] == "pattern" else "at random"
    is_better = ours < theirs and n_wins > len(draws) / 2
    return (
        f"On labels hidden {how}, RMSE is {ours:.4g}, against {theirs:.4g} for "
        f"{_BASELINES[rival]}, and lower in {n_wins} of {len(draws)} draws."
        + ("" if is_better else " The ensemble does not beat that baseline.")
    ), is_better


def _describe_data(metrics: Metrics) -> str:
    data = metrics["data"]
    return "SYNTHETIC: " * data["synthetic"] + data["rows"]


def _describe_allocation(metrics: Metrics) -> str:
    facts, options = metrics["allocation"], metrics["options"]
    # A soft allocation stays a hair under the budget, and should read as all of it.
    total = float(f"{facts['total']:.9g}")
    text = (
        f"{show(total)} of {show(options['budget'])} units by the {options['rule']} rule; "
        f"{facts['n_full_rows']:,} rows get the cap of {show(options['cap'])}, and "
        f"{facts['n_empty_rows']:,} get nothing."
    )
    if not facts["floor"]:
        return text
    return (
        f"{text} The {facts['n_protected_rows']:,} rows that the floor covers get "
        f"{show(facts['protected_total'])}, and need {show(facts['floor'])}."
    )


def _notes(metrics: Metrics) -> list[str]:
    notes, n_new = (
        list(metrics["data"]["notes"]),
        metrics["data"]["n_rows_without_history"],
    )
    if metrics["options"]["look_ahead"]:
        notes.append("Later rows were used, so these figures do not hold for a forecast.")
    if n_new:
        notes.append(
            f"{n_new:,} test rows are of entities with no label, and rest on features alone."
        )
    return notes
