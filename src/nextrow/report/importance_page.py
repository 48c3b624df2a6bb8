"""The record and the report of which features the models lean on."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from nextrow.records import Record
from nextrow.report.page import Page
from nextrow.report.plots import BLUE, literal
from nextrow.report.result import Summary
from nextrow.report.run_page import page_about
from nextrow.report.run_record import DataFacts

_N_PLOTTED, _N_NAMED = 25, 5


class FeatureLoss(Record):
    """How much worse the metric is with this feature shuffled, and its spread over shuffles."""

    name: str
    loss: float
    std: float


class ImportanceRecord(Record):
    data: DataFacts
    metric: str
    score: float
    n_rows: int
    days: tuple[int, int]
    features: list[FeatureLoss]


def importance_report(record: ImportanceRecord, title: str) -> tuple[Page, Summary]:
    first, last = record.days
    basis = (
        f"{record.n_rows:,} rows of days {first}-{last}, where the {title} is {record.score:.4g}"
    )
    page, plotted = page_about("nextrow importance", record.data), record.features[:_N_PLOTTED]
    page.text(f"On {basis}. Features that stand in for each other each look less important.")
    alt = f"The {title} lost by shuffling each of the leading features"
    page.plot(lambda axes: plot_importance(axes, plotted, title), alt, 1 + 0.22 * len(plotted))
    leading = ", ".join(f"{f.name} ({f.loss:.3g})" for f in record.features[:_N_NAMED])
    return page, [("Data", record.data.describe()), ("Rows", basis), (f"{title} lost", leading)]


def plot_importance(axes: Axes, features: Sequence[FeatureLoss], title: str = "AUC") -> None:
    names, spreads = [literal(f.name) for f in features], [f.std for f in features]
    axes.barh(names, [f.loss for f in features], xerr=spreads, color=BLUE)
    axes.invert_yaxis()
    axes.set_xlabel(f"{literal(title)} lost when shuffled")
