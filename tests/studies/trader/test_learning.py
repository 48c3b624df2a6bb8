import numpy as np
import pytest
import torch

from nextrow.progress import ignore
from nextrow.studies.trader import TraderConfig, read_tape, split_tape, synthetic_tape
from nextrow.studies.trader.config import Schedule
from nextrow.studies.trader.ppo import Trainer, gae, train_ppo
from nextrow.studies.trader.simulator import BUY, HOLD, ORDERS
from nextrow.studies.trader.stopping import learn


def test_gae_bootstraps_at_the_end_of_a_segment():
    rewards, values = np.array([[1.0, 2.0]]), np.array([[3.0, 4.0, 10.0]])
    # The one-step errors are 1 + 2 - 3 = 0 and 2 + 5 - 4 = 3.
    assert gae(rewards, values, 0.5, 0.5).tolist() == [[0.75, 3]]
    assert (gae(rewards, values, 0.5, 1) + values[:, :2]).tolist() == [[1 + 1 + 2.5, 2 + 5]]


def test_the_first_ratio_is_one_under_dropout(split):
    trainer = Trainer(split.train, TraderConfig(), seed=0)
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
    config = TraderConfig.changed(small)
    split = split_tape(read_tape(synthetic_tape(20_000, trend=0)), config)
    learned = train_ppo(split, config, seed=0)
    assert learned.log[-1]["trading_rate"] < learned.log[0]["trading_rate"] / 2
    assert split.test.market.play(learned.test_actions)[:, ORDERS].mean() < 1


@pytest.mark.parametrize("spread", [0, 0.02])
def test_flat_prices_give_no_nan(make_frame, small, spread):
    config = TraderConfig.changed(small | {"ppo.n_iterations": 3, "terms.fee": spread})
    learned = train_ppo(split_tape(read_tape(make_frame([50] * 1000, spread))), config, seed=0)
    assert all(np.isfinite(weights).all() for weights in learned.weights.values())
    assert learned.validation_score <= 0


def test_a_seed_repeats_and_leaves_torchs_own_alone(split, small):
    config, state = TraderConfig.changed(small | {"ppo.n_iterations": 2}), torch.get_rng_state()
    first, second, other = (train_ppo(split, config, seed).log for seed in (1, 1, 2))
    assert first == second != other
    assert torch.equal(state, torch.get_rng_state())
