"""Proximal policy optimisation (Schulman et al., 2017) over segments of tape.

Prices do not depend on the agent. So each net reads a segment once, gives its outputs for every
position, and the simulator plays many rollouts through those tables.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nextrow.progress import Report, ignore
from nextrow.studies.trader.config import TraderConfig
from nextrow.studies.trader.nets import Actor, Critic, seeded
from nextrow.studies.trader.simulator import HOLD
from nextrow.studies.trader.stopping import Learned, learn
from nextrow.studies.trader.stretches import Split, Stretch


class Minibatch(NamedTuple):
    """Some segments and their rollouts. All but the first two are (segments, steps, rollouts)."""

    inputs: Tensor
    dropout_seed: int  # updates repeat the rollouts' dropout, so the first ratio is exactly 1
    orders: Tensor
    actions: Tensor
    log_probs: Tensor
    values: Tensor
    returns: Tensor
    advantages: Tensor


def gae(rewards: np.ndarray, values: np.ndarray, gamma: float, gae_lambda: float) -> np.ndarray:
    """Generalised advantage estimates along axis 1, on which `values` has one step more.

    The tape goes on after a segment, so the last value stands for all that follows.
    """
    advantages = rewards + gamma * values[:, 1:] - values[:, :-1]
    for t in reversed(range(rewards.shape[1] - 1)):
        advantages[:, t] += gamma * gae_lambda * advantages[:, t + 1]
    return advantages


class Trainer:
    def __init__(self, stretch: Stretch, config: TraderConfig, seed: int) -> None:
        self._stretch, self._ppo, self._unit = stretch, config.ppo, stretch.reward_unit
        self._random = np.random.default_rng(seed)
        with seeded(seed):
            self.actor = Actor(config.net, config.terms.max_orders)
            self.critic = Critic(config.net, config.terms.max_orders)
        self._weights = list(self.actor.parameters()), list(self.critic.parameters())
        self._optimiser = torch.optim.Adam([*self._weights[0], *self._weights[1]], fused=True)

    def iterate(self, share_done: float = 0.0) -> dict[str, float]:
        """Collect rollouts, learn from them for some epochs, and give the figures to log."""
        ppo = self._ppo
        self._optimiser.param_groups[0]["lr"] = ppo.learning_rate * (1 - share_done)
        batches = [self.collect() for _ in range(ppo.n_minibatches)]
        figures = [
            self.update(batches[i])
            for _ in range(ppo.n_epochs)
            for i in self._random.permutation(len(batches))
        ]
        values = torch.cat([batch.values for batch in batches])
        returns = torch.cat([batch.returns for batch in batches])
        actions = torch.cat([batch.actions for batch in batches])
        return {
            "n_trades": ppo.n_segments * ppo.segment_length,
            **{name: float(np.mean([each[name] for each in figures])) for name in figures[0]},
            # 1 if the critic foresaw the returns, and 0 if it did no better than a constant.
            "explained_variance": float(1 - (returns - values).var() / (returns.var() + 1e-12)),
            "trading_rate": float((actions != HOLD).float().mean()),
        }

    @torch.no_grad()
    def collect(self) -> Minibatch:
        ppo, stretch, market, random = self._ppo, self._stretch, self._stretch.market, self._random
        n_segments, n_steps = ppo.segments_a_minibatch, ppo.segment_length
        n_positions = market.terms.max_orders + 1
        starts = random.integers(len(market) - n_steps + 1, size=n_segments)
        inputs = self.actor.segments(stretch.history, stretch.start + starts, n_steps + 1)
        dropout_seed = int(random.integers(2**62))
        with seeded(dropout_seed):
            all_log_probs = self.actor.train()(inputs)
        odds, all_values = all_log_probs.exp().numpy(), self.critic.eval()(inputs).numpy()

        held = random.integers(n_positions, size=(n_segments, ppo.n_rollouts))
        draws = random.random((n_segments, n_steps, ppo.n_rollouts))
        orders, actions, rewards = market.roll_out(starts, held, odds, draws)
        values = np.take_along_axis(all_values, orders, axis=2)
        advantages = gae(rewards / self._unit, values, ppo.gamma, ppo.gae_lambda)
        orders, values = orders[:, :-1], values[:, :-1]
        returns = values + advantages

        # Most of an advantage is luck on shares that were already held. What holding them would
        # have made on the same prices does not depend on the action, so it is a fair baseline.
        never = np.full((n_segments, n_steps, n_positions), np.inf)
        *_, luck = market.roll_out(starts, np.arange(n_positions), odds, never)
        of_holding = gae(luck / self._unit, all_values, ppo.gamma, ppo.gae_lambda)
        advantages -= np.take_along_axis(of_holding, orders, axis=2)
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        choices = torch.from_numpy(orders), torch.from_numpy(actions)
        estimates = map(torch.from_numpy, (values, returns, advantages))
        log_probs = _of_choices(all_log_probs, *choices)
        return Minibatch(inputs, dropout_seed, *choices, log_probs, *estimates)

    def update(self, batch: Minibatch) -> dict[str, float]:
        ppo = self._ppo
        with seeded(batch.dropout_seed):
            log_probs = self.actor.train()(batch.inputs)
            values = self.critic.train()(batch.inputs)
        log_ratio = _of_choices(log_probs, batch.orders, batch.actions) - batch.log_probs
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - ppo.clip, 1 + ppo.clip)
        objective = torch.minimum(ratio * batch.advantages, clipped * batch.advantages).mean()
        entropy = -(log_probs.exp() * log_probs).sum(dim=2).gather(2, batch.orders).mean()
        value_loss = (values.gather(2, batch.orders) - batch.returns).square().mean()

        self._optimiser.zero_grad()
        (value_loss - objective - ppo.entropy_bonus * entropy).backward()
        for weights in self._weights:  # the nets share nothing, so each has its own limit
            torch.nn.utils.clip_grad_norm_(weights, ppo.max_grad_norm, foreach=True)
        self._optimiser.step()
        return {
            "kl": (ratio - 1 - log_ratio).mean().item(),  # how far the policy has moved
            "clip_fraction": (ratio != clipped).float().mean().item(),
            "entropy": entropy.item(),  # log 3 for even odds, and 0 for a sure action
            "value_loss": value_loss.item(),
        }


def train_ppo(split: Split, config: TraderConfig, seed: int, report: Report = ignore) -> Learned:
    trainer = Trainer(split.train, config, seed)

    def act(stretch: Stretch) -> np.ndarray:
        return trainer.actor.best_actions(stretch.history, stretch.rows)

    return learn(split, config.ppo, trainer.actor, trainer.iterate, act, report)


def _of_choices(log_probs: Tensor, orders: Tensor, actions: Tensor) -> Tensor:
    return log_probs.flatten(2).gather(2, actions * log_probs.shape[3] + orders)
