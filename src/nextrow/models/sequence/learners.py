"""Learners whose nets remember each symbol's earlier steps, or look across a step's symbols."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from nextrow.engine.errors import NextrowError
from nextrow.features.targets import Task
from nextrow.models.keras.learners import KerasLearner
from nextrow.models.learner import Context, RowKeys, Training
from nextrow.models.nets import ClipNorm, Dropout, NetLearner, Trainer
from nextrow.models.torch.learners import TorchLearner

if TYPE_CHECKING:
    from torch import Tensor, nn

# In a shorter day, a state that restarts would have next to nothing to remember.
_FEWEST_STEPS_TO_RESTART = 8


class SequenceLearner(NetLearner):
    """Settings that all sequence nets share.

    Attributes
    ----------
    state : {"auto", "day", "carry"}
        Whether a symbol's state restarts each day, or carries on. "auto" carries it on if a day
        has fewer than 8 steps.
    window : int
        How many steps back a gradient goes. The state itself is never cut there.
    """

    state: Literal["auto", "day", "carry"] = "auto"
    window: PositiveInt = 32
    batch_size: int = Field(default=1024, ge=2)
    learning_rate: float = Field(default=3e-3, gt=0)
    weight_decay: float = Field(default=0.1, ge=0)
    clip_norm: ClipNorm = 1.0
    averaging: bool = True

    @model_validator(mode="after")
    def _keeps_rows_together(self) -> Self:
        for name in ("per_side", "neutralize", "fine_tuning"):
            if getattr(self, name):
                raise ValueError(
                    f"{name} takes rows out of their order, so a sequence net has none"
                )
        return self

    def context(self, keys: RowKeys) -> Context:
        if self.state != "auto":
            return "day" if self.state == "day" else "history"
        n_days, n_steps = (1 + np.count_nonzero(key[1:] != key[:-1]) for key in keys[:2])
        return "day" if n_steps >= _FEWEST_STEPS_TO_RESTART * n_days else "history"

    def _restarts(self, training: Training) -> bool:
        return (training.context or self.context(training.train.keys)) == "day"


class TorchSequenceLearner(SequenceLearner, TorchLearner):
    """Subclass this, and write `build`, to train your own Torch net with GRU or LSTM layers.

    The net takes (n_symbols, n_steps, n_features), and gives `training.n_targets` values for each
    step or for the last. It may also hold `AcrossSymbols` layers. Write it with no state in or
    out: each symbol's state is kept for it.

    Parameters
    ----------
    state : {"auto", "day", "carry"}
        Whether a symbol's state restarts each day, or carries on.
    window : int
        How many steps back a gradient goes.

    Examples
    --------
    >>> from torch import nn
    >>> class Net(nn.Module):
    ...     def __init__(self, n_features, n_targets):
    ...         super().__init__()
    ...         self.lstm = nn.LSTM(n_features, 32, batch_first=True)
    ...         self.head = nn.Linear(32, n_targets)
    ...
    ...     def forward(self, x):
    ...         return self.head(self.lstm(x)[0])
    >>> class MyLSTM(TorchSequenceLearner):
    ...     kind = "my_lstm"
    ...
    ...     def build(self, training):
    ...         return Net(training.n_features, training.n_targets)
    >>> MyLSTM(state="carry").window
    32
    """

    bfloat16: bool = False

    def loss(self, net: Any, features: "Tensor", targets: "Tensor", task: Task) -> "Tensor":
        """Each row's loss. `features` has shape (n, 1, n_features): each row is one more step."""
        return self.row_loss(net(features).flatten(1), targets, task)

    def trainer(self, training: Training) -> Trainer:
        from nextrow.models.sequence.torch_trainer import TorchSequenceTrainer

        restarts = self._restarts(training)
        return TorchSequenceTrainer(self, training, self.bfloat16, restarts, self.window)


class KerasSequenceLearner(SequenceLearner, KerasLearner):
    """Subclass this, and write `build`, to train your own Keras model with GRU or LSTM layers.

    The model takes (n_symbols, n_steps, n_features), for any number of steps, and gives
    `training.n_targets` values for each step or for the last. Each symbol's state is kept for it.

    Parameters
    ----------
    state : {"auto", "day", "carry"}
        Whether a symbol's state restarts each day, or carries on.
    window : int
        How many steps back a gradient goes.

    Examples
    --------
    >>> class MyGRU(KerasSequenceLearner):
    ...     kind = "my_gru"
    ...
    ...     def build(self, training):
    ...         from keras import Sequential, layers
    ...
    ...         gru = layers.GRU(32, return_sequences=True)
    ...         return Sequential([gru, layers.Dense(training.n_targets)])
    >>> MyGRU(window=16).state
    'auto'
    """

    def loss(self, net: Any, features: Any, targets: Any, task: Task) -> Any:
        """Each row's loss. `features` has shape (n, 1, n_features): each row is one more step."""
        outputs = net(features, training=True)
        return self.row_loss(outputs[:, 0] if len(outputs.shape) == 3 else outputs, targets, task)

    def trainer(self, training: Training) -> Trainer:
        from nextrow.models.sequence.keras_trainer import KerasSequenceTrainer

        return KerasSequenceTrainer(self, training, self._restarts(training), self.window)


class _BuiltIn(TorchSequenceLearner):
    """What the GRU and the attention net share.

    Parameters
    ----------
    dropout : float
        The share of each layer's values that training drops.
    d_code : int
        The size of the embedding of each input that holds codes.
    """

    width: PositiveInt = 64
    n_layers: PositiveInt = 1
    dropout: Dropout = 0.1
    d_code: PositiveInt = 4

    def _after_codes(self, training: Training, net: Callable[[int], "nn.Module"]) -> "nn.Module":
        """`net`, for the width of a row whose codes have passed through an embedding."""
        from torch import nn

        from nextrow.models.sequence.torch_layers import EachRow
        from nextrow.models.torch.networks import EmbedCodes

        if not training.code_places:
            return net(training.n_features)
        embedding = EmbedCodes(training, self.d_code)
        return nn.Sequential(EachRow(embedding), net(embedding.d_out))


class GRU(_BuiltIn):
    """A GRU along each symbol's steps, and then dense layers. It learns all targets at once.

    Parameters
    ----------
    width, n_layers : int
        Of the GRU. `later_width` sets the layers after the first apart.
    head_widths : list of int
        The dense layers after it.
    skip : bool
        Whether they also read the row's own inputs. Blocks with attention always pass those on.
    n_heads : int
        Above 0, each layer is a block: attention across the step's symbols, then the GRU.
    towers : bool
        Give each auxiliary target a net of its own, and mix their answers for the first target.
    state : {"auto", "day", "carry"}
        Whether a symbol's state restarts each day, or carries on. "auto" carries it on if a day
        has fewer than 8 steps.
    window : int
        How many steps back a gradient goes. The state itself is never cut there.

    Examples
    --------
    >>> GRU(width=32, n_heads=4, state="carry").kind
    'gru'
    """

    kind = "gru"
    later_width: PositiveInt | None = None
    head_widths: tuple[PositiveInt, ...] = (64,)
    skip: bool = True
    n_heads: NonNegativeInt = 0
    towers: bool = False

    def build(self, training: Training) -> "nn.Module":
        from torch import nn

        from nextrow.models.sequence import torch_layers as layers

        if self.towers and training.n_targets == 1:
            raise NextrowError("towers need auxiliary targets, and there is only one target")
        if self.n_heads and self.later_width:
            raise NextrowError("blocks with attention all have one width, so leave later_width out")
        widths = [self.width, *[self.later_width or self.width] * (self.n_layers - 1)]

        def tower(d_in: int, d_out: int) -> nn.Module:
            d_body = widths[-1]
            if self.n_heads:
                sizes = self.width, self.n_layers, self.n_heads
                body = layers.attention_blocks(d_in, *sizes, self.dropout, with_gru=True)
            else:
                body = layers.gru_layers(d_in, widths, self.dropout)
                if self.skip:
                    body, d_body = [layers.BesideInputs(*body)], d_body + d_in
            head = layers.head(d_body, self.head_widths, d_out, self.dropout)
            return nn.Sequential(*body, *head)

        def net(d_in: int) -> nn.Module:
            if self.towers:
                return layers.Towers([tower(d_in, 1) for _ in range(training.n_targets - 1)])
            return tower(d_in, training.n_targets)

        return self._after_codes(training, net)


class SymbolAttention(_BuiltIn):
    """Blocks of attention across a time step's symbols. It has no memory of earlier steps.

    Parameters
    ----------
    width, n_layers : int
        Each layer is attention and then two dense layers, each added to its input.
    n_heads : int
        It must divide `width`.

    Examples
    --------
    >>> SymbolAttention(width=32, n_heads=2).kind
    'attention'
    """

    kind = "attention"
    n_heads: PositiveInt = 4
    state: Literal["day"] = "day"
    window: PositiveInt = 1

    def build(self, training: Training) -> "nn.Module":
        from torch import nn

        from nextrow.models.sequence import torch_layers as layers

        def net(d_in: int) -> nn.Module:
            sizes = self.width, self.n_layers, self.n_heads
            body = layers.attention_blocks(d_in, *sizes, self.dropout, with_gru=False)
            return nn.Sequential(*body, nn.Linear(self.width, training.n_targets))

        return self._after_codes(training, net)
