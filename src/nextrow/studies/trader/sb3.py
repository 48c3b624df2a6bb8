"""The baseline of Stable-Baselines3's PPO, with its usual MLP, in the Gymnasium environment."""

from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from nextrow.progress import Report, ignore
from nextrow.studies.trader.config import TraderConfig
from nextrow.studies.trader.environment import TradingEnv, position_inputs
from nextrow.studies.trader.stopping import Learned, learn
from nextrow.studies.trader.stretches import Stretch, TapeSplit

_N_ENVS, _STEPS_AN_ENV = 32, 128
_ROWS_AT_ONCE = 1024


def train_sb3(
    split: TapeSplit, config: TraderConfig, seed: int, report: Report = ignore
) -> Learned:
    own = config.sb3
    length = min(own.episode_length, len(split.train))
    environments = DummyVecEnv([lambda: TradingEnv(split.train, length)] * _N_ENVS)
    model = PPO(
        "MlpPolicy",
        VecNormalize(environments, norm_obs=False, gamma=own.gamma),
        n_steps=_STEPS_AN_ENV,
        batch_size=own.batch_size,
        n_epochs=own.n_epochs,
        gamma=own.gamma,
        gae_lambda=own.gae_lambda,
        ent_coef=own.entropy_bonus,
        seed=seed,
        device="cpu",
    )

    def iterate(share_done: float) -> dict[str, float]:
        model.lr_schedule = lambda _: own.learning_rate * (1 - share_done)
        model.learn(_N_ENVS * _STEPS_AN_ENV, reset_num_timesteps=False)
        return {"n_trades": _N_ENVS * _STEPS_AN_ENV}

    return learn(split, own, model.policy, iterate, lambda s: _best_actions(model, s), report)


@torch.no_grad()
def _best_actions(model: Any, stretch: Stretch) -> np.ndarray:
    """The likeliest action for each step and each position."""
    positions = torch.from_numpy(position_inputs(stretch.market.terms.max_orders))
    tables = []
    for inputs in torch.tensor(stretch.history[stretch.rows]).split(_ROWS_AT_ONCE):
        observations = torch.cat(
            [inputs.repeat_interleave(len(positions), 0), positions.repeat(len(inputs), 1)], dim=1
        )
        actions = model.policy.get_distribution(observations).mode()
        tables.append(actions.view(len(inputs), -1).to(torch.int8).numpy())
    return np.concatenate(tables)
