"""What a submission is set against: other submissions, a meta model, and neutralisers."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nextrow.io.table import Table
from nextrow.studies.eras.panel import EraTable
from nextrow.studies.eras.reading import beside
from nextrow.studies.eras.submissions import Neutralizers, prediction_columns, read_submission

_NEUTRALIZERS, _BENCHMARKS = "validation_neutralizer.parquet", "validation_benchmark_models.parquet"


class Rivals(NamedTuple):
    """Others' predictions for the panel's rows, and the neutralisers of those that are scored."""

    submissions: dict[str, np.ndarray]
    meta_model: np.ndarray | None
    neutralizers: Neutralizers | None
    notes: list[str]


@dataclass(frozen=True)
class RivalSources:
    """The arguments of `check` that name them. `tournament` shows where Numerai's files lie."""

    tournament: Sequence[Any]
    against: Any
    meta_model: Any
    benchmark: str | None
    neutralizers: Any
    open: Callable[[Any], Table]

    def read(self, panel: EraTable, own: np.ndarray, scored: np.ndarray) -> Rivals:
        """`own` is NaN for the rows that the judged submission does not answer."""

        def aligned(table: Table, column: str | None = None) -> np.ndarray:
            predictions = read_submission(table, column).aligned(panel)
            if np.count_nonzero(~np.isnan(predictions + own)) < 2:
                raise table.error("it has under two ids in common with the submission")
            return predictions

        def given_or_beside(source: Any, name: str) -> Any:
            is_usual = source is None and panel.is_dated and len(scored)
            return beside(self.tournament, name) if is_usual else source

        others = {name: aligned(self.open(s)) for name, s in self._others().items()}
        meta_model, neutralizers, notes = None, None, []
        if (source := given_or_beside(self.meta_model, _BENCHMARKS)) is not None:
            table = self.open(source)
            column = self.benchmark or _benchmark_for(table, str(panel.target_name))
            meta_model = aligned(table, column)
            notes += [f"Contribution is measured against {column} of {table.name}."] * bool(column)
        if (source := given_or_beside(self.neutralizers, _NEUTRALIZERS)) is not None:
            neutralizers = Neutralizers.read(self.open(source), panel, scored)
        elif panel.is_dated and len(scored):
            notes.append(f"Numerai's neutral scores need its {_NEUTRALIZERS}; give --neutralizers.")
        return Rivals(others, meta_model, neutralizers, notes)

    def _others(self) -> Mapping[str, Any]:
        if isinstance(self.against, Mapping):
            return self.against
        sources = self.against if isinstance(self.against, list | tuple) else [self.against]
        return {
            str(source) if isinstance(source, str | os.PathLike) else f"frame {n}": source
            for n, source in enumerate(sources, start=1)
            if source is not None
        }


def _benchmark_for(table: Table, target: str) -> str | None:
    """The model that was trained on this target, as lgbm_jupiter_60 was on target_jupiter_60."""
    columns, name = prediction_columns(table), target.removeprefix("target")
    return next(iter([c for c in columns if name and c.endswith(name)] or columns), None)
