"""Latency, and what it means under the competition's time limit."""

from typing import Any

import numpy as np

from nextrow.kaggle.competition import API_SECONDS_A_ROW, LIMIT_HOURS, TEST_ROWS


def projected_hours(seconds_a_row: float, n_rows: int = TEST_ROWS) -> float:
    return (seconds_a_row + API_SECONDS_A_ROW) * n_rows / 3600


def latency_card(seconds: np.ndarray) -> dict[str, Any]:
    """Summarise the time that each row took."""
    p50, p99 = np.percentile(seconds, [50, 99])
    hours = projected_hours(float(seconds.mean()))
    return {
        "p50_us": float(p50) * 1e6,
        "p99_us": float(p99) * 1e6,
        "mean_us": float(seconds.mean()) * 1e6,
        "projected_hours": hours,
        "limit_hours": LIMIT_HOURS,
        "fits_limit": hours <= LIMIT_HOURS,
    }


def describe_latency(card: dict[str, Any]) -> str:
    outcome = "within" if card["fits_limit"] else "OVER"
    return (
        f"p50 {card['p50_us']:,.0f} µs, p99 {card['p99_us']:,.0f} µs a row. 1.1M rows would take "
        f"{card['projected_hours']:.2f} h with Kaggle's own 3 ms a row: {outcome} the "
        f"{LIMIT_HOURS} h limit."
    )
