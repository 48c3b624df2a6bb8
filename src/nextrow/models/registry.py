"""The learners that a config can name."""

from typing import Annotated

from pydantic import SerializeAsAny

from nextrow.extras import require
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
        LightGBM, XGBoost, CatBoost, Ridge,
    )
}  # fmt: skip
AnyLearner = Annotated[SerializeAsAny[Learner], by_kind(lambda: LEARNERS)]


def require_framework(name: str, learner: Learner) -> None:
    require(learner.framework, f"the model {name!r}")
