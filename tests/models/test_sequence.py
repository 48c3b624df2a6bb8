"""Sequence nets: their batches, what they learn, and that the engine serves what they predict."""

import numpy as np
import pytest
import torch
from torch import nn

import nextrow
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.features.transform import Column
from nextrow.models.learner import Examples, Training
from nextrow.models.sequence import windows as cutting


def market(n_days=12, n_steps=20, n_symbols=6, seed=0, n_targets=1):
    """The label is the symbol's first feature one row ago. Symbols come and go, in any order."""
    rng = np.random.default_rng(seed)
    step, symbol = np.transpose([
        (step, 7 * symbol)
        for step in range(n_days * n_steps)
        for symbol in rng.permutation(n_symbols)[: rng.integers(n_symbols - 2, n_symbols + 1)]
    ])  # fmt: skip
    features = rng.normal(size=(len(step), 3)).astype(np.float32)
    label = np.zeros(len(step), np.float32)
    for rows in (np.flatnonzero(symbol == one) for one in np.unique(symbol)):
        label[rows[1:]] = features[rows[:-1], 0]
    ones, targets = np.ones(len(step), np.float32), np.tile(label[:, None], n_targets)
    return Examples(features, targets, ones, step // n_steps, label, step, symbol)


def fit(learner, train, **options):
    return learner.fit(Training(train, task="regression", **options))


def served(fitted, rows):
    return Machine(Tables(fitted.export())).answer(rows.features, *rows.keys)


def r2(fitted, rows):
    error = fitted.predict_with_keys(rows.features, rows.keys) - rows.targets
    return 1 - (error**2).mean() / (rows.targets**2).mean()


def own_torch(make):
    class Own(nextrow.TorchSequenceLearner):
        kind = "own"

        def build(self, training):
            return make()

    return Own


class Net(nn.Module):
    def __init__(self, layer, pick=lambda results: results[0]):
        super().__init__()
        self.layer, self.pick, self.head = layer, pick, nn.Linear(8, 1)

    def forward(self, x):
        return self.head(self.pick(self.layer(x)))


@pytest.mark.parametrize("restarts", [True, False])
@pytest.mark.parametrize(("along", "across"), [(True, False), (True, True), (False, True)])
def test_windows_hold_each_row_once_and_keep_lanes_in_order_and_steps_whole(
    along, across, restarts, monkeypatch
):
    monkeypatch.setattr(cutting, "_PART_ROWS", 500)
    keys, reach = market().keys, cutting.Reach(along, across, restarts)
    batches = [w.rows for w in cutting.windows(keys, reach, 60, 4, np.random.default_rng(0))]
    order = np.concatenate(batches)
    assert sorted(order) == list(range(len(keys.day)))
    assert 15 < np.median([len(rows) for rows in batches]) <= 72
    lane = keys.symbol + 100 * keys.day * restarts
    for one in np.unique(lane) if along else ():
        assert (np.diff(order[lane[order] == one]) > 0).all()
    if across:
        n_runs = sum(1 + np.count_nonzero(np.diff(keys.step[rows])) for rows in batches)
        assert n_runs == len(np.unique(keys.step))


LEARNERS = {
    "gru": lambda **o: nextrow.GRU(width=12, n_layers=2, later_width=7, **o),
    "blocks": lambda **o: nextrow.GRU(width=8, n_layers=2, n_heads=2, **o),
    "lstm": own_torch(lambda: Net(nn.LSTM(3, 8, 2, batch_first=True, dropout=0.1))),
    "last step": own_torch(lambda: Net(nn.GRU(3, 8, batch_first=True), lambda r: r[0][:, -1])),
    "last state": own_torch(lambda: Net(nn.GRU(3, 8, 2, False, True), lambda r: r[1][-1])),
}


@pytest.mark.parametrize("state", ["day", "carry"])
@pytest.mark.parametrize("name", LEARNERS)
def test_it_learns_what_needs_memory_and_the_engine_serves_it(name, state):
    learner = LEARNERS[name](state=state, epochs=5, batch_size=48, window=4, learning_rate=0.03)
    fitted, test = fit(learner, market()), market(seed=1, n_days=20)
    assert r2(fitted, test) > 0.7
    predictions = fitted.predict_with_keys(test.features, test.keys)
    np.testing.assert_allclose(served(fitted, test), predictions, atol=3e-5)


@pytest.mark.parametrize("state", ["day", "carry"])
@pytest.mark.parametrize("name", ["gru", "blocks", "lstm"])
def test_training_sees_the_state_that_serving_does(name, state):
    rows, learner = market(), LEARNERS[name](state=state, window=3)
    trainer, seen = learner.trainer(Training(rows, task="regression")), np.zeros(len(rows.day))
    trainer.net.train = lambda mode=True: trainer.net  # no dropout
    trainer.net.register_forward_hook(
        lambda net, x, out: seen.__setitem__(trainer.window.rows, out.detach().ravel())
    )
    for _, batch in trainer.batches(rows, 40, np.random.default_rng(0)):
        trainer.step(batch, learning_rate=0.0)
    trainer.net._forward_hooks.clear()
    np.testing.assert_allclose(served(trainer, rows)[:, 0], seen, atol=1e-5)


def test_the_net_that_comes_back_is_plain_torch_and_agrees():
    rows = market(n_days=1)
    fitted, one = fit(nextrow.GRU(epochs=1), rows), rows.symbol == 7
    own = fitted.native.eval()(torch.tensor(rows.features[None, one]))[0].detach().numpy()
    expected = own * rows.targets.std() + rows.targets.mean()
    np.testing.assert_allclose(served(fitted, rows)[one], expected, atol=1e-5)


def test_attention_learns_what_only_the_other_symbols_show():
    def crowd(seed, n_symbols):
        rows = market(seed=seed, n_symbols=n_symbols)
        mean = np.bincount(rows.step, rows.features[:, 0]) / np.bincount(rows.step)
        return rows._replace(targets=mean[rows.step, None].astype(np.float32))

    learner = nextrow.SymbolAttention(width=16, epochs=6, batch_size=48, learning_rate=0.01)
    fitted, test = fit(learner, crowd(0, 6)), crowd(1, 9)
    assert r2(fitted, test) > 0.8
    predictions = fitted.predict_with_keys(test.features, test.keys)
    np.testing.assert_allclose(served(fitted, test), predictions, atol=1e-5)


def test_towers_and_codes_are_served():
    rows = market(n_days=2, n_targets=3)
    rows.features[:, 2] = rows.symbol // 7
    columns = [Column("a"), Column("b"), Column("code", n_codes=6)]
    fitted = fit(nextrow.GRU(width=8, towers=True, epochs=1), rows, columns=columns)
    predictions = fitted.predict_with_keys(rows.features, rows.keys)
    np.testing.assert_allclose(served(fitted, rows), predictions, atol=1e-5)


@pytest.mark.parametrize(("n_steps", "context"), [(1, "history"), (7, "history"), (8, "day")])
def test_the_state_carries_on_over_short_days(n_steps, context):
    assert nextrow.GRU().context(market(n_steps=n_steps).keys) == context


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Net(nn.GRU(3, 4, batch_first=True, bidirectional=True)), "look-ahead"),
        (lambda: Net(nn.GRU(3, 8)), "batch_first"),
        (lambda: Net(nn.RNN(3, 8, batch_first=True)), "only GRU and LSTM"),
        (lambda: Net(nn.GRU(3, 8, batch_first=True), lambda r: r[0].mean(1)), "a step at a time"),
        (lambda: nn.GRU(3, 1, batch_first=True), "one tensor"),
    ],
)
def test_a_net_that_cannot_go_a_step_at_a_time_is_refused(make, words):
    with pytest.raises(nextrow.NextrowError, match=words):
        fit(own_torch(make)(epochs=1), market(n_days=1))


def test_a_keras_model_with_a_gru_and_an_lstm():
    from keras import Sequential, layers

    class Own(nextrow.KerasSequenceLearner):
        kind = "own"

        def build(self, training):
            gru = layers.GRU(8, return_sequences=True, dropout=0.01)
            return Sequential([gru, layers.LSTM(8), layers.Dense(1)])

    learner = Own(state="carry", epochs=8, batch_size=48, window=8, learning_rate=0.1)
    fitted, test = fit(learner, market()), market(seed=1)
    assert r2(fitted, test) > 0.7
    one, train = test.symbol == 7, market().targets
    answers, own = served(fitted, test), fitted.native(test.features[None, one]).numpy()
    np.testing.assert_allclose(answers[one][-1], own[0] * train.std() + train.mean(), atol=1e-5)
    predictions = fitted.predict_with_keys(test.features, test.keys)
    np.testing.assert_allclose(answers, predictions, atol=1e-5)
