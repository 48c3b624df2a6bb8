import numpy as np
import pytest

from nextrow import NextrowError
from nextrow.models.learner import Examples, Training
from nextrow.models.registry import LEARNERS

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 2)).astype(np.float32)
SKEWED = np.where(np.arange(600) % 10 == 0, 10, 0).astype(np.float32)[:, None]
ROWS = Examples(X, SKEWED, np.ones(600, np.float32), np.arange(600) // 50, X[:, 0])
SMALL = {"width": 4, "n_blocks": 1, "batch_size": 100, "epochs": 25, "learning_rate": 0.05}

pytestmark = pytest.mark.parametrize("kind", ["residual_mlp", "plain_mlp"])


# The mean is 1, the median 0, and with a delta of one deviation (3) Huber's centre is 1/3.
@pytest.mark.parametrize(("loss", "centre"), [("squared", 1), ("huber", 1 / 3), ("absolute", 0)])
def test_a_net_trains_and_stops_on_the_runs_loss(kind, loss, centre):
    training = Training(ROWS, ROWS, task="regression", loss=loss)
    fitted = LEARNERS[kind](**SMALL, patience=25).fit(training)
    predictions = fitted.predict(X)
    assert predictions.mean() == pytest.approx(centre, abs=0.12)
    error = np.abs(predictions - SKEWED)
    huber = np.where(error < 3, error**2 / 2, 3 * (error - 1.5))
    expected = {"squared": error**2, "huber": huber, "absolute": error}[loss].mean()
    assert fitted.curves.stop[fitted.rounds - 1] == pytest.approx(expected, rel=1e-4)
    assert len(fitted.curves.train) == len(fitted.curves.stop) == 25


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda losses: losses[:, None], r"of shape \(100,\), and it gave \(100, 1\)"),
        (lambda losses: losses[0], r"it gave \(\)"),
        (lambda losses: losses + np.nan, "the training loss is nan in epoch 1"),
    ],
)
def test_a_users_loss_of_the_wrong_shape_or_nan_is_refused(kind, spoil, message):
    class Mine(LEARNERS[kind]):
        def loss(self, net, features, targets, task):
            assert task == "regression"
            return spoil(super().loss(net, features, targets, task))

    with pytest.raises(NextrowError, match=message):
        Mine(**SMALL).fit(Training(ROWS, task="regression"))
