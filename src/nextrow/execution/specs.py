"""All that decides a job's result, and the key that is made of it."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

from nextrow.execution.code_digests import is_ours, modules_of, value_digest
from nextrow.execution.library_digests import library_digest
from nextrow.features.targets import Task
from nextrow.io.files import digest_of_text
from nextrow.metrics.metric import Loss, Metric
from nextrow.model_selection.folds import Span
from nextrow.models.learner import Learner

_JOB_MODULE = "nextrow.execution.jobs"


class Goal(NamedTuple):
    """What a model is trained for.

    Attributes
    ----------
    served : names
        The labels whose predictions make the answer. Any others only help it learn.
    stop_metric : Metric, optional
        What early stopping watches, if not the loss.
    """

    task: Task
    loss: Loss
    served: tuple[str, ...]
    stop_metric: Metric | None = None


@dataclass(frozen=True)
class Spec:
    """All that decides a job's result.

    Attributes
    ----------
    data : str
        The day store's fingerprint.
    valid, served : Span or None
        Days to store the framework's predictions for.
    export : bool
        Whether to store the model, as a member of a bundle.
    most_rows : int or None
        Cuts each span short, for a rehearsal.
    """

    data: str
    learner: Learner
    goal: Goal
    seed: int
    train: Span
    stop: Span | None = None
    rounds: int | None = None
    valid: Span | None = None
    served: Span | None = None
    export: bool = False
    most_rows: int | None = None

    @property
    def _values(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    @cached_property
    def is_built_in(self) -> bool:
        """Whether it holds no code but nextrow's."""
        outside = {name for name in modules_of(self._values) if not is_ours(name)}
        return outside <= {"builtins", "copyreg"}

    @cached_property
    def modules(self) -> frozenset[str]:
        """Where the code that it runs starts from. A user's code may call any learner."""
        learners = [] if self.is_built_in else ["nextrow.models.registry"]
        return modules_of(self._values) | {_JOB_MODULE, self.learner.framework, *learners}

    @cached_property
    def code(self) -> str:
        return library_digest(self.modules)

    @cached_property
    def key(self) -> str:
        return digest_of_text(value_digest(self._values), self.code)
