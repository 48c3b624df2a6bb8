"""What a run and a check say: the summary and the HTML report."""

import json
import math
from typing import Any

import numpy as np

from nextrow.metrics.skill import SIGNIFICANCE, least_days
from nextrow.report.page import Page, show
from nextrow.studies.eras import plots
from nextrow.studies.eras.losses import COIN_LOSS
from nextrow.studies.eras.panel import EraTable
from nextrow.studies.eras.resemblance import LEAST_DISTANCE, MOST_CORRELATION, MOST_DISCORD

Metrics = dict[str, Any]

_TESTED = {"corr": "CORR", "neutral_corr": "neutral CORR"}
_MOST_DENSITIES, _DENSITIES_A_ROW = 21, 7
_OUTCOMES = {True: "Passed", False: "FAILED", None: "Not judged"}
_FORMS = {"log loss": ".5f", "consistency": ".0%", "CORR": ".4f", "t": ".1f"}
_FORMS |= {"log loss, all eras": ".5f", "consistency, all eras": ".0%"}


def summary(metrics: Metrics) -> list[tuple[str, str]]:
    lines = [("Data", f"{metrics['data']['rows']}.")]
    if "steps" in metrics:
        lines.append(("Method", _method(metrics)))
    lines += _criteria(metrics)
    if metrics["validation"]:
        scores = _scores(metrics["validation"]).items()
        lines.append(("Today", ", ".join(f"{name} {value}" for name, value in scores) + "."))
    lines.append(("Verdict", _verdict(metrics)[0]))
    return lines + [("Note", note) for note in metrics["notes"]]


def check_page(name: str, metrics: Metrics) -> Page:
    return _judgement(Page(f"Check of {name}", metrics["data"]["rows"]), metrics)


def run_page(metrics: Metrics, panel: EraTable, train: np.ndarray) -> Page:
    page = _judgement(Page("Era tournament", metrics["data"]["rows"]), metrics)
    _add_steps(page, metrics)

    if trials := metrics["trials"]:
        page.heading("The search")
        page.text("Trial 1 has the settings as given. All are scored on the stopping eras alone.")
        page.table(
            ({"trial": n, **trial} for n, trial in enumerate(trials, 1)), {"log_loss": ".5f"}
        )

    page.heading("The features")
    names = list(metrics["mining"]["importance"])[:_MOST_DENSITIES]
    n_rows = math.ceil(len(names) / _DENSITIES_A_ROW)
    page.text("On the training eras, with the most important first.", quiet=True)
    page.plot(
        lambda grid: plots.plot_densities(grid, panel, train, names),
        "Densities of the features, by target",
        0.4 + 1.2 * n_rows,
        nrows=n_rows,
        ncols=_DENSITIES_A_ROW,
    )

    def draw_pair(pair: Any) -> None:
        plots.plot_correlations(pair[0], panel, train)
        plots.plot_importance(pair[1], metrics)

    page.plot(draw_pair, "Correlations and importance of the features", 3.8, ncols=2)

    page.heading("Mined terms")
    mining = metrics["mining"]
    page.text(
        "A decision tree, XGBoost trees of depth 1 to 5 and a screen of all pairs propose them. "
        f"One is used if its t statistic is beyond {mining['least_t']:.1f}, which noise does at "
        "most one time in 20."
    )
    page.table(
        (
            row | {"used": "yes" if row["term"] in mining["terms"] else "no"}
            for row in mining["ranked"]
        ),
        _FORMS,
    )

    if selection := metrics["selection"]:
        page.heading("Adversarial selection")
        page.text(
            f"Neighbours tell training rows from the tournament's with an out-of-fold AUC of "
            f"{selection['auc']:.2f}, where 0.5 means that they look alike. "
            f"{selection['n_kept']:,} of {selection['n_rows']:,} training rows stay."
        )
        page.plot(lambda axes: plots.plot_selection(axes, metrics), "Scores of the rows", 2.6)
    page.details("Settings", json.dumps(metrics["config"], indent=1))
    return page


def _judgement(page: Page, metrics: Metrics) -> Page:
    verdict, is_good = _verdict(metrics)
    page.verdict(verdict, good=is_good)
    card = metrics["validation"]
    if card:
        early = {"log loss": f"{card['log_loss']:.5f}", "consistency": f"{card['consistency']:.0%}"}
        page.tiles(early | _scores(card))
    for note in metrics["notes"]:
        page.text(note, quiet=True)
    page.heading("The 2017 criteria")
    for name, text in _criteria(metrics):
        page.text(f"{name}. {text}")
    if len(metrics["originality"]) > 1:
        page.table(
            {
                "against": other["name"],
                "ids": other["n_ids"],
                "correlation": other["correlation"],
                "KS": other["ks"],
                "originality": _OUTCOMES[other["passed"]],
            }
            for other in metrics["originality"]
        )
    if card:
        page.heading("Era by era")
        page.plot(lambda pair: plots.plot_eras(pair, metrics), "Each era's scores", 4, nrows=2)
    return page


def _add_steps(page: Page, metrics: Metrics) -> None:
    eras, rows = metrics["eras"], []
    page.heading("Step by step")
    page.text(
        f"Each step adds to the one before, and the last is the submission. Training has eras "
        f"{_span(eras['train'])}, and the scores are on eras {_span(eras['scored'])}, after a gap "
        f"of {eras['gap']}."
    )
    for step in metrics["steps"]:
        scored, everything = step["scored"], step["all_validation"]
        row = {"step": step["name"], "rows": step["n_rows"], "inputs": step["n_inputs"]}
        row |= {"log loss": scored["log_loss"], "consistency": scored["consistency"]}
        row["CORR"] = scored["corr"]
        if eras["added"] and not everything["in_sample"]:
            row["log loss, all eras"] = everything["log_loss"]
            row["consistency, all eras"] = everything["consistency"]
        rows.append(row)
    page.table(rows, _FORMS)
    if eras["added"]:
        page.text(
            f"The last step trains on the worst of eras {_span(eras['addable'])}: "
            f"{', '.join(map(str, eras['added']))}. Over all validation eras its consistency would "
            f"read {everything['consistency']:.0%}, but that figure is in sample."
        )


def _method(metrics: Metrics) -> str:
    terms, selection, added = (
        metrics["mining"]["terms"],
        metrics["selection"],
        metrics["eras"]["added"],
    )
    more = f" and {len(terms) - 3} more" if len(terms) > 3 else ""
    parts = [f"{metrics['config']['model']['kind']} on {metrics['data']['target']}."]
    parts += [f"The best of {len(metrics['trials'])} trials."] * bool(metrics["trials"])
    parts.append(f"Mined terms: {', '.join(terms[:3]) or 'none'}{more}.")
    if selection:
        parts.append(f"Kept {selection['n_kept'] / selection['n_rows']:.0%} of the training rows.")
    if added:
        parts.append(f"Added {len(added)} of validation eras {_span(metrics['eras']['addable'])}.")
    return " ".join(parts)


def _criteria(metrics: Metrics) -> list[tuple[str, str]]:
    card, others, concord = (metrics[key] for key in ("validation", "originality", "concordance"))
    texts = dict.fromkeys(
        ("log_loss", "consistency"), "it answers no validation row with a target."
    )
    texts["originality"] = "give other submissions with --against."
    texts["concordance"] = "it needs rows of two of validation, test and live."
    if card:
        eras = f"era{'s' * (card['n_eras'] > 1)} {_span([era['era'] for era in card['eras']])}"
        texts["log_loss"] = f"{card['log_loss']:.5f} on {eras}; ln 2 is {COIN_LOSS:.5f}."
        texts["consistency"] = (
            f"{card['n_eras_passed']} of {card['n_eras']} eras are below ln 2. It takes "
            f"{card['n_eras_needed']}, which a coin reaches {_chance(card['coin_is_consistent'])} "
            "of the time."
        )
    if others:
        other = min(others, key=lambda o: (o["passed"], -abs(o["correlation"] or 0)))
        texts["originality"] = (
            f"correlation {show(other['correlation'], '.3f')} and KS {other['ks']:.3f} against "
            f"{other['name']}{f', the closest of {len(others)}' * (len(others) > 1)}. They must "
            f"be at most {MOST_CORRELATION}, and above {LEAST_DISTANCE}."
        )
    if concord:
        texts["concordance"] = (
            f"{concord['score']:.3f}, which must be below {MOST_DISCORD}. Chance alone gives "
            f"about {show(concord['by_chance'], '.2f')} on this many rows."
        )
    return [
        (key.replace("_", " ").capitalize(), f"{_OUTCOMES[metrics['criteria'][key]]}: {text}")
        for key, text in texts.items()
    ]


def _scores(card: Metrics) -> dict[str, str]:
    forms = {
        "CORR": ("corr", ".4f"),
        "Sharpe": ("sharpe", ".2f"),
        "FNC": ("fnc", ".4f"),
        "MMC": ("mmc", ".4f"),
        "feature exposure": ("exposure", ".2f"),
    }
    if card["tested"] == "neutral_corr":
        neutral = {"neutral CORR": "neutral_corr", "neutral contribution": "neutral_contribution"}
        forms = {name: (key, ".4f") for name, key in neutral.items()} | forms
    return {name: show(card[key], form) for name, (key, form) in forms.items()}


def _verdict(metrics: Metrics) -> tuple[str, bool]:
    card, criteria = metrics["validation"], metrics["criteria"]
    p_value = card and card["skill_p_value"]
    has_skill = p_value is not None and p_value < SIGNIFICANCE
    if p_value is None:
        overlap = card["overlap"] if card else 1
        why = f", since each target spans {overlap} of them" * (overlap > 1)
        skill = f"Skill cannot be tested without {least_days(overlap)} eras that have a CORR{why}."
    else:
        found = "is above zero by more than luck" if has_skill else "shows no skill beyond luck"
        skill = f"Its {_TESTED[card['tested']]} {found} (p = {p_value:.2g})."
    if not metrics["data"]["is_binary"]:
        return f"{skill} The target is graded, so the 2017 criteria are only a guide.", has_skill
    failed = [key.replace("_", " ") for key, passed in criteria.items() if passed is False]
    n_judged = sum(passed is not None for passed in criteria.values())
    outcome = f"It fails {', '.join(failed)}." if failed else "It passes all four criteria."
    if not failed and n_judged < len(criteria):
        outcome = f"It fails no criterion, of the {n_judged} that could be judged."
    return f"{outcome} {skill}", has_skill and not failed


def _span(eras: list[int | str]) -> str:
    to = " to " if isinstance(eras[0], str) else "-"
    return f"{eras[0]}{to}{eras[-1]}" if len(eras) > 1 else str(eras[0])


def _chance(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"
