import keras
import numpy as np
import pytest
import tensorflow as tf
import torch

from nextrow import NextrowError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.features.transform import Column
from nextrow.models.fine_tuning import FineTuning
from nextrow.models.keras.block import NormalisedBlock
from nextrow.models.keras.rectified_adam import RectifiedAdam
from nextrow.models.learner import Examples, Training
from nextrow.models.recipes import fit_recipe
from nextrow.models.registry import LEARNERS
from nextrow.models.torch.layers import ByteDropout

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1200, 4)).astype(np.float32)
COLUMNS = [*map(Column, "abcd")]
SMALL = {"width": 16, "batch_size": 100, "epochs": 8, "learning_rate": 0.03, "dropout": 0}


def examples(labels, features=X, gain=X[:, 0]):
    ones = np.ones(len(X), np.float32)
    return Examples(
        features, labels[:, None].astype(np.float32), ones, np.arange(len(X)) // 40, gain
    )


def assert_exports(fitted, features):
    served = Machine(Tables(fitted.export())).answer(features)
    np.testing.assert_allclose(served, fitted.predict(features), atol=1e-5)


@pytest.mark.parametrize("decay", [0, 0.1])
def test_rectified_adam_follows_torchs(decay):
    ours, theirs = keras.Variable(X[0]), torch.nn.Parameter(torch.tensor(X[0]))
    optimiser = RectifiedAdam(0.05, weight_decay=decay or None)
    reference = torch.optim.RAdam([theirs], 0.05, weight_decay=decay, decoupled_weight_decay=True)
    for gradient in X[1:40]:
        theirs.grad = torch.tensor(gradient)
        reference.step()
        optimiser.apply([keras.ops.convert_to_tensor(gradient)], [ours])
        np.testing.assert_allclose(ours.numpy(), theirs.detach(), atol=2e-6)


def test_the_schedule_is_torchs_cosine_with_warm_restarts():
    learner = LEARNERS["residual_mlp"](restart_epochs=4, learning_rate=0.1)
    optimiser = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], 0.1)
    reference = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimiser, 4)
    for epoch in np.arange(0, 10, 0.25):
        reference.step(epoch)
        assert learner.learning_rate_at(epoch) == pytest.approx(reference.get_last_lr()[0])


def test_dropout_drops_its_share_afresh_and_keeps_the_mean():
    ones = np.ones((2000, 50), np.float32)
    in_torch, in_keras = ByteDropout(0.25), NormalisedBlock(dropout=0.25)
    in_keras(ones)
    in_keras.norm.beta.assign(ones[0])
    for drop in (lambda: in_torch(torch.tensor(ones)), lambda: in_keras(ones, training=True)):
        first, second = np.asarray(drop()), np.asarray(drop())
        assert [(first == 0).mean(), first.mean()] == pytest.approx([0.25, 1], abs=0.01)
        for other in (second, np.roll(first, 1, axis=0), np.roll(first, 1, axis=1)):
            assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.015


@pytest.mark.parametrize("activation", ["linear", "relu", "swish", "mish"])
def test_the_fused_block_trains_as_the_stock_layers_do(activation):
    rng = np.random.default_rng(0)
    x, upstream = tf.unstack(rng.normal(3, 2, (2, 64, 6)).astype(np.float32))
    block, norm = NormalisedBlock(activation, 0.3), keras.layers.BatchNormalization(momentum=0.9)
    block(x), norm(x)
    weights = rng.uniform(0.5, 2, (4, 6))
    block.norm.set_weights(weights), norm.set_weights(weights)

    def results(forward, layer):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = forward()
        gradients = tape.gradient(y, [x, layer.gamma.value, layer.beta.value], upstream)
        return y, *gradients, layer.moving_mean + 0, layer.moving_variance + 0

    fused = tf.function(lambda: results(lambda: block(x, training=True), block.norm))()
    mask, activate = (fused[0].numpy() != 0) / np.float32(0.7), keras.activations.get(activation)
    stock = results(lambda: activate(norm(x, training=True)) * mask, norm)
    for ours, theirs in zip(fused, stock, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("ops", [torch, keras.ops])
def test_the_fine_tuners_objectives_written_out(ops):
    tensor = torch.tensor if ops is torch else keras.ops.convert_to_tensor
    logits, gains = tensor([[9.0], [9.0], [-9.0]]), tensor([[3.0, 0, 0], [0, -1, 5]])
    assert float(FineTuning(objective="ratio").loss(ops, logits, gains, 7)) == pytest.approx(
        -4 / 10
    )
    assert float(FineTuning(strength=0.1).loss(ops, logits, gains, 7)) == pytest.approx(
        7 - 0.1 * 4 / 2
    )


@pytest.mark.parametrize("objective", ["profit", "ratio"])
@pytest.mark.parametrize("kind", ["residual_mlp", "plain_mlp"])
def test_fine_tuning_earns_what_the_labels_do_not_show(kind, objective):
    train, gain = examples(np.full(len(X), 0.5), gain=X[:, 1] + 0.2), X[:, 1] + 0.2
    tuning = {"every": 1, "objective": objective, "learning_rate_share": 0.5, "sharpness": 2}

    plain, tuned = (
        LEARNERS[kind](**SMALL, fine_tuning=each).fit(Training(train)).predict(X)[:, 0]
        for each in (None, tuning)
    )
    assert np.corrcoef(tuned, gain)[0, 1] > max(0.4, np.corrcoef(plain, gain)[0, 1] + 0.2)
    # The ratio is the same for actions of any size, so it orders the rows and sets no level.
    if objective == "profit":
        assert gain @ (tuned > 0.5) > 1.5 * gain.sum()


@pytest.mark.parametrize("kind", ["spike_net", "spike_filter_resnet"])
def test_codes_are_embedded(kind):
    features = np.c_[X[:, :2], np.random.default_rng(1).integers(0, 9, (len(X), 2))].astype("f4")
    labels, columns = features[:, 3] % 2, [*COLUMNS[:2], Column("x", 9), Column("y", 9)]
    fitted = LEARNERS[kind](**SMALL).fit(Training(examples(labels, features), columns=columns))
    assert ((fitted.predict(features)[:, 0] > 0.5) == labels).mean() > 0.95
    assert_exports(fitted, features)


def test_a_net_refuses_missing_values():
    with pytest.raises(NextrowError, match="add a fill"):
        LEARNERS["residual_mlp"]().fit(Training(examples(X[:, 0] > 0, np.where(X > 3, np.nan, X))))


def test_a_model_for_each_side_learns_what_stumps_cannot():
    labels = X[:, 0] * X[:, 1] > 0
    learner = LEARNERS["lightgbm"](per_side="a", n_leaves=2, min_leaf_rows=5, feature_share=1)
    fitted = fit_recipe(learner, Training(examples(labels), rounds=30, columns=COLUMNS))
    assert ((fitted.predict(X)[:, 0] > 0.5) == labels).mean() > 0.95
    assert_exports(fitted, X)


def test_neutralised_predictions_have_no_linear_exposure():
    features = np.where(X < -2, np.nan, X)
    learner = LEARNERS["lightgbm"](neutralize=1, min_leaf_rows=5, feature_share=1)
    fitted = fit_recipe(learner, Training(examples(X[:, 0] > 0, features), rounds=30))
    centred = np.nan_to_num(features - np.nanmean(features, axis=0))
    assert np.abs(np.corrcoef(centred.T, fitted.predict(features).T)[-1, :-1]).max() < 1e-4
    assert_exports(fitted, features)


def test_the_fine_tuner_takes_each_day_whole_and_once_in_bounded_batches():
    sizes = [100, 5000, 9000, 3000, 3000, 50, 4000]
    day = np.repeat(np.arange(7), sizes)
    rows = Examples(*[np.ones(len(day))] * 3, day, np.ones(len(day)))
    gains = [gains for _, gains in FineTuning().batches(rows, np.random.default_rng(0))]
    assert sorted(np.concatenate([matrix.sum(axis=1) for matrix in gains])) == sorted(sizes)
    assert all(matrix.shape[1] <= 8192 or len(matrix) == 1 for matrix in gains)
