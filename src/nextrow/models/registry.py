"""The learners that a config can name."""

from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny

from nextrow.extras import require
from nextrow.models.estimator import Estimator, is_estimator
from nextrow.models.keras.learners import AutoencoderMLP, FilterResNet, PlainMLP, SpikeFilterResNet
from nextrow.models.learner import Learner
from nextrow.models.ridge import Ridge
from nextrow.models.sequence.learners import GRU, SymbolAttention
from nextrow.models.torch.learners import ResidualMLP, SpikeNet, SupervisedAutoencoder, TabM
from nextrow.models.trees.boosters import CatBoost, LightGBM, XGBoost
from nextrow.settings import by_kind

LEARNERS: dict[str, type[Learner]] = {
    learner.kind: learner
    for learner in (
        ResidualMLP, SpikeNet, SupervisedAutoencoder, TabM, GRU, SymbolAttention,
        PlainMLP, AutoencoderMLP, FilterResNet, SpikeFilterResNet,
        LightGBM, XGBoost, CatBoost, Ridge, Estimator,
    )
}  # fmt: skip
AnyLearner = Annotated[
    SerializeAsAny[Learner],
    by_kind(lambda: LEARNERS),
    BeforeValidator(lambda model: Estimator(estimator=model) if is_estimator(model) else model),
]


def require_framework(name: str, learner: Learner) -> None:
    require(learner.framework, f"the model {name!r}")
