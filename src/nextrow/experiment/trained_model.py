"""One model of a run, as its own library has it, with the inputs that it saw."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from nextrow.datasets.store import DayStore
from nextrow.engine.errors import NextrowError, SettingsError
from nextrow.execution.job_inputs import JobInputs
from nextrow.execution.kept_models import KeptModel, open_model
from nextrow.models.learner import Curves, Training
from nextrow.report.run_record import JobFacts

if TYPE_CHECKING:
    import pandas as pd

Part = Literal["train", "stop", "valid", "holdout"]


class TrainedModel:
    """One model of a run, which `Run.model` gives, for SHAP, plots or more training.

    Attributes
    ----------
    native : object
        The Torch module, Keras model, booster or estimator. If one was trained for each of several
        targets, it is a list of them. A net gives logits, or standardised values.
    rounds : int
        The epochs or trees that it kept.
    curves : Curves
        Its loss after each round.
    log : str
        All that its job printed.

    Examples
    --------
    >>> model = run.model("lightgbm", fold=1)  # doctest: +SKIP
    >>> model.native.predict(model.inputs("valid"), pred_contrib=True)  # doctest: +SKIP
    """

    def __init__(
        self,
        facts: JobFacts,
        folder: Path,
        store: Callable[[], DayStore],
        has_holdout: bool,
        trust_code: bool,
    ) -> None:
        losses = facts.train_loss, facts.stop_loss
        self.name, self.rounds = facts.name, facts.rounds
        self.curves = Curves(*(np.array(each, float).tolist() for each in losses))
        self._folder, self._find_store = folder, store
        self._has_holdout, self._trust_code = has_holdout, trust_code

    def __repr__(self) -> str:
        return f"TrainedModel({self.name}, {self.rounds} rounds)"

    @property
    def log(self) -> str:
        file = self._folder.with_suffix(".log")
        return file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""

    @property
    def native(self) -> Any:
        if self._kept.native is None:
            raise NextrowError(f"{self.name}: its learner gave Fitted no native model")
        return self._kept.native

    @cached_property
    def training(self) -> Training:
        """What its learner was given: the rows as arrays, the loss, and `target_moments`."""
        return self._inputs.training()

    def inputs(self, part: Part = "train") -> "pd.DataFrame":
        """The rows after its transforms, with their columns' names and the table's keys as index.

        A fold's model has "train", "stop" and "valid" rows, and a refit "train" and "holdout".
        """
        rows, names = self._rows(part), [column.name for column in self._inputs.columns]
        return self._frame(self._inputs.features(rows), rows, names)

    def targets(self, part: Part = "train") -> "pd.DataFrame":
        """What it was to predict for the same rows, with a column for each target."""
        rows = self._rows(part)
        targets = self._inputs.examples(rows).targets[
            self._inputs.seen_rows(rows).searchsorted(rows)
        ]
        targets[np.isnan(self._store.resp[rows])] = np.nan
        return self._frame(targets, rows, None)

    @cached_property
    def _kept(self) -> KeptModel:
        if not self._trust_code:
            raise NextrowError(
                f"{self._folder}: the model is a pickle, which opening it would run. If you trust "
                "it, use load_run(folder, trust_code=True)"
            )
        return open_model(self._folder)

    @cached_property
    def _store(self) -> DayStore:
        return self._find_store()

    @cached_property
    def _inputs(self) -> JobInputs:
        inputs = JobInputs(self._kept.spec, self._store)
        if not self._kept.matches(inputs):
            raise NextrowError(
                f"{self.name}: its transforms no longer come out as they did; repeat the run"
            )
        return inputs

    def _rows(self, part: Part) -> np.ndarray:
        spec, holdout = self._kept.spec, self._kept.spec.served if self._has_holdout else None
        spans = {"train": spec.train, "stop": spec.stop, "valid": spec.valid, "holdout": holdout}
        if (span := spans.get(part)) is None:
            known = ", ".join(name for name, days in spans.items() if days)
            raise SettingsError(f"{self.name} has no {part!r} rows; it has {known}")
        is_learnt = part in ("train", "stop")
        return self._inputs.learning_rows(span) if is_learnt else self._inputs.answered_rows(span)

    def _frame(self, values: np.ndarray, rows: np.ndarray, names: Any) -> "pd.DataFrame":
        import pandas as pd

        keys = self._store.key_columns(rows) or {"date": self._store.date[rows]}
        return pd.DataFrame(values, pd.MultiIndex.from_frame(pd.DataFrame(keys)), names, copy=False)
