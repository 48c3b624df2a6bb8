"""Submission files: writing one, and scoring one."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextrow.competitions.api import Submission
from nextrow.competitions.competition import Competition
from nextrow.competitions.opening import Dataset, open_dataset
from nextrow.competitions.registry import CompetitionSource, competition_metrics, usual_competition
from nextrow.datasets.prepare import require_returns
from nextrow.datasets.schema import DataOptions, Schema
from nextrow.datasets.store import DayStore
from nextrow.engine.decision import Decision
from nextrow.io.files import PathLike, check_replaceable, replacing
from nextrow.io.sources import open_table
from nextrow.io.table import PARQUET_SUFFIXES, Table
from nextrow.kaggle.answers import ApiError, allowed, check_step
from nextrow.kaggle.outcome import Outcome, judge
from nextrow.metrics.metric import Metric
from nextrow.metrics.registry import find_metric


def rules_for(schema: Schema, metric: Any = None, decision: Decision | None = None) -> Competition:
    """For a table of no competition: Jane Street's API and file, with the table's own names."""
    usual = usual_competition(schema.in_steps)
    scoring = find_metric(metric or usual.metric, competition_metrics())
    decision = decision or scoring.decision
    answer = "action" if decision.kind == "trade" else [*schema.returns, usual.submission.answer][0]
    keys = (schema.id,) if schema.id else usual.submission.keys
    submission = usual.submission._replace(keys=keys, answer=answer)
    return replace(usual, metric=scoring, decision=decision, submission=submission)


def usual_metric(schema: Schema) -> str:
    return "utility" if schema.purpose == "trade" else "r2"


def answer_name(form: Submission, store: DayStore) -> str:
    return form.answer or [*store.schema.returns, "prediction"][0]


def keys_of(form: Submission, store: DayStore, rows: slice) -> pl.DataFrame:
    """The columns that name these rows in a submission."""
    known = store.key_frame(rows)
    return pl.DataFrame({k: known[k] if k in known else store.ts_id[rows] for k in form.keys})


def checked_output(out: PathLike | None) -> Path | None:
    """Raise now if a submission could not be written there. A script may change the folder."""
    if out is None:
        return None
    check_replaceable(Path(out).absolute())
    return Path(out).absolute()


def write_submission(path: Path, form: Submission, keys: pl.DataFrame, answers: pl.Series) -> None:
    """As parquet if its name says so, and else as CSV."""
    frame = keys.with_columns(answers)
    if form.wide:
        frame = frame.pivot(form.keys[1], index=form.keys[0], values=answers.name)
    with replacing(path) as draft:
        (frame.write_parquet if path.suffix.lower() in PARQUET_SUFFIXES else frame.write_csv)(draft)


def in_its_type(decision: Decision, answers: np.ndarray) -> np.ndarray:
    return answers.astype({"trade": np.int8, "rank": np.int64}.get(decision.kind, np.float64))


def score(
    submission: Any,
    data: Any,
    *,
    metric: Metric | str | None = None,
    competition: CompetitionSource = None,
    **options: Any,
) -> Outcome:
    """Score a submission against the data's labels, and test it against luck.

    Parameters
    ----------
    submission : path or data frame
        In the competition's form, or as a replay or `predict` wrote it. It may cover only some
        days, but each in full.
    data : path, data frame or DayStore
    metric : str or Metric, optional
        By default the competition's, or else utility for trades and R² for predictions.
    competition : slug, .py file or Competition, optional
        By default, it is recognised from the data.
    **options
        How to read the data; see `DataOptions`.

    Examples
    --------
    >>> data = pl.DataFrame({"date": [0, 0], "weight": 1, "feature_0": 0, "resp": [0.02, -0.01]})
    >>> round(score(pl.DataFrame({"ts_id": [0, 1], "action": [1, 0]}), data).utility, 2)
    0.12
    """
    table = open_table(submission, ".")
    dataset = open_dataset(data, DataOptions.parse(options, "the data options"), competition)
    store, rules = dataset.store, _rules(dataset, metric)
    require_returns(store, "a score")
    form = rules.submission._replace(answer=answer_name(rules.submission, store))
    if not dataset.competition and not all(map(table.find, (*form.keys, form.answer or ""))):
        own_keys = tuple(store.key_frame(slice(0, 0)).columns)
        if all(map(table.find, (*own_keys, "prediction"))):  # as `nextrow predict` writes it
            is_value = rules.scoring.decision.kind == "value"
            form = form._replace(keys=own_keys, answer="prediction" if is_value else "action")
    rows, values = _matched(table, form, store, rules.scoring.decision)
    answers = in_its_type(rules.scoring.decision, values)
    card = judge(store, rows, rules.scoring, answers)
    return Outcome(store.ts_id[rows], answers, rules.scoring.decision, card)


def _rules(dataset: Dataset, metric: Metric | str | None) -> Competition:
    if dataset.competition is None:
        return rules_for(dataset.store.schema, metric or usual_metric(dataset.store.schema))
    if metric is None:
        return dataset.competition
    scoring = find_metric(metric, competition_metrics())
    return replace(
        dataset.competition, metric=scoring, decision=dataset.competition.scoring.decision
    )


def _matched(
    table: Table, form: Submission, store: DayStore, decision: Decision
) -> tuple[np.ndarray, np.ndarray]:
    """The store's rows that a submission answers, and its answers to them."""
    known, name = keys_of(form, store, slice(None)), form.answer or ""
    given, lines = _read(table, form, known)
    first_of = given.select(pl.col("line").first().over(form.keys)).to_series().to_numpy()
    for row in np.flatnonzero(first_of != lines)[:1]:
        cause = f"{table.place(first_of[row])} has the same id"
        raise table.error(cause, lines[row], form.keys[0])
    places = given.join(known.with_row_index("row"), form.keys, "left", maintain_order="left")[
        "row"
    ]
    table.refuse(places.is_null().to_numpy(), lines, form.keys[0], f"{store.name} has no such id")
    rows, values = places.to_numpy().astype(np.int64), given["value"].to_numpy()
    steps = store.step_of(rows)
    is_allowed, rule = allowed(decision, values, np.diff(store.step_starts)[steps])
    table.refuse(~is_allowed, lines, "" if form.wide else name, f"an answer must be {rule}")

    unanswered = np.isin(store.date, np.unique(store.date[rows]))
    unanswered[rows] = False
    for row in np.flatnonzero(unanswered)[:1].tolist():
        which = ", ".join(f"{key} {known[key][row]}" for key in form.keys)
        raise table.error(
            f"it has no {name} for {which}, though it covers day {store.date[row]}; is the file "
            "cut short?"
        )
    if form.must_vary or decision.kind == "rank":
        order = np.argsort(steps, kind="stable")
        for step in np.split(order, np.flatnonzero(np.diff(steps[order])) + 1):
            try:
                check_step(decision, values[step], name, form.must_vary)
            except ApiError as error:
                raise table.error(f"on day {store.date[rows[step[0]]]}, {error}") from None
    return rows, values


def _read(table: Table, form: Submission, known: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    """The keys in the types of `known`, with each answer's `value` and `line`."""
    keys = form.keys[:1] if form.wide else form.keys
    names = known[form.keys[1]].unique(maintain_order=True) if form.wide else [form.answer]
    columns, answers = table.require(keys), table.require([*map(str, names)])
    frame, lines, *_ = table.read(dict.fromkeys(columns) | dict.fromkeys(answers, pl.Float64))
    typed = {
        key: _as_key(table, frame[c], lines, known[key])
        for key, c in zip(keys, columns, strict=True)
    }
    parts = [
        pl.DataFrame({**typed, "line": lines, "value": frame[column]}).with_columns(
            pl.lit(name, known[key].dtype).alias(key) for key in form.keys[len(keys) :]
        )
        for name, column in zip(names, answers, strict=True)
    ]
    given = pl.concat(parts)
    return given, given["line"].to_numpy()


def _as_key(table: Table, values: pl.Series, lines: np.ndarray, like: pl.Series) -> pl.Series:
    if like.dtype.is_integer():
        return pl.Series(table.whole_numbers(values, lines)).cast(like.dtype, strict=False)
    if values.dtype == pl.String and like.dtype.is_temporal():
        return values.str.to_datetime(strict=False).cast(like.dtype)
    return values.cast(like.dtype, strict=False)
