"""A self-contained HTML report, built a block at a time. All text is escaped."""

import base64
import io
import math
from collections.abc import Callable, Iterable, Mapping
from importlib.resources import files
from numbers import Integral, Real
from typing import Any

import jinja2
from markupsafe import Markup


def show(value: Any, form: str = "") -> str:
    """A figure as text. One that is missing shows as n/a.

    >>> show(1234), show(0.123456), show(0.5, ".0%"), show(None, ".2f")
    ('1,234', '0.1235', '50%', 'n/a')
    """
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "n/a"
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    is_whole = isinstance(value, Integral) or abs(float(value)) >= 1000
    return format(value, form or (",.0f" if is_whole else ".4g"))


def html_table(rows: Iterable[Mapping[str, Any]], forms: Mapping[str, str] | None = None) -> Markup:
    """Each row maps headings to values. `forms` has a format, such as ".2f", for any heading."""
    rows, forms = list(rows), forms or {}
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [
        _each("th", headings),
        *(_each("td", [show(row.get(h), forms.get(h, "")) for h in headings]) for row in rows),
    ]
    return Markup('<div class="wide"><table>{}</table></div>').format(_each("tr", lines))


class Page:
    """Each method adds one block below the last."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self._title = title
        self._blocks: list[Markup] = []
        if subtitle:
            self.text(subtitle, quiet=True)

    def verdict(self, text: str, *, good: bool = False) -> None:
        self._add('<p class="verdict{}">{}</p>', " good" * bool(good), text)

    def heading(self, text: str) -> None:
        self._add("<h2>{}</h2>", text)

    def text(self, text: str, *, quiet: bool = False) -> None:
        self._add('<p class="quiet">{}</p>' if quiet else "<p>{}</p>", text)

    def tiles(self, figures: Mapping[str, Any]) -> None:
        """Large figures, by their captions."""
        tile = Markup("<span><b>{}</b>{}</span>")
        tiles = Markup().join(tile.format(show(value), name) for name, value in figures.items())
        self._add('<div class="tiles">{}</div>', tiles)

    def table(
        self, rows: Iterable[Mapping[str, Any]], forms: Mapping[str, str] | None = None
    ) -> None:
        """See `html_table`."""
        self._blocks.append(html_table(rows, forms))

    def plot(
        self, draw: Callable[[Any], object], alt: str, height: float = 3.0, **subplots: Any
    ) -> None:
        """`draw` is given the axes of `Figure.subplots(**subplots)`. The height is in inches."""
        import matplotlib
        from matplotlib.figure import Figure

        from nextrow.report.plots import STYLE

        with matplotlib.rc_context(STYLE):
            figure, picture = Figure(figsize=(9, height)), io.BytesIO()
            draw(figure.subplots(**subplots))
            figure.savefig(picture, format="png", dpi=150, metadata={"Software": None})
        encoded = base64.b64encode(picture.getvalue()).decode()
        self._add('<img src="data:image/png;base64,{}" alt="{}">', encoded, alt)

    def details(self, summary: str, text: str) -> None:
        """Preformatted text, folded away."""
        self._add("<details><summary>{}</summary><pre>{}</pre></details>", summary, text)

    def html(self) -> str:
        source = files("nextrow.report").joinpath("page.html").read_text(encoding="utf-8")
        template = jinja2.Template(source, autoescape=True, trim_blocks=True)
        return template.render(title=self._title, blocks=self._blocks)

    def _add(self, form: str, *values: Any) -> None:
        self._blocks.append(Markup(form).format(*values))


def _each(tag: str, contents: Iterable[Any]) -> Markup:
    return Markup().join(Markup("<{0}>{1}</{0}>").format(tag, content) for content in contents)
