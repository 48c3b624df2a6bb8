"""The Transformer encoder, and the actor and critic on top of it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from nextrow.models.hardware import cpu_has_bfloat16
from nextrow.models.torch.layers import ByteDropout
from nextrow.studies.trader.attention import BandedAttention
from nextrow.studies.trader.config import Net
from nextrow.studies.trader.inputs import NAMES
from nextrow.studies.trader.simulator import ACTIONS, BUY, SELL

_RULED_OUT = -1e4  # finite, so that 0 x log 0 in the entropy is 0
_ROWS_AT_ONCE = 2048


class EncoderLayer(nn.Module):
    """Torch's encoder layer, in which a trade attends to the last `window` trades alone.

    Scores fall linearly with distance (ALiBi), and nothing else tells of position. So a trade
    gets the same output wherever its segment was cut.
    """

    bias: Tensor

    def __init__(self, d: int, net: Net) -> None:
        super().__init__()
        self.qkv, self.mix = nn.Linear(d, 3 * d), nn.Linear(d, d)
        self.widen, self.narrow = nn.Linear(d, net.widening * d), nn.Linear(net.widening * d, d)
        self.norm1, self.norm2 = nn.LayerNorm(d), nn.LayerNorm(d)
        self.dropout = ByteDropout(net.dropout)
        slopes = 2 ** (-8 * torch.arange(1, net.n_heads + 1) / (net.n_heads + 1))
        bias = -slopes[:, None] * torch.arange(net.window)
        self.register_buffer("bias", bias[:, :, None, None], persistent=False)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """(segments, rows, d) to the same less its first `window - 1` rows, and the attention."""
        n_segments, n_rows, d = x.shape
        n_heads, window = self.bias.shape[:2]
        # This product comes out with the rows last, as the attention wants them.
        qkv = torch.addmm(self.qkv.bias[:, None], self.qkv.weight, x.flatten(0, 1).T)
        by_head = qkv.float().view(3, n_heads, -1, n_segments, n_rows)
        seen, weights = BandedAttention.apply(by_head, self.bias)
        mixed = self.mix(seen.view(d, -1).T).view(n_segments, -1, d)
        x = self.norm1(x[:, window - 1 :] + self.dropout(mixed))
        x = self.norm2(x + self.dropout(self.narrow(self.dropout(self.widen(x).relu()))))
        return x, weights


class Encoder(nn.Module):
    """(segments, context + rows, 17) to (segments, rows, d_out), in one causal pass."""

    def __init__(self, d: int, d_out: int, net: Net) -> None:
        super().__init__()
        self.net, self.uses_bfloat16 = net, False
        self.embedding = nn.Sequential(nn.Linear(len(NAMES), d), nn.LayerNorm(d))
        self.layers = nn.ModuleList(EncoderLayer(d, net) for _ in range(net.n_layers))
        self.head = nn.Linear(d, d_out)
        with torch.no_grad():  # start with even odds, and values of 0
            self.head.weight *= 0.01
            self.head.bias.zero_()

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.uses_bfloat16):
            x = self.embedding(inputs)
            for layer in self.layers:
                x, _ = layer(x)
        return self.head(x.float())

    def segments(self, history: np.ndarray, starts: np.ndarray, length: int) -> Tensor:
        """The inputs for `length` rows from each start. Rows before the tape stand at 0."""
        rows = starts[:, None] + np.arange(-self.net.context, length)
        return torch.from_numpy(history[rows.clip(0)] * (rows >= 0)[..., None])

    @torch.no_grad()
    def outputs(self, history: np.ndarray, rows: slice) -> Iterator[np.ndarray]:
        """The outputs for `rows` without dropout, a piece at a time."""
        for inputs in self.eval()._pieces(history, rows):
            yield self(inputs)[0].numpy()

    @torch.no_grad()
    def attention(self, history: np.ndarray, rows: slice) -> np.ndarray:
        """(layers, heads, lags): mean attention over `rows`."""
        total = torch.zeros(self.net.n_layers, self.net.n_heads, self.net.window)
        for inputs in self.eval()._pieces(history, rows):
            x, n_rows = self.embedding(inputs), inputs.shape[1] - self.net.context
            for i, layer in enumerate(self.layers):
                x, weights = layer(x)
                total[i] += weights[:, :, 0, -n_rows:].sum(dim=2)
        return total.numpy() / (rows.stop - rows.start)

    def _pieces(self, history: np.ndarray, rows: slice) -> Iterator[Tensor]:
        for start in range(rows.start, rows.stop, _ROWS_AT_ONCE):
            yield self.segments(history, np.array([start]), min(_ROWS_AT_ONCE, rows.stop - start))


class PositionNet(Encoder):
    """Outputs that are polynomials in the position, with coefficients from the encoder.

    The position joins after the encoder, so one pass serves every position that a rollout meets.
    """

    powers: Tensor

    def __init__(self, d: int, d_out: int, degree: int, net: Net, max_orders: int) -> None:
        super().__init__(d, d_out * (degree + 1), net)
        powers = torch.linspace(-1, 1, max_orders + 1) ** torch.arange(degree + 1)[:, None]
        self.register_buffer("powers", powers, persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        """(segments, rows, d_out, positions)."""
        return super().forward(inputs).unflatten(-1, (-1, len(self.powers))) @ self.powers


class Actor(PositionNet):
    ruled_out: Tensor

    def __init__(self, net: Net, max_orders: int) -> None:
        super().__init__(net.d_actor, len(ACTIONS), 1, net, max_orders)
        ruled_out = torch.zeros(len(ACTIONS), max_orders + 1)
        ruled_out[SELL, 0] = ruled_out[BUY, max_orders] = _RULED_OUT
        self.register_buffer("ruled_out", ruled_out, persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        """Log probabilities, (segments, rows, actions, positions)."""
        return (super().forward(inputs) + self.ruled_out).log_softmax(dim=2)

    def best_actions(self, history: np.ndarray, rows: slice) -> np.ndarray:
        """The likeliest action for each of `rows` and each position."""
        tables = self.outputs(history, rows)
        return np.concatenate([table.argmax(axis=1).astype(np.int8) for table in tables])


class Critic(PositionNet):
    def __init__(self, net: Net, max_orders: int) -> None:
        super().__init__(net.d_critic, 1, 2, net, max_orders)
        # It takes most of the training time, and is never served.
        self.uses_bfloat16 = cpu_has_bfloat16()

    def forward(self, inputs: Tensor) -> Tensor:
        """Values, (segments, rows, positions)."""
        return super().forward(inputs)[:, :, 0]


def load_actor(net: Net, max_orders: int, weights: dict[str, np.ndarray]) -> Actor:
    with seeded(0):
        actor = Actor(net, max_orders)
    actor.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    return actor.eval()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Fix Torch's random numbers within the block, and leave the caller's as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
