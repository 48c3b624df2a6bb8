"""The learners that a config can name."""

from typing import Annotated

from pydantic import SerializeAsAny

from nextrow.learners.learner import Learner
from nextrow.learners.torch_nets import ResidualMLP
from nextrow.learners.trees import LightGBM
from nextrow.settings import by_kind

LEARNERS: dict[str, type[Learner]] = {learner.kind: learner for learner in (ResidualMLP, LightGBM)}
AnyLearner = Annotated[SerializeAsAny[Learner], by_kind(lambda: LEARNERS)]
