"""Latency, and what it means under a competition's time limit."""

from typing import Any

import numpy as np

from nextrow.engine.errors import NextrowError
from nextrow.kaggle.competition import BATCHES, ROWS, Contest


def latency_card(seconds: np.ndarray, n_batched_rows: int = 0) -> dict[str, Any]:
    """Summarise the time that each row took, or each time step of this many rows in all."""
    p50, p99 = np.percentile(seconds, [50, 99])
    card = {
        "p50_us": float(p50) * 1e6,
        "p99_us": float(p99) * 1e6,
        "mean_us": float(seconds.mean()) * 1e6,
    }
    if n_batched_rows:
        card |= {
            "slowest_us": float(seconds.max()) * 1e6,
            "step_rows": n_batched_rows / len(seconds),
        }
    contest = BATCHES if n_batched_rows else ROWS
    hours = projected_hours(card, contest)
    return card | {
        "projected_hours": hours,
        "limit_hours": contest.limit_hours,
        "fits_limit": hours <= contest.limit_hours,
    }


def projected_hours(card: dict[str, Any], contest: Contest) -> float:
    return (_seconds_a_row(card) + contest.api_seconds) * contest.n_rows / 3600


def require_in_time(card: dict[str, Any], startup_seconds: float, contest: Contest) -> float:
    """The hours that the hidden test would take. Raises if they pass its limit."""
    hours, limit = projected_hours(card, contest) + startup_seconds / 3600, contest.limit_hours
    if hours > limit:
        added = f", and Kaggle adds {1e3 * contest.api_seconds:g}" * bool(contest.api_seconds)
        raise NextrowError(
            f"{contest.n_rows:,} rows would take {hours:.2f} h, which is {hours - limit:.2f} h "
            f"({hours / limit - 1:.0%}) over the limit of {limit:g} h. A row takes "
            f"{1e3 * _seconds_a_row(card):.2f} ms{added}; use fewer or smaller members"
        )
    return hours


def describe_latency(card: dict[str, Any]) -> str:
    unit, contest = (
        (f"step of {card['step_rows']:.0f} rows", BATCHES) if "step_rows" in card else ("row", ROWS)
    )
    slowest = f"; the slowest took {card['slowest_us'] / 1e6:.2g} s" if "step_rows" in card else ""
    return (
        f"p50 {card['p50_us']:,.0f} µs, p99 {card['p99_us']:,.0f} µs a {unit}{slowest}. "
        f"{contest.n_rows / 1e6:g}M rows would take {card['projected_hours']:.2f} h "
        f"{describe_overhead(contest)}: {'within' if card['fits_limit'] else 'OVER'} the "
        f"{contest.limit_hours} h limit."
    )


def describe_overhead(contest: Contest) -> str:
    if contest.api_seconds:
        return f"with Kaggle's own {1e3 * contest.api_seconds:g} ms a row"
    return "before Kaggle's own overhead"


def _seconds_a_row(card: dict[str, Any]) -> float:
    return card["mean_us"] / 1e6 / card.get("step_rows", 1)
