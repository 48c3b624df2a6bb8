"""Proximal policy optimisation (Schulman et al., 2017) over segments of tape.

Prices do not depend on the agent. So each net reads a segment once, gives its outputs for every
position, and several rollouts are played through those tables.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nextrow.progress import Report, ignore
from nextrow.studies.trader.config import TraderConfig
from nextrow.studies.trader.nets import Actor, Critic, seeded
from nextrow.studies.trader.rollouts import gae, roll_out
from nextrow.studies.trader.simulator import HOLD
from nextrow.studies.trader.stopping import Learned, learn
from nextrow.studies.trader.stretches import Stretch, TapeSplit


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


class PpoTrainer:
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
        ppo, stretch, random = self._ppo, self._stretch, self._random
        n_steps = ppo.segment_length
        starts = random.integers(len(stretch) - n_steps + 1, size=ppo.segments_a_minibatch)
        inputs = self.actor.segments(stretch.history, stretch.start + starts, n_steps + 1)
        dropout_seed = int(random.integers(2**62))
        with seeded(dropout_seed):
            log_probs = self.actor.train()(inputs)
        odds, values = log_probs.exp().numpy(), self.critic.eval()(inputs)

        rewards, after = stretch.market.outcomes(starts, n_steps)
        orders, actions = map(torch.from_numpy, roll_out(after, odds, ppo.n_rollouts, random))
        estimates = gae(
            rewards / self._unit, after, odds, values.numpy(), ppo.gamma, ppo.gae_lambda
        )
        advantages, returns = map(torch.from_numpy, estimates)
        advantages = _of_choices(advantages, orders, actions)
        return Minibatch(
            inputs,
            dropout_seed,
            orders,
            actions,
            _of_choices(log_probs, orders, actions),
            values.gather(2, orders),
            returns.gather(2, orders),
            advantages / (advantages.std() + 1e-8),
        )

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


def train_ppo(
    split: TapeSplit, config: TraderConfig, seed: int, report: Report = ignore
) -> Learned:
    trainer = PpoTrainer(split.train, config, seed)

    def act(stretch: Stretch) -> np.ndarray:
        return trainer.actor.best_actions(stretch.history, stretch.rows)

    learned = learn(split, config.ppo, trainer.actor, trainer.iterate, act, report)
    return learned._replace(attention=trainer.actor.attention(split.test.history, split.test.rows))


def _of_choices(table: Tensor, orders: Tensor, actions: Tensor) -> Tensor:
    return table.flatten(2).gather(2, actions * table.shape[3] + orders)
