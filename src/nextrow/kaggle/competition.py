"""Facts of the two competitions: that of 2020 with single rows, and that of 2024 with batches."""

from typing import NamedTuple


class Contest(NamedTuple):
    """`n_rows` is the hidden test's size, and `api_seconds` what Kaggle itself takes for a row."""

    slug: str
    n_rows: int
    limit_hours: float
    api_seconds: float
    submission: str
    features: tuple[str, ...]


_OF_2020 = tuple(f"feature_{j}" for j in range(130))
_OF_2024 = tuple(f"feature_{j:02}" for j in range(79))
ROWS = Contest("jane-street-market-prediction", 1_100_000, 5, 0.003, "submission.csv", _OF_2020)
# The time that Kaggle's relay takes for a batch is not known, and so is not counted.
BATCHES = Contest(
    "jane-street-real-time-market-data-forecasting", 4_500_000, 8, 0, "submission.parquet", _OF_2024
)
START_SECONDS, CALL_SECONDS = 15 * 60, 60


def contest_of(is_batched: bool) -> Contest:
    return BATCHES if is_batched else ROWS
