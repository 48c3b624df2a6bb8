"""Gradient steps and refits while a bundle serves."""

import numpy as np
import pytest
import torch
from torch import nn

import nextrow
from nextrow.engine import net_updates
from nextrow.engine.bundle import Bundle, load_bundle
from nextrow.engine.ensemble import Blend, Member
from nextrow.engine.gradients import Pass
from nextrow.engine.lessons import Lesson, Objective
from nextrow.engine.model_updates import ModelUpdates
from nextrow.engine.net_updates import GradientSteps
from nextrow.engine.program import Program
from nextrow.engine.tree_updates import Refits
from nextrow.models.learner import Examples, Training

N_STEPS, N_SYMBOLS, N_FEATURES = 25, 8, 4
UPDATES = ModelUpdates(GradientSteps(0.01, 3, 0.5), Refits(2, 3), Objective("squared", 1.0, 5.0))
TIME, SYMBOL = np.divmod(np.arange(N_STEPS * N_SYMBOLS), N_SYMBOLS)


def day_of(day, sign=-1):
    """The members were trained with a `sign` of 1."""
    x = np.random.default_rng(day).normal(size=(len(TIME), N_FEATURES)).astype(np.float32)
    return x, sign * (np.abs(x[:, 0]) - 0.8) * 1.6


def training(n_days):
    x, y = map(np.concatenate, zip(*(day_of(100 + d, 1) for d in range(n_days)), strict=True))
    step, ones = np.arange(len(y)) // N_SYMBOLS, np.ones(len(y), np.float32)
    rows = Examples(x, y[:, None], ones, step // N_STEPS, ones, step, np.tile(SYMBOL, n_days))
    return Training(rows, task="regression")


@pytest.fixture(scope="module")
def members():
    learners = {
        "gru": nextrow.GRU(width=8, state="carry", epochs=4, batch_size=64, window=4),
        "trees": nextrow.LightGBM(rounds=40, learning_rate=0.2, min_leaf_rows=9, feature_share=1),
    }
    models = {name: learner.fit(training(8)).export() for name, learner in learners.items()}
    return {name: Member(name, name, Program(N_FEATURES), model) for name, model in models.items()}


def bundle_of(members, reveal=(1, "days"), updates=UPDATES):
    schema = {
        "features": list("abcd"), "kind": "table", "returns": ["y"], "time": "t", "symbol": "s",
        "in_steps": True, "reveal": reveal,
    }  # fmt: skip
    return Bundle(list(members), Blend(), schema, updates=updates)


def served(stream, days, labels_of=lambda day, labels: labels):
    answers = []
    for day in days:
        x, y = day_of(day)
        answers.append(stream.step(x, day, TIME, SYMBOL, 1.0))
        stream.learn(TIME[::-1], SYMBOL[::-1], labels_of(day, y)[::-1])
    return np.array(answers)


class Zoo(nn.Module):
    def __init__(self):
        super().__init__()
        self.into, self.norm, self.out = nn.Linear(4, 8), nn.LayerNorm(8), nn.Linear(16, 1)
        self.across = nextrow.AcrossSymbols(8, 2)
        self.gru, self.lstm = nn.GRU(8, 8, batch_first=True), nn.LSTM(8, 8, batch_first=True)

    def forward(self, x):
        x = nn.functional.silu(self.into(x))
        x = x + self.across(self.norm(x))
        y = self.lstm(self.gru(x)[0].relu() * x.softmax(-1))[0]
        return self.out(torch.cat([y, x / (2 + y.tanh())], -1))


def test_the_gradients_of_a_program_are_torchs():
    class Own(nextrow.TorchSequenceLearner):
        kind = "own"

        def build(self, training):
            return Zoo()

    trainer, (x, pull) = Own().trainer(training(1)), day_of(0)
    program, net = trainer.export(), trainer.net
    expected = net(torch.tensor(x).unflatten(0, (N_STEPS, -1)).transpose(0, 1))[..., 0].T.ravel()
    (expected * torch.tensor(pull)).sum().backward()

    forward = Pass(program, Lesson(x, 0 * TIME, TIME, SYMBOL, pull, pull), {})
    np.testing.assert_allclose(forward.answers, expected.detach(), atol=1e-5)
    found, parameters = forward.gradients(pull), dict(net.named_parameters())
    assert len(found) == len(parameters) - 2  # the layer norm's stay as they are
    for (number, name), gradient in found.items():
        values = program.nodes[number].arrays["weight"]
        (own,) = (own for own, p in parameters.items() if np.array_equal(p.detach(), values))
        theirs = parameters[own.replace("weight", name)].grad
        np.testing.assert_allclose(gradient, theirs, atol=1e-3 * theirs.abs().max())


@pytest.mark.parametrize("name", ["gru", "trees"])
def test_it_follows_a_curve_that_has_turned_over(members, name):
    bundle, truth = bundle_of([members[name]]), day_of(29)[1]
    frozen, updated = (served(b.batch_stream(), range(30)) for b in (bundle.frozen(), bundle))
    np.testing.assert_array_equal(updated[0], frozen[0])
    assert np.mean((frozen[-1] - truth) ** 2) > 2 * truth.var()
    assert np.mean((updated[-1] - truth) ** 2) < 0.2 * truth.var()


@pytest.mark.parametrize("n_late", [1, 3, N_STEPS + 2])
def test_no_label_counts_before_it_is_revealed_and_whole_days_count_at_once(members, n_late):
    def answers(changed_day):
        stream = bundle_of(members.values(), (n_late, "steps")).batch_stream()
        x, y = (
            np.stack(v).reshape(-1, N_SYMBOLS, *v[0].shape[1:]) for v in zip(*days, strict=True)
        )
        y[changed_day * N_STEPS : (changed_day + 1) * N_STEPS] += 1
        for step in range(len(x)):
            if (due := step - n_late) >= 0:
                stream.learn(due % N_STEPS, SYMBOL[:N_SYMBOLS], y[due])
            yield stream.step(x[step], *divmod(step, N_STEPS), SYMBOL[:N_SYMBOLS], 1.0)

    days = [day_of(day) for day in range(4)]
    differs = (np.array([*answers(1)]) != np.array([*answers(9)])).any(axis=1)
    assert differs.argmax() == 2 * N_STEPS - 1 + n_late


def test_a_saved_bundle_and_a_stream_that_takes_over_make_the_same_updates(members, tmp_path):
    bundle = bundle_of(members.values())
    expected = served(bundle.batch_stream(), range(8))
    bundle.save(tmp_path / "bundle")
    loaded = load_bundle(tmp_path / "bundle")
    assert loaded.updates == UPDATES
    first = loaded.batch_stream()
    np.testing.assert_array_equal(served(first, range(4)), expected[:4])
    without_the_gru = loaded.batch_stream([1], after=first)
    second = loaded.batch_stream(after=without_the_gru)
    np.testing.assert_array_equal(served(second, range(4, 8)), expected[4:])


def test_a_bundle_with_a_gru_needs_history(members):
    assert [bundle_of([member]).remembers for member in members.values()] == [True, False]


@pytest.mark.parametrize("wild", [np.nan, np.inf, 1e30])
def test_wild_labels_do_no_lasting_harm(members, wild):
    def labels_of(day, labels):
        return np.where((day == 3) & (TIME < 20), wild, labels)

    answers = served(bundle_of(members.values()).batch_stream(), range(30), labels_of)
    assert np.abs(answers).max() < 10
    assert np.corrcoef(answers[-1], day_of(29)[1])[0, 1] > 0.9


@pytest.mark.parametrize("fault", ["error", "overshoot", "time"])
def test_an_update_that_goes_wrong_is_dropped(members, fault, monkeypatch, capsys):
    steps = GradientSteps(1e3 if fault == "overshoot" else 0.01, 1)
    bundle = bundle_of([members["gru"]], updates=UPDATES._replace(steps=steps))
    stream = bundle.batch_stream()
    if fault == "error":
        monkeypatch.setattr(net_updates, "Pass", lambda *_: np.zeros(1 << 60))
    if fault == "time":
        stream.tutor.most_seconds = -1
    frozen = served(bundle.frozen().batch_stream(), range(3))
    np.testing.assert_array_equal(served(stream, range(3)), frozen)
    assert stream.tutor.n_dropped == 2
    assert "dropped the update of gru from day 1: " in capsys.readouterr().out
