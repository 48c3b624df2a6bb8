"""The baseline of the same Transformer without PPO: it forecasts the price, and a rule trades."""

import numpy as np
import torch

from nextrow.progress import Report, ignore
from nextrow.studies.trader.config import TraderConfig
from nextrow.studies.trader.nets import Encoder, seeded
from nextrow.studies.trader.simulator import BUY, HOLD, SELL
from nextrow.studies.trader.stopping import Learned, learn
from nextrow.studies.trader.stretches import Stretch, TapeSplit


def train_supervised(
    split: TapeSplit, config: TraderConfig, seed: int, report: Report = ignore
) -> Learned:
    """Buy when the forecast return would pay for a round trip, and sell when it is below 0."""
    own, ppo, train = config.supervised, config.ppo, split.train
    bid, ask, unit_impact = train.market.quotes.T
    impact = unit_impact * np.sqrt(config.terms.order_value / ask)
    round_trip = np.mean((ask - bid + 2 * (config.terms.fee + impact)) / ask)
    # Labels end where the training stretch does.
    horizon, middle = min(own.horizon, len(train) // 2), np.log(bid + ask)
    returns = middle[horizon:] - middle[:-horizon]
    unit = max(float(returns.std()), 1e-6)
    targets = torch.from_numpy(returns / unit).float()
    length, random = min(ppo.segment_length, len(targets)), np.random.default_rng(seed)

    def update() -> float:
        starts = random.integers(len(targets) - length + 1, size=ppo.segments_a_minibatch)
        forecasts = net.train()(net.segments(train.history, train.start + starts, length))[..., 0]
        loss = (forecasts - targets[starts[:, None] + np.arange(length)]).square().mean()
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), ppo.max_grad_norm, foreach=True)
        optimiser.step()
        return loss.item()

    def iterate(share_done: float) -> dict[str, float]:
        optimiser.param_groups[0]["lr"] = own.learning_rate * (1 - share_done)
        losses = [update() for _ in range(ppo.n_minibatches)]
        return {"n_trades": ppo.n_segments * length, "loss": float(np.mean(losses))}

    def act(stretch: Stretch) -> np.ndarray:
        forecast = unit * np.concatenate(list(net.outputs(stretch.history, stretch.rows)))[:, 0]
        return np.select([forecast > round_trip, forecast < 0], [BUY, SELL], HOLD).astype(np.int8)

    with seeded(seed):
        net = Encoder(config.net.d_actor, 1, config.net)
        optimiser = torch.optim.Adam(net.parameters(), fused=True)
        return learn(split, own, net, iterate, act, report)
