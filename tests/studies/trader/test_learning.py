from itertools import product

import numpy as np
import pytest
import torch

from nextrow.progress import ignore
from nextrow.studies.trader import TraderConfig, read_tape, split_tape, synthetic_tape
from nextrow.studies.trader.config import Schedule
from nextrow.studies.trader.ppo import PpoTrainer, train_ppo
from nextrow.studies.trader.rollouts import gae, roll_out
from nextrow.studies.trader.simulator import BUY, HOLD, ORDERS
from nextrow.studies.trader.stopping import learn


@pytest.mark.parametrize("gae_lambda", [0, 0.7, 1])
def test_gae_is_the_papers_averaged_over_every_path(gae_lambda):
    random, gamma, shape = np.random.default_rng(0), 0.9, (2, 4, 3, 5)
    rewards, after = random.normal(size=shape), random.integers(5, size=shape)
    odds, values = random.random(shape), random.normal(size=(2, 5, 5))
    odds /= odds.sum(axis=2, keepdims=True)
    advantages, returns = gae(rewards, after, odds, values, gamma, gae_lambda)
    for s, start, position in product(range(2), range(4), range(5)):
        by_first_action = np.zeros(3)
        for path in product(range(3), repeat=4 - start):
            held, chance, estimate = position, 1.0, 0.0
            for t, action in enumerate(path, start):
                now = s, t, action, held
                # The last step bootstraps like any other.
                error = rewards[now] + gamma * values[s, t + 1, after[now]] - values[s, t, held]
                estimate += (gamma * gae_lambda) ** (t - start) * error
                held, chance = after[now], chance * (odds[now] if t > start else 1)
            by_first_action[path[0]] += chance * estimate
        mean = odds[s, start, :, position] @ by_first_action
        np.testing.assert_allclose(advantages[s, start, :, position], by_first_action - mean)
        np.testing.assert_allclose(returns[s, start, position], values[s, start, position] + mean)


def test_rollouts_draw_from_the_odds_and_follow_the_simulator(split):
    random, market = np.random.default_rng(0), split.test.market
    _, after = market.outcomes(np.array([0, 50]), 500)
    odds = np.broadcast_to(np.array([1, 3, 2])[:, None] / 6, after.shape)
    orders, actions = roll_out(after, odds, 4, random)
    assert np.bincount(actions.ravel()) / 4000 == pytest.approx([1 / 6, 3 / 6, 2 / 6], abs=0.03)
    moved = (orders + np.array([0, 1, -1])[actions]).clip(0, 20)
    np.testing.assert_array_equal(orders[:, 1:], moved[:, :-1])
    assert len(set(orders[:, 0].ravel())) > 3


def test_the_first_ratio_is_one_under_dropout(split):
    trainer = PpoTrainer(split.train, TraderConfig(), seed=0)
    trainer.iterate()
    batch, other = trainer.collect(), trainer.collect()
    with torch.no_grad():
        assert not torch.equal(trainer.actor.train()(batch.inputs), trainer.actor(batch.inputs))
    first = trainer.update(batch)
    assert (first["kl"], first["clip_fraction"]) == (0, 0)
    assert trainer.update(other)["kl"] > 0


def test_early_stopping_restores_the_best_weights_and_sees_the_test_once(make_frame):
    split = split_tape(read_tape(make_frame(100 + 0.05 * np.arange(1000))))
    module, seen = torch.nn.Linear(1, 1), []

    def iterate(share_done):
        module.bias.data.fill_(round(10 * share_done) + 1)
        return {}

    def act(stretch):
        seen.append(stretch.start)
        return np.full(len(stretch), BUY if module.bias.item() == 2 else HOLD)

    schedule = Schedule(n_iterations=10, check_every=1, patience=3)
    learned = learn(split, schedule, module, iterate, act, ignore)
    assert (learned.best_iteration, len(learned.log), module.bias.item()) == (2, 5, 2)
    assert seen == [split.validation.start] * 5 + [split.test.start]
    assert (learned.test_actions == BUY).all()


def test_it_learns_to_stay_flat_on_a_random_walk(small):
    config = TraderConfig().changed(small)
    split = split_tape(read_tape(synthetic_tape(20_000, trend=0)), config)
    learned = train_ppo(split, config, seed=0)
    assert learned.log[-1]["trading_rate"] < learned.log[0]["trading_rate"] / 2
    assert split.test.market.play(learned.test_actions)[:, ORDERS].mean() < 1


@pytest.mark.parametrize("spread", [0, 0.02])
def test_flat_prices_give_no_nan(make_frame, small, spread):
    config = TraderConfig().changed(small | {"ppo.n_iterations": 3, "terms.fee": spread})
    learned = train_ppo(split_tape(read_tape(make_frame([50] * 1000, spread))), config, seed=0)
    assert all(np.isfinite(weights).all() for weights in learned.weights.values())
    assert learned.validation_score <= 0


def test_a_seed_repeats_and_leaves_torchs_own_alone(split, small):
    config, state = TraderConfig().changed(small | {"ppo.n_iterations": 2}), torch.get_rng_state()
    first, second, other = (train_ppo(split, config, seed).log for seed in (1, 1, 2))
    assert first == second != other
    assert torch.equal(state, torch.get_rng_state())
