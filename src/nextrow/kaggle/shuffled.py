"""Answer a test whose rows have no time, and write the file that is entered."""

from typing import Any

import numpy as np
import polars as pl

from nextrow.competitions.competition import Competition
from nextrow.engine.bundle import Bundle
from nextrow.engine.errors import SettingsError
from nextrow.io.table import Table
from nextrow.kaggle.outcome import Outcome
from nextrow.kaggle.simulator import Out
from nextrow.kaggle.submission import checked_output, in_its_type, write_submission


def answer_shuffled(bundle: Bundle, table: Table, competition: Competition, out: Out) -> Outcome:
    """Any labels that the table has are placeholders, and are not read."""
    if cause := competition.misfit(bundle):
        raise SettingsError(f"{table.name}: no submission can be written: {cause}")
    form, stream = competition.submission, bundle.stream()
    file = checked_output(form.file if out is True else out)
    features = table.require(bundle.features, "; the bundle was trained on it")
    ids = table.require(form.keys, "; a submission names its rows by it")
    wanted: dict[str, Any] = dict.fromkeys(ids) | dict.fromkeys(features, pl.Float64)
    keys, scores = [], []
    for frame, *_ in table.batches(wanted):
        values = frame[features].to_numpy()
        keys.append(frame[ids].rename(dict(zip(ids, form.keys, strict=True))))
        scores.append(
            stream.scores(np.where(np.isinf(values), np.nan, values), np.zeros(len(frame)))
        )
    answers = in_its_type(bundle.decision, bundle.decision.answers(np.concatenate(scores)))
    if file:
        write_submission(file, form, pl.concat(keys), pl.Series(form.answer, answers))
    return Outcome(pl.concat(keys)[:, 0].to_numpy(), answers, bundle.decision, None, file=file)
