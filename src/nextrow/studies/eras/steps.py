"""The write-up's steps, each of which adds one idea to the step before. Each fit is a job."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nextrow.engine.errors import SettingsError
from nextrow.engine.program import Program
from nextrow.execution.kept_calls import KeptCall, KeptCalls, SharedFile
from nextrow.models.learner import Learner
from nextrow.models.on_arrays import choose_learner, learner_name
from nextrow.settings import Overrides
from nextrow.studies.eras.design import Term
from nextrow.studies.eras.fitting import EraFit, fit_rows
from nextrow.studies.eras.losses import log_loss
from nextrow.studies.eras.mining import Mined, mine
from nextrow.studies.eras.models import Logistic
from nextrow.studies.eras.panel import EraTable, by_era, with_features
from nextrow.studies.eras.plan import EraPlan, Method


class MethodStep(NamedTuple):
    """`predictions` has a place for every row, and NaN where none was asked for."""

    name: str
    n_rows: int
    n_inputs: int
    rounds: int
    predictions: np.ndarray
    program: Program | None
    added_eras: Sequence[int] = ()


@dataclass(frozen=True)
class EraStudy:
    """`file` holds the panel's features, which workers map from there."""

    panel: EraTable
    plan: EraPlan
    method: Method
    file: SharedFile
    jobs: KeptCalls

    def mine(self, rows: np.ndarray) -> Mined:
        panel, method = self.panel, self.method
        overlap = panel.calendar.overlap(panel.era[rows])
        arguments = (
            mine,
            self.file,
            panel.target,
            rows,
            method.terms,
            method.seed,
            panel.era,
            overlap,
        )
        call = KeptCall("mining", "xgboost", with_features, arguments)
        return self.jobs.run([call], "Mining the trees")[0]

    def tune(
        self, model: Learner, vary: Overrides, folder: Path
    ) -> tuple[Learner, list[dict[str, Any]]]:
        """The settings with the least loss on the stopping eras, and all that were tried."""
        from nextrow.research.space import space_for
        from nextrow.research.value_search import search_values

        if not len(self.plan.stop):
            raise SettingsError("--trials needs stopping eras; give more eras, or a smaller --gap")
        fold, space = self._fold(model), space_for(model, vary)

        def judge(values: dict[str, Any]) -> dict[str, float]:
            call = self._call("trial", fold._replace(model=choose_learner(model, values)))
            answers = self.jobs.run([call], None)[0].answers
            return {"score": -log_loss(self.panel.target[self.plan.stop], answers)}

        usual, key = {name: getattr(model, name, None) for name in space}, self._call("", fold).key
        tried = search_values(
            judge, space, usual, folder, key, self.method.trials, seed=self.method.seed
        )
        trials = [{"log_loss": -figures["score"], **values} for values, figures in tried]
        return choose_learner(model, max(tried, key=lambda t: t.figures["score"]).values), trials

    def take_steps(
        self, model: Learner, terms: list[Term], selected: np.ndarray | None
    ) -> list[MethodStep]:
        """The last is the submission. `selected` are the rows that adversarial selection kept."""
        plan, panel, is_logistic = self.plan, self.panel, isinstance(model, Logistic)
        asked = np.union1d(plan.validation, panel.tournament)
        fit = EraFit(model if is_logistic else Logistic(), plan.train, [], asked)
        fits = {"logistic": fit}
        if terms:
            fits["logistic, with mined terms"] = fit = fit._replace(terms=terms)
        if not is_logistic:
            rounds = self._step("the fold", self._fold(model)).rounds if len(plan.stop) else None
            fits[learner_name(model)] = fit = fit._replace(model=model, rounds=rounds)
        if selected is not None:
            fits["with selected rows"] = fit = fit._replace(rows=selected)
        is_uploaded = panel.calendar.layout != "months"
        fits[[*fits][-1]] = fit._replace(export=is_uploaded and not len(plan.addable))
        steps = [self._step(name, each) for name, each in fits.items()]
        if len(plan.addable):
            eras = by_era(panel.era, plan.addable)
            losses = {
                n: log_loss(panel.target[r], steps[-1].predictions[r]) for n, r in eras.items()
            }
            n_worst = self.method.worst_eras or math.ceil(len(eras) / 2)
            worst = sorted(sorted(losses, key=losses.__getitem__)[-n_worst:])
            rows = np.concatenate([fit.rows, *(eras[number] for number in worst)])
            step = self._step("with the worst eras", fit._replace(rows=rows, export=is_uploaded))
            steps.append(step._replace(added_eras=worst))
        return steps

    def _fold(self, model: Learner) -> EraFit:
        """Its terms are mined without its stopping eras."""
        terms = self.mine(self.plan.fit).terms if self.method.terms else []
        return EraFit(model, self.plan.fit, terms, self.plan.stop, stop=self.plan.stop)

    def _call(self, name: str, fit: EraFit) -> KeptCall:
        data = self.file, self.panel.feature_names, self.panel.target
        return KeptCall(
            name, fit.model.framework, with_features, (fit_rows, *data, fit, self.method.seed)
        )

    def _step(self, name: str, fit: EraFit) -> MethodStep:
        (found,) = self.jobs.run([self._call(name, fit)], f"Training: {name}")
        predictions = np.full(len(self.panel), np.nan)
        predictions[fit.asked] = found.answers
        return MethodStep(
            name, len(fit.rows), found.n_inputs, found.rounds, predictions, found.program
        )
