"""Work out what a run's signal is worth, for its report."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nextrow.datasets.long_labels import find_overlaps
from nextrow.datasets.store import DayStore
from nextrow.experiment.scoring import Answers, Scorer
from nextrow.metrics import breakdowns
from nextrow.metrics.portfolio import LongShort, PortfolioTerms, long_short
from nextrow.metrics.scored import Scored
from nextrow.report.run_record import Signal
from nextrow.report.signal_page import SignalView

_DELAYS, _N_TIMES, _MOST_ROWS = [0, 1, 2, 3, 5, 10], 12, 1_000_000
_MADE_RETURN = re.compile(r"forward_\w*return\(")
_RETURN_NAME = re.compile(r"(?i)fwd|forward|ret(urn|_|\d|$)")


def signal_of(
    scorer: Scorer,
    answers: Answers,
    families: Mapping[str, np.ndarray],
    leanings: dict[str, dict[str, float]],
    terms: PortfolioTerms,
) -> SignalView:
    """Of the rows that the run is judged on, or their last million. `families` are out of fold."""
    store = scorer.store
    labelled = ~np.isnan(store.resp[answers.rows])
    days = store.date[answers.rows]
    kept = labelled & (days >= days[labelled][-_MOST_ROWS:][0])
    places = answers.rows[kept]
    rows = scorer.scored(Answers(places, answers.score[kept], answers.score[kept]))
    figures: dict[str, Any] = {"label_by_decile": _plain(breakdowns.label_by_decile(rows))}
    daily_ic, backtest = None, None
    if len(rows) >= 2 * (rows.step[-1] + 1):
        daily_ic = breakdowns.ic_by_day(rows)
    if store.symbol is not None and np.ptp(symbol := store.symbol[places]):
        codes, values = breakdowns.ic_by_group(rows, symbol)
        names = [store.symbols[code] for code in codes] if store.symbols else codes
        figures["ic_by_symbol"] = _named(names, values)
        if daily_ic is not None:
            figures["ic_by_delay"] = _named(_DELAYS, breakdowns.ic_by_delay(rows, symbol, _DELAYS))
            backtest = _backtest(store, rows, symbol, terms)
    if store.time is not None and np.ptp(store.time[places]):
        figures["ic_by_time"] = _by_time(store, places, rows)
    with np.errstate(all="ignore"):
        matrix = np.atleast_2d(np.corrcoef([*families.values()])).round(3)
    signal = Signal(
        **figures,
        portfolio=backtest.portfolio if backtest else None,
        family_correlations={f: _named(families, r) for f, r in zip(families, matrix, strict=True)},
        leanings=leanings,
    )
    return SignalView(signal, rows.days, daily_ic, backtest)


def _backtest(
    store: DayStore, rows: Scored, symbol: np.ndarray, terms: PortfolioTerms
) -> LongShort | None:
    """Only where the label is a return."""
    schema, label = store.schema, store.schema.returns[0]
    if schema.kind == "prices" or _MADE_RETURN.match(label):
        terms = terms.model_copy(update={"unit": "fraction"})
    if not (terms.unit or _RETURN_NAME.search(label)):
        return None
    n_held, steps_a_day = 1, (rows.step[-1] + 1) / len(rows.days)
    if steps := re.search(r",\s*(\d+)\s*\)$", label):
        n_held = int(steps[1])
    elif schema.label_days > 1:
        n_held = round(schema.label_days * steps_a_day)
    elif steps_a_day > 1:
        reaches = [found.reach for found in find_overlaps(store, "steps") if found.label == label]
        n_held = round(min([*reaches, steps_a_day])) if reaches else 1
    return long_short(rows, symbol, n_held, terms)


def _by_time(store: DayStore, places: np.ndarray, rows: Scored) -> dict[str, float | None]:
    """In up to twelve stretches of the day, each named by its first time as the user has it."""
    assert store.time is not None
    times, first, place = np.unique(store.time[places], return_index=True, return_inverse=True)
    stretch = np.arange(len(times)) * min(_N_TIMES, len(times)) // len(times)
    starts = places[first[np.unique(stretch, return_index=True)[1]]]
    keys, schema = store.key_frame(starts), store.schema
    written = keys[schema.time if schema.time in keys.columns else schema.day]
    names = [re.sub(r"^\d{4}-\d\d-\d\d[ T]", "", str(value)) for value in written]
    return _named(names, breakdowns.ic_by_group(rows, stretch[place])[1])


def _named(names: Iterable[Any], values: Iterable[float]) -> dict[str, float | None]:
    return dict(zip(map(str, names), _plain(values), strict=True))


def _plain(values: Iterable[float]) -> list[float | None]:
    return [float(value) if np.isfinite(value) else None for value in values]
