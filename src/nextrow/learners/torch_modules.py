"""The Torch modules of the built-in learners."""

import torch
from torch import Tensor, nn


class ByteDropout(nn.Module):
    """Dropout that spends one random byte on each value, so its rate is a multiple of 1/256.

    On a CPU, drawing `nn.Dropout`'s random numbers takes longer than the matrix products.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.n_dropped = min(round(256 * rate), 255)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.n_dropped:
            return x
        words = torch.empty(-(-x.numel() // 8), dtype=torch.int64, device=x.device)
        draws = words.random_(-(2**63), None).view(torch.uint8)[: x.numel()].view(x.shape)
        kept = (draws >= self.n_dropped).view(torch.uint8).to(x.dtype)
        return x * kept.mul_(256 / (256 - self.n_dropped))


class ResidualNet(nn.Module):
    def __init__(self, d_in: int, d_out: int, width: int, n_blocks: int, dropout: float) -> None:
        super().__init__()
        self.entry = nn.Sequential(nn.BatchNorm1d(d_in), ByteDropout(dropout))
        *d_blocks, d_head = [d_in, d_in + width, *[2 * width] * (n_blocks - 1)]
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Linear(d, width), nn.BatchNorm1d(width), nn.LeakyReLU(), ByteDropout(dropout)
            )
            for d in d_blocks
        )
        self.head = nn.Linear(d_head, d_out)

    def forward(self, x: Tensor) -> Tensor:
        previous = joined = self.entry(x)
        for block in self.blocks:
            latest = block(joined)
            previous, joined = latest, torch.cat([previous, latest], dim=1)
        return self.head(joined)
