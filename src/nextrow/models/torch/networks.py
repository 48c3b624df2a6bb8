"""The Torch modules of the built-in learners."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

from nextrow.models.learner import Training
from nextrow.models.torch.layers import ByteDropout, NormalisedBlock, QuickLinear

_LEAK = 0.01


def block(d_in: int, d_out: int, activation: nn.Module, dropout: float) -> nn.Module:
    # The batch norm would cancel a bias.
    linear = QuickLinear(d_in, d_out, bias=False)
    return nn.Sequential(linear, nn.BatchNorm1d(d_out), activation, ByteDropout(dropout))


class EmbedCodes(nn.Module):
    """Keeps the values of a row, and replaces each code by a learned vector."""

    values: Tensor
    codes: Tensor
    offsets: Tensor

    def __init__(self, training: Training, d_code: int) -> None:
        super().__init__()
        *offsets, n_codes = (
            0,
            *accumulate(training.columns[j].n_codes for j in training.code_places),
        )
        self.register_buffer("values", torch.tensor(training.value_places, dtype=torch.long))
        self.register_buffer("codes", torch.tensor(training.code_places))
        self.register_buffer("offsets", torch.tensor(offsets))
        self.table = nn.Embedding(n_codes, d_code)
        self.d_out = len(self.values) + d_code * len(self.codes)

    def forward(self, x: Tensor) -> Tensor:
        vectors = self.table(x.index_select(1, self.codes).long() + self.offsets)
        return torch.cat([x.index_select(1, self.values), vectors.flatten(1)], dim=1)


class ResidualNet(nn.Module):
    def __init__(self, d_in: int, d_out: int, width: int, n_blocks: int, dropout: float) -> None:
        super().__init__()
        self.entry = NormalisedBlock(d_in, 1, dropout)
        widths = [d_in, d_in + width, *[2 * width] * (n_blocks - 1)]
        self.blocks = nn.ModuleList(
            nn.Sequential(QuickLinear(d, width, bias=False), NormalisedBlock(width, _LEAK, dropout))
            for d in widths[:-1]
        )
        self.head = nn.Linear(widths[-1], d_out)

    def forward(self, x: Tensor) -> Tensor:
        previous = joined = self.entry(x)
        for layer in self.blocks:
            latest = layer(joined)
            previous, joined = latest, torch.cat([previous.to(latest.dtype), latest], dim=1)
        return self.head(joined)


class SupervisedAutoencoderNet(nn.Module):
    def __init__(
        self,
        d_in: int,
        d_out: int,
        d_code: int,
        widths: Sequence[int],
        noise: float,
        dropout: float,
    ) -> None:
        super().__init__()
        self.noise, self.entry = noise, nn.BatchNorm1d(d_in)
        self.encoder = block(d_in, d_code, nn.SiLU(), 0)
        self.decoder = nn.Sequential(ByteDropout(noise), nn.Linear(d_code, d_in))
        self.side_head = nn.Sequential(
            block(d_in, d_code, nn.SiLU(), noise), nn.Linear(d_code, d_out)
        )
        self.mlp = nn.Sequential(
            nn.BatchNorm1d(d_in + d_code),
            ByteDropout(dropout),
            *(block(a, b, nn.SiLU(), dropout) for a, b in pairwise([d_in + d_code, *widths])),
            nn.Linear(widths[-1], d_out),
        )

    def outputs_and_code(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.entry(x)
        code = self.encoder(x + self.noise * torch.randn_like(x) if self.training else x)
        return self.mlp(torch.cat([x.to(code.dtype), code], dim=1)), code

    def forward(self, x: Tensor) -> Tensor:
        return self.outputs_and_code(x)[0]


class TabMNet(nn.Module):
    """One shared MLP; each member has its own scaling of the input, and its own head."""

    def __init__(
        self, d_in: int, d_out: int, width: int, n_blocks: int, dropout: float, n_heads: int
    ) -> None:
        super().__init__()
        self.adapters = nn.Parameter(torch.randn(n_heads, d_in).sign())
        self.shared = nn.Sequential(
            *(
                nn.Sequential(QuickLinear(d, width), nn.ReLU(inplace=True), ByteDropout(dropout))
                for d in [d_in, *[width] * (n_blocks - 1)]
            )
        )
        self.heads = nn.Parameter(torch.empty(n_heads, width, d_out).uniform_(-1, 1) / width**0.5)
        self.biases = nn.Parameter(torch.zeros(n_heads, 1, d_out))

    def members(self, x: Tensor) -> Tensor:
        """(n, n_heads, d_out)."""
        hidden = self.shared((self.adapters[:, None] * x).flatten(0, 1))
        outputs = hidden.unflatten(0, (len(self.heads), -1)) @ self.heads + self.biases
        return outputs.transpose(0, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.members(x).mean(dim=1)
