"""PPO steps a second beside Stable-Baselines3, on one thread and the same synthetic tape.

Every contender makes the same number of passes over its steps, and a step is one action that is
simulated and then learned from.
"""

import gymnasium
import numpy as np
import torch
from harness import best_seconds, print_machine, print_ratio
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv

from nextrow.studies import trader
from nextrow.studies.trader.nets import Encoder
from nextrow.studies.trader.ppo import PpoTrainer

CONFIG = trader.TraderConfig()
NET, OURS = CONFIG.net, CONFIG.ppo
N_TRADES = OURS.n_segments * OURS.segment_length
MLP = {"pi": [120, 120], "vf": [250, 250]}  # as many weights as our actor and our critic


class WindowEncoder(BaseFeaturesExtractor):
    """Our encoder over a window of observations, beside the newest position."""

    def __init__(self, space, widths):
        super().__init__(space, NET.d_actor + 1)
        self.encoder = Encoder(next(widths), NET.d_actor, NET)

    def forward(self, window):
        return torch.cat([self.encoder(window[..., :-1])[:, 0], window[:, -1, -1:]], dim=1)


def stable_baselines(make_env, **policy):
    model = PPO(
        "MlpPolicy",
        DummyVecEnv([make_env] * OURS.n_segments),
        n_steps=OURS.segment_length,
        batch_size=N_TRADES // OURS.n_minibatches,
        n_epochs=OURS.n_epochs,
        policy_kwargs=policy,
        seed=0,
        device="cpu",
    )
    return lambda: model.learn(N_TRADES, reset_num_timesteps=False), N_TRADES, [model.policy]


def ours(n_rollouts):
    trainer = PpoTrainer(stretch, CONFIG.changed({"ppo.n_rollouts": n_rollouts}), seed=0)
    return trainer.iterate, N_TRADES * n_rollouts, [trainer.actor, trainer.critic]


def environment():
    return trader.TradingEnv(stretch, CONFIG.sb3.episode_length)


torch.set_num_threads(1)
stretch = trader.split_tape(trader.read_tape(trader.synthetic_tape())).train
contenders = {
    "nextrow, one rollout a segment": ours(1),
    f"nextrow, {OURS.n_rollouts} rollouts (default)": ours(OURS.n_rollouts),
    "Stable-Baselines3, the same Transformers": stable_baselines(
        lambda: gymnasium.wrappers.FrameStackObservation(environment(), NET.context + 1),
        features_extractor_class=WindowEncoder,
        features_extractor_kwargs={"widths": iter([NET.d_actor, NET.d_critic])},
        share_features_extractor=False,
        net_arch=[],
    ),
    "Stable-Baselines3, MLPs of that size": stable_baselines(environment, net_arch=MLP),
}

print_machine()
seconds = best_seconds({name: work for name, (work, _, _) in contenders.items()}, n_turns=4)
rates = []
for name, (_, n_steps, modules) in contenders.items():
    rates.append(n_steps / seconds[name])
    n_weights = np.sum([p.numel() for module in modules for p in module.parameters()])
    print(f"  {name:<44}{rates[-1]:9,.0f} steps/s {n_weights:9,} weights")
single, default, transformers, mlps = rates
print_ratio("the same Transformers, one rollout", single / transformers, must=2, aim=5)
print_ratio("MLPs of that size, default rollouts", default / mlps, must=2, aim=5)
print_ratio("MLPs of that size, one rollout", single / mlps)
