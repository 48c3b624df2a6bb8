"""The learners that a config can name."""

from importlib.util import find_spec
from typing import Annotated

from pydantic import SerializeAsAny

from nextrow.engine.errors import NextrowError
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
    """An optional framework's extra has the framework's name."""
    if find_spec(learner.framework) is None:
        raise NextrowError(
            f"the model {name!r} needs {learner.framework}; in the nextrow folder, run: "
            f"pip install '.[{learner.framework}]'"
        )
