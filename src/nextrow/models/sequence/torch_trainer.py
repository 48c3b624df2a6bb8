"""Train and trace a Torch net that has GRU, LSTM or `AcrossSymbols` layers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nextrow.engine.errors import NextrowError
from nextrow.engine.lanes import seats_of
from nextrow.engine.program import Program
from nextrow.engine.unrolled import Unrolled
from nextrow.models.export.from_torch import torch_program
from nextrow.models.learner import Examples, Training
from nextrow.models.nets import NetLearner
from nextrow.models.sequence.torch_layers import AcrossSymbols, attend
from nextrow.models.sequence.trainer import SequenceTrainer
from nextrow.models.sequence.windows import Reach, Window
from nextrow.models.torch.layers import quick_linear
from nextrow.models.torch.trainer import TorchTrainer


class TorchSequenceTrainer(SequenceTrainer, TorchTrainer):
    def __init__(
        self, learner: NetLearner, training: Training, bfloat16: bool, restarts: bool, n_steps: int
    ) -> None:
        TorchTrainer.__init__(self, learner, training, bfloat16)
        self._recurrent = [m for m in self.net.modules() if isinstance(m, nn.GRU | nn.LSTM)]
        self._across = [m for m in self.net.modules() if isinstance(m, AcrossSymbols)]
        if any(layer.bidirectional for layer in self._recurrent):
            raise NextrowError("a bidirectional layer reads later steps, which is look-ahead")
        if any(layer.proj_size for layer in self._recurrent):
            raise NextrowError("the engine lacks an LSTM with proj_size")
        self.prepare(training, Reach(bool(self._recurrent), bool(self._across), restarts), n_steps)

    def step(self, batch: Examples, learning_rate: float, gains: np.ndarray | None = None) -> float:
        with self._standing_in(_InWindow(self.window)):
            return super().step(batch._replace(features=batch.features[:, None]), learning_rate)

    def outputs(self, features: np.ndarray) -> np.ndarray:
        with self._standing_in(_InWindow(self.window)):
            return super().outputs(features[:, None]).reshape(len(features), -1)

    def own_outputs(self, sequences: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            outputs = self.net.eval()(self._tensor(sequences))
        if not isinstance(outputs, Tensor):
            raise NextrowError("the net must return one tensor, and no state beside it")
        return outputs.cpu().numpy()

    def trace(self) -> Program:
        with self._standing_in(_InEngine(self._reach.restarts)):
            one_row = nn.Sequential(nn.Unflatten(1, (1, -1)), self.net, nn.Flatten())
            return torch_program(one_row, self._n_features)

    @contextmanager
    def _standing_in(self, links: "_InWindow | _InEngine") -> Iterator[None]:
        """For a while only, so that the net that the user gets back is plain Torch."""
        for layer in self._recurrent:
            vars(layer)["forward"] = partial(_recurrent, links.recur, layer)
        for across in self._across:
            vars(across)["mix"] = partial(_mix, links.attend, across.n_heads)
        try:
            yield
        finally:
            for module in (*self._recurrent, *self._across):
                vars(module).pop("forward" if module in self._recurrent else "mix")


def _recurrent(
    recur: Callable[..., Tensor], layer: nn.GRU | nn.LSTM, x: Tensor, hx: Any = None
) -> tuple[Tensor, Any]:
    """What `layer` gives for sequences of one step, each of which goes on from an earlier row."""
    rows, outputs, cell = x.reshape(-1, x.shape[-1]), [], layer.mode.lower()
    for number, (w_in, weight, *biases) in enumerate(layer.all_weights):
        rows = functional.dropout(rows, layer.dropout, layer.training) if number else rows
        b_in, bias = biases or weight.new_zeros(2, len(weight))
        rows = recur(cell, rows, w_in, weight, b_in, bias)[:, : layer.hidden_size]
        outputs.append(rows)
    last = torch.stack(outputs) if len(outputs) > 1 else rows[None]
    return rows.reshape(*x.shape[:-1], -1), last if cell == "gru" else (last, None)


def _mix(attend: Callable[[Tensor, int], Tensor], n_heads: int, triples: Tensor) -> Tensor:
    return attend(triples.reshape(-1, triples.shape[-1]), n_heads).reshape(*triples.shape[:-1], -1)


class _InWindow:
    """Links the rows of a batch."""

    def __init__(self, window: Window) -> None:
        self._window, self._n_layers = window, 0

    def recur(self, cell: str, rows: Tensor, *weights: Tensor) -> Tensor:
        window, (w_in, weight, b_in, bias) = self._window, weights
        self._n_layers += 1
        first = window.recall(self._n_layers, weight.shape[1] * (1 if cell == "gru" else 2))
        # On a CPU, Torch's own layers spend most of a backward pass outside the matrix products.
        if rows.is_cpu and torch.is_grad_enabled():
            given = quick_linear(rows, w_in, b_in).float()
            states = _Unrolled.apply(given, weight, bias, cell, window.lanes.previous, first)
            last = states.detach().numpy()[window.lanes.last_rows]
        else:
            states, last = self._by_torch(cell, rows, weights, first)
        window.remember(self._n_layers, last)
        return states

    def _by_torch(
        self, cell: str, rows: Tensor, weights: tuple[Tensor, ...], first: np.ndarray
    ) -> tuple[Tensor, np.ndarray]:
        order, lanes, sizes = self._window.packing
        places = torch.from_numpy(order).to(rows.device)
        state = torch.from_numpy(first[None, lanes]).to(rows.device)
        start = state if cell == "gru" else [part.contiguous() for part in state.chunk(2, -1)]
        packed, *last = getattr(torch, cell)(
            rows[places].float(), torch.from_numpy(sizes), start, weights, has_biases=True,
            num_layers=1, dropout=0.0, train=torch.is_grad_enabled(), bidirectional=False,
        )  # fmt: skip
        states = torch.cat(last, -1)[0].detach().float().cpu().numpy()
        return packed[places.argsort()], states[np.argsort(lanes)]

    def attend(self, triples: Tensor, n_heads: int) -> Tensor:
        seats = torch.from_numpy(seats_of(self._window.step)).to(triples.device)
        if seats.all():
            return attend(triples.unflatten(0, seats.shape), n_heads).flatten(0, 1)
        seated = triples.new_zeros(*seats.shape, triples.shape[1]).index_put((seats,), triples)
        return attend(seated, n_heads, seats)[seats]


class _Unrolled(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, given: Tensor, weight: Tensor, bias: Tensor, cell: str, *links: np.ndarray
    ) -> Tensor:
        arrays = (tensor.detach().numpy() for tensor in (given, weight, bias))
        context.unrolled = Unrolled(cell, *arrays, *links)
        return torch.from_numpy(context.unrolled.states)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        parts = context.unrolled.backward(gradients[0].numpy())
        d_given, d_mixed, before = map(torch.from_numpy, parts)
        d_mixed = d_mixed.contiguous()
        d_weight = quick_linear(before.contiguous().T, d_mixed.T).T.contiguous()
        return d_given, d_weight, d_mixed.sum(0), None, None, None


class _InEngine:
    """Leaves marks in a trace, which become the engine's operations."""

    def __init__(self, restarts: bool) -> None:
        self._restarts = restarts

    def recur(self, cell: str, rows: Tensor, *weights: Tensor) -> Tensor:
        w_in, weight, b_in, bias = weights
        given = functional.linear(rows, w_in, b_in)
        return torch.ops.nextrow.engine_recurrent(given, weight, bias, cell, self._restarts)

    def attend(self, triples: Tensor, n_heads: int) -> Tensor:
        return torch.ops.nextrow.engine_attention(triples, n_heads)


# Only the shapes of their results matter. `custom_op` would import Torch's compiler, which is slow.
_MARKS = torch.library.Library("nextrow", "FRAGMENT")
_MARKS.define("engine_recurrent(Tensor x, Tensor w, Tensor b, str cell, bool restarts) -> Tensor")
_MARKS.define("engine_attention(Tensor triples, int n_heads) -> Tensor")
_MARKS.impl(
    "engine_recurrent",
    lambda x, w, b, cell, restarts: x.new_zeros(1, w.shape[1] * (1 if cell == "gru" else 2)),
    "CPU",
)
_MARKS.impl("engine_attention", lambda x, n_heads: x.new_zeros(1, x.shape[1] // 3), "CPU")
