"""The self-contained HTML report of a run."""

import base64
import io
import json
from collections.abc import Callable
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from nextrow.kaggle.timing import describe_latency
from nextrow.report import plots
from nextrow.report.summary import describe_data, describe_parity, describe_spans, headline
from nextrow.validation.scorecard import verdict
from nextrow.validation.skill import SIGNIFICANCE


def render_report(metrics: dict[str, Any], trades: Any, seconds: np.ndarray | None) -> str:
    """`trades` has the rows behind the headline figures, and `seconds` each row's latency."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nextrow.report", ""), autoescape=True, trim_blocks=True
    )
    environment.filters["show"] = _show
    label, card = headline(metrics)
    p_value, spans = card["skill_p_value"], metrics["in_sample_spans"]
    return environment.get_template("run.html").render(
        metrics,
        label=label,
        card=card,
        verdict=verdict(card),
        has_skill=p_value is not None and p_value < SIGNIFICANCE and card["profit"] > 0,
        data_line=describe_data(metrics["data"]),
        latency_line=metrics["latency"] and describe_latency(metrics["latency"]),
        parity_line=metrics["parity"] and describe_parity(metrics["parity"]),
        config_text=json.dumps(metrics["config"], indent=1),
        profit_plot=_image(3.4, plots.plot_profit, trades),
        days_plot=_image(1.1 + 0.3 * len(metrics["folds"]), plots.plot_days, metrics),
        latency_plot=seconds is not None and _image(2.0, plots.plot_latency, seconds),
        spans_line=spans and describe_spans(spans),
        spans_plot=spans and _image(2.4, plots.plot_spans, spans["each"]),
    )


def _show(value: Any, form: str) -> str:
    return format(value, form) if isinstance(value, int | float) else "n/a"


def _image(height: float, draw: Callable[..., None], subject: Any) -> str:
    with matplotlib.rc_context(plots.STYLE):
        figure, picture = Figure(figsize=(9, height)), io.BytesIO()
        draw(figure.subplots(), subject)
        figure.savefig(picture, format="png", dpi=150, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
