"""The Torch modules of the sequence learners. All take (n_symbols, n_steps, width)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from nextrow.engine.errors import NextrowError
from nextrow.models.torch.layers import ByteDropout, QuickLinear


class AcrossSymbols(nn.Module):
    """A Torch layer in which each symbol attends to all symbols of its time step.

    Use it in the net of a `TorchSequenceLearner`. A step may have any number of symbols.

    Parameters
    ----------
    width : int
        Of its input and its output.
    n_heads : int
        It must divide `width`.

    Examples
    --------
    >>> AcrossSymbols(width=8, n_heads=2)(torch.zeros(3, 10, 8)).shape
    torch.Size([3, 10, 8])
    """

    def __init__(self, width: int, n_heads: int = 4) -> None:
        super().__init__()
        if n_heads < 1 or width % n_heads:
            raise NextrowError(f"{n_heads} heads do not divide a width of {width}")
        self.n_heads = n_heads
        self.into, self.out = QuickLinear(width, 3 * width), QuickLinear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.mix(self.into(x)))

    def mix(self, triples: Tensor) -> Tensor:
        return attend(triples.transpose(0, 1), self.n_heads).transpose(0, 1)


def attend(triples: Tensor, n_heads: int, seats: Tensor | None = None) -> Tensor:
    """From (n_steps, n_symbols, 3 x width) queries, keys and values. `seats` marks real rows."""
    queries, keys, values = triples.unflatten(2, (3, n_heads, -1)).permute(2, 0, 3, 1, 4)
    mask = None if seats is None else seats[:, None, None]
    mixed = functional.scaled_dot_product_attention(queries, keys, values, mask)
    return mixed.transpose(1, 2).flatten(2)


class Recurrent(nn.Module):
    """A GRU that gives only its outputs, so that it can stand in a `Sequential`."""

    def __init__(self, d_in: int, width: int) -> None:
        super().__init__()
        self.gru = nn.GRU(d_in, width, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.gru(x)[0]


class Residual(nn.Module):
    def __init__(self, width: int, dropout: float, *layers: nn.Module) -> None:
        super().__init__()
        self.change = nn.Sequential(nn.LayerNorm(width), *layers, ByteDropout(dropout))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.change(x)


class BesideInputs(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([super().forward(x), x], -1)


class EachRow(nn.Module):
    """Applies a module that takes (n, width) rows."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> Tensor:
        return self.module(x.flatten(0, 1)).unflatten(0, x.shape[:2])


class Towers(nn.Module):
    """A net for each auxiliary target. A linear mix of their answers gives the first target."""

    def __init__(self, towers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.towers, self.mix = nn.ModuleList(towers), QuickLinear(len(towers), 1)

    def forward(self, x: Tensor) -> Tensor:
        auxiliary = torch.cat([tower(x) for tower in self.towers], -1)
        return torch.cat([self.mix(auxiliary), auxiliary], -1)


def gru_layers(d_in: int, widths: Sequence[int], dropout: float) -> list[nn.Module]:
    pairs = pairwise([d_in, *widths])
    return [layer for a, b in pairs for layer in (Recurrent(a, b), ByteDropout(dropout))]


def attention_blocks(
    d_in: int, width: int, n_blocks: int, n_heads: int, dropout: float, with_gru: bool
) -> list[nn.Module]:
    """Each block looks across the symbols, and then along the steps or at the row alone."""
    layers: list[nn.Module] = [QuickLinear(d_in, width)]
    for _ in range(n_blocks):
        second = [Recurrent(width, width)] if with_gru else head(width, [2 * width], width, 0.0)
        layers += [
            Residual(width, dropout, AcrossSymbols(width, n_heads)),
            Residual(width, dropout, *second),
        ]
    return layers


def head(d_in: int, widths: Sequence[int], d_out: int, dropout: float) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for a, b in pairwise([d_in, *widths]):
        layers += [QuickLinear(a, b), nn.ReLU(), ByteDropout(dropout)]
    return [*layers, QuickLinear([d_in, *widths][-1], d_out)]
