"""Judge a submission by the 2017 criteria and by today's scores."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nextrow.engine.errors import NextrowError
from nextrow.extras import require
from nextrow.io.files import PathLike
from nextrow.io.sources import open_table
from nextrow.io.table import Decimal
from nextrow.report.result import METRICS, Result, check_outputs, publish
from nextrow.studies.eras import pages
from nextrow.studies.eras.losses import LEAST_CONSISTENCY, beats_coin
from nextrow.studies.eras.panel import VALIDATION, EraTable
from nextrow.studies.eras.reading import read_panel
from nextrow.studies.eras.resemblance import concordance, originality
from nextrow.studies.eras.rivals import Rivals, RivalSources
from nextrow.studies.eras.scores import scorecard
from nextrow.studies.eras.submissions import KeyedPredictions, fingerprint, read_submission


def check(
    submission: Any,
    *tournament: Any,
    train: Any = None,
    against: Any = (),
    meta_model: Any = None,
    benchmark: str | None = None,
    neutralizers: Any = None,
    from_era: int | str | None = None,
    out: PathLike = "models/eras-check",
    target: str | None = None,
    features: str | Sequence[str] | None = None,
    decimal: Decimal | None = None,
    encoding: str | None = None,
) -> Result:
    """Judge any submission, and write `metrics.json` and `report.html` to `out`.

    Parameters
    ----------
    submission, *tournament : files or frames
    train : optional
        Its features join the tournament's in the clusters of concordance.
    against : optional
        Other submissions, for originality: one, a list, or a dict of them by name.
    meta_model : optional
        The meta model's predictions, for MMC, or Numerai's benchmark models.
    benchmark : str, optional
        Which column of `meta_model`. By default the one named after the target, or the first.
    neutralizers : optional
        Numerai's neutralisers. With version 6 data, these and the benchmark models are looked for
        beside the tournament's files.
    from_era : int or date, optional
        Score only the validation eras from this one on. By default all, unless the submission
        lies in the folder of the run that made it, and that run trained on some.
    target, features, decimal, encoding
        See `read_panel`.
    """
    require("numerai_tools", "judging a submission")
    if not tournament:
        raise NextrowError("give the tournament's file after the submission")
    check_outputs(out)
    # Its metrics say which eras it trained on, and later checks need that.
    if _run_in(Path(out)):
        raise NextrowError(f"{out}: it holds the run's own report; give another --out")
    opened = partial(open_table, decimal=decimal, encoding=encoding)
    own, notes = read_submission(opened(submission), is_judged=True), []
    if run := _run_of(submission, own):
        if any(opened(source).find(run["data"]["target"]) for source in tournament):
            target = target or run["data"]["target"]
        if from_era is None and run["eras"]["added"]:
            from_era = run["eras"]["scored"][0]
            notes.append(
                f"The run that made it trained on validation eras up to {run['eras']['added'][-1]}"
                f", so only those from {from_era} on are scored. --from-era 0 scores all."
            )
    panel = read_panel(
        train, *tournament, target=target, features=features, decimal=decimal, encoding=encoding
    )
    predictions = own.aligned(panel)
    own.require_whole_eras(panel, predictions)
    n_answered = np.count_nonzero(~np.isnan(predictions))
    if n_unanswered := len(panel.tournament) - n_answered:
        notes.append(f"It leaves out whole eras: {n_unanswered:,} of the tournament's rows.")
    if n_unknown := len(own.values) - n_answered:
        notes.append(f"{n_unknown:,} of its ids are not in the tournament, and are not judged.")

    rows = panel.labelled(VALIDATION)
    rows = rows[~np.isnan(predictions[rows])]
    if from_era is not None and len(rows):
        last = panel.era_names(rows)[-1]
        if not len(rows := rows[panel.era[rows] >= panel.calendar.number(from_era)]):
            raise NextrowError(f"from_era is {from_era}, and the last validation era is {last}")
    sources = RivalSources(tournament, against, meta_model, benchmark, neutralizers, opened)
    rivals = sources.read(panel, predictions, rows)
    metrics = judge(panel, predictions, rows, rivals, notes)
    page = pages.check_page(own.table.name, metrics)
    return publish(out, metrics, page, pages.summary(metrics))


def judge(
    panel: EraTable, predictions: np.ndarray, rows: np.ndarray, rivals: Rivals, notes: list[str]
) -> dict[str, Any]:
    """Every figure, with targets from `rows`. A criterion that cannot be judged is None."""
    card = scorecard(panel, predictions, rows, rivals) if len(rows) else None
    compared = [
        {"name": name, **originality(predictions, other)}
        for name, other in rivals.submissions.items()
    ]
    concord = concordance(panel, predictions)
    if np.nanmin(predictions) == np.nanmax(predictions):
        notes = [*notes, "All predictions are the same, and Numerai refuses such a submission."]
    return {
        "criteria": {
            "log_loss": card and beats_coin(card["log_loss"]),
            "consistency": card and card["consistency"] >= LEAST_CONSISTENCY,
            "originality": all(other["passed"] for other in compared) if compared else None,
            "concordance": concord and concord["passed"],
        },
        "validation": card,
        "originality": compared,
        "concordance": concord,
        "data": {"rows": repr(panel), "target": panel.target_name, "is_binary": panel.is_binary},
        "notes": panel.notes + notes + rivals.notes,
    }


def _run_in(folder: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        metrics = json.loads((folder / METRICS).read_bytes())
        if metrics["submission"]["fingerprint"]:
            return metrics
    return None


def _run_of(source: Any, submission: KeyedPredictions) -> dict[str, Any] | None:
    """The metrics of the run that wrote this submission, if they lie beside it."""
    run = _run_in(Path(source).parent) if isinstance(source, str | Path) else None
    own = run and (run["submission"]["fingerprint"], run["submission"].get("diagnostics"))
    return run if own and fingerprint(submission.values) in own else None
