"""The record and the report of each feature's IC."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from nextrow.records import Record
from nextrow.report.page import Page, show
from nextrow.report.plots import BLUE, GREY, legend_above, literal, on_day_axis
from nextrow.report.result import Summary

N_PARTS = 4

_N_PLOTTED, _N_LINES, _N_NAMED = 25, 6, 3


class FeatureFacts(Record):
    """One feature on the training days. It has no `ic` if it never varies where it is ranked.

    Attributes
    ----------
    low, high : float
        The IC's 95% interval, which allows for correlated days and overlapping labels.
    is_clear : bool
        Whether the IC differs from zero, at a false discovery rate of 5% over all the features.
    by_part : list
        The IC in each quarter of the days.
    same_sign : float
        The share of days whose IC has the sign of the mean.
    twins : dict
        The rank correlation with each feature that is nearly the same.
    """

    name: str
    ic: float | None
    low: float | None = None
    high: float | None = None
    is_clear: bool
    by_part: list[float | None] = []  # noqa: RUF012
    same_sign: float | None = None
    missing: float
    twins: dict[str, float]


class ScreeningRecord(Record):
    data: str
    label: str
    days: tuple[int, int]
    n_rows: int
    is_by_step: bool
    notes: list[str]
    features: list[FeatureFacts]


def screening_report(
    record: ScreeningRecord, days: np.ndarray, daily: np.ndarray
) -> tuple[Page, Summary]:
    """`daily` has each day's IC, with a column for each of the record's features."""
    features, (first, last) = record.features, record.days
    basis = f"{record.n_rows:,} rows of the training days {first} to {last}, against {record.label}"
    page = Page("nextrow features", " ".join([f"{record.data}: {basis}.", *record.notes]))
    n_clear, n_twinned = sum(f.is_clear for f in features), sum(bool(f.twins) for f in features)
    verdict = (
        f"{n_clear} of {len(features)} features have an IC that luck does not explain, allowing "
        "for how many were looked at."
    )
    page.verdict(verdict, good=n_clear > 0)
    among = "the symbols of each time step" if record.is_by_step else "all the rows together"
    page.text(
        f"A feature's IC is its rank correlation with the label, among {among}. No label of the "
        "hold-out was read. A feature with no IC of its own can still help a model beside others."
    )
    if plotted := [f for f in features if f.ic is not None][:_N_PLOTTED]:
        page.heading("The strongest features")
        page.text("Each line is a 95% interval. Grey ones could be luck.", quiet=True)
        alt = "The IC of the strongest features, with intervals"
        page.plot(lambda axes: _plot_ics(axes, plotted), alt, 1 + 0.22 * len(plotted))
        page.heading("Over time")
        page.text("Each day's IC, added up. A steady feature draws a straight line.", quiet=True)
        alt = "The summed daily IC of the strongest features"
        page.plot(lambda axes: _plot_sums(axes, plotted[:_N_LINES], days, daily), alt)
    page.heading("Every feature")
    shares = dict.fromkeys(("Days of that sign", "Missing"), ".0%")
    page.table(map(_line, features), shares | {"IC": ".4f"})
    named = [f"{f.name} {f.ic:.3f} ({f.low:.3f} to {f.high:.3f})" for f in plotted[:_N_NAMED]]
    return page, [
        ("Rows", basis),
        ("Verdict", verdict),
        ("Strongest", ", ".join(named) or "No feature varies where it is ranked."),
        ("Twins", f"{n_twinned} features have a near twin."),
    ]


def _line(feature: FeatureFacts) -> dict[str, Any]:
    twins = [f"{name} ({value:.2f})" for name, value in feature.twins.items()]
    more = [f"{len(twins) - _N_NAMED} more"] * (len(twins) > _N_NAMED)
    return {
        "Feature": feature.name,
        "IC": feature.ic,
        "95% interval": f"{show(feature.low, '.4f')} to {show(feature.high, '.4f')}",
        "Beyond luck": "yes" if feature.is_clear else "no",
        "IC by quarter": " ".join(show(ic, "+.3f") for ic in feature.by_part),
        "Days of that sign": feature.same_sign,
        "Missing": feature.missing,
        "Near twins": ", ".join(twins[:_N_NAMED] + more),
    }


def _plot_ics(axes: Axes, features: list[FeatureFacts]) -> None:
    places, colours = np.arange(len(features)), [BLUE if f.is_clear else GREY for f in features]
    ics, lows, highs = np.array([(f.ic, f.low, f.high) for f in features], float).T
    axes.hlines(places, lows, highs, colours)
    axes.scatter(ics, places, color=colours)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(places, [literal(f.name) for f in features])
    axes.invert_yaxis()
    axes.set_xlabel("IC")


def _plot_sums(
    axes: Axes, features: list[FeatureFacts], days: np.ndarray, daily: np.ndarray
) -> None:
    places = on_day_axis(axes, days)
    for feature, ics in zip(features, daily.T, strict=False):
        axes.plot(places, np.nancumsum(ics), label=literal(feature.name))
    axes.set_ylabel("Summed IC")
    legend_above(axes)
