"""How long answers take, and what that means under a competition's time limit."""

from typing import NamedTuple, Self

import numpy as np

from nextrow.records import Record


class TimeLimit(NamedTuple):
    """A hidden test's size, its limit, and the seconds that Kaggle itself takes for a row."""

    n_rows: int
    hours: float
    api_seconds: float = 0.0

    def describe_overhead(self) -> str:
        if self.api_seconds:
            return f"with Kaggle's own {1e3 * self.api_seconds:g} ms a row"
        return "before Kaggle's own overhead"


class Latency(Record):
    """The time of one call, which answers `step_rows` rows on average."""

    p50_us: float
    p99_us: float
    mean_us: float
    slowest_us: float | None = None
    step_rows: float = 1.0
    limit: TimeLimit | None = None
    projected_hours: float | None = None
    limit_hours: float | None = None
    fits_limit: bool | None = None

    @classmethod
    def of(cls, seconds: np.ndarray, n_rows: int = 0, limit: TimeLimit | None = None) -> Self:
        """From the time of each call. By default, each answered one row."""
        p50, p99, slowest = 1e6 * np.percentile(seconds, [50, 99, 100])
        latency = cls(
            p50_us=p50,
            p99_us=p99,
            mean_us=1e6 * seconds.mean(),
            slowest_us=slowest,
            step_rows=n_rows / len(seconds) or 1.0,
        )
        return latency.under(limit) if limit else latency

    @property
    def unit(self) -> str:
        return "row" if self.step_rows == 1 else "step"

    @property
    def seconds_a_row(self) -> float:
        return self.mean_us / 1e6 / self.step_rows

    def under(self, limit: TimeLimit) -> Self:
        """With the hours that this hidden test would take."""
        hours = (self.seconds_a_row + limit.api_seconds) * limit.n_rows / 3600
        projection = {"projected_hours": hours, "fits_limit": hours <= limit.hours}
        return self.model_copy(update={"limit": limit, "limit_hours": limit.hours, **projection})

    def describe(self) -> str:
        text = f"p50 {self.p50_us:,.0f} µs, p99 {self.p99_us:,.0f} µs a {self.unit}"
        if self.step_rows != 1 and self.slowest_us:
            text += f" of {self.step_rows:.0f} rows; the slowest took {self.slowest_us / 1e6:.2g} s"
        if self.limit is None:
            return f"{text}."
        n_rows = self.limit.n_rows
        return (
            f"{text}. {f'{n_rows / 1e6:g}M' if n_rows >= 1e6 else f'{n_rows:,}'} rows would take "
            f"{self.projected_hours:.2f} h {self.limit.describe_overhead()}: "
            f"{'within' if self.fits_limit else 'OVER'} the {self.limit.hours:g} h limit."
        )
