"""The learners that a config can name."""

from typing import Annotated

from pydantic import SerializeAsAny

from nextrow.extras import require
from nextrow.learners.keras_nets import AutoencoderMLP, FilterResNet, PlainMLP, SpikeFilterResNet
from nextrow.learners.learner import Learner
from nextrow.learners.torch_nets import ResidualMLP, SpikeNet, SupervisedAutoencoder, TabM
from nextrow.learners.trees import LightGBM, XGBoost
from nextrow.settings import by_kind

LEARNERS: dict[str, type[Learner]] = {
    learner.kind: learner
    for learner in (
        ResidualMLP, SpikeNet, SupervisedAutoencoder, TabM,
        PlainMLP, AutoencoderMLP, FilterResNet, SpikeFilterResNet,
        LightGBM, XGBoost,
    )
}  # fmt: skip
AnyLearner = Annotated[SerializeAsAny[Learner], by_kind(lambda: LEARNERS)]


def require_framework(name: str, learner: Learner) -> None:
    require(learner.framework, f"the model {name!r}")
