"""Everything that a user can set in the trader study."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from nextrow.settings import Settings

Count = Annotated[int, Field(ge=1, le=100_000)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0, le=1e6)]
Share = Annotated[float, Field(ge=0, le=1)]
Discount = Annotated[float, Field(gt=0, lt=1)]


class Terms(Settings):
    """The account and its costs. They bind every strategy alike."""

    cash: Annotated[float, Field(gt=0, le=1e12)] = 10_000_000.0
    order_share: Annotated[float, Field(gt=0, le=1)] = 0.0025
    max_orders: Annotated[int, Field(ge=1, le=100)] = 20
    fee: NotNegative = 0.003
    impact: NotNegative = 0.3

    @property
    def order_value(self) -> float:
        return self.cash * self.order_share


class Net(Settings):
    """The encoders. The supervised baseline has the actor's."""

    d_actor: Annotated[int, Field(ge=2, le=512)] = 32
    d_critic: Annotated[int, Field(ge=2, le=512)] = 64
    n_layers: Annotated[int, Field(ge=1, le=8)] = 2
    n_heads: Annotated[int, Field(ge=1, le=16)] = 2
    widening: Annotated[int, Field(ge=1, le=64)] = 2
    window: Annotated[int, Field(ge=2, le=256)] = 16
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.3

    @model_validator(mode="after")
    def _heads_divide_widths(self) -> Self:
        if self.d_actor % self.n_heads or self.d_critic % self.n_heads:
            raise ValueError(f"n_heads is {self.n_heads}; it must divide d_actor and d_critic")
        return self

    @property
    def context(self) -> int:
        """The rows that an encoder takes in before the first one that it answers for."""
        return self.n_layers * (self.window - 1)


class Schedule(Settings):
    """The learning rate falls to 0 over the iterations, unless `patience` checks bring no gain."""

    n_iterations: Count = 60
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 3e-3
    check_every: Count = 10
    patience: Count = 4


class Ppo(Schedule):
    """An iteration plays `n_segments` pieces of tape, `n_rollouts` times each."""

    n_segments: Annotated[int, Field(ge=1, le=1024)] = 64
    segment_length: Annotated[int, Field(ge=8, le=2048)] = 128
    n_rollouts: Annotated[int, Field(ge=1, le=64)] = 8
    n_epochs: Count = 1
    n_minibatches: Count = 4
    gamma: Discount = 0.99
    gae_lambda: Share = 0.98
    clip: Positive = 0.2
    entropy_bonus: NotNegative = 0.4  # in standard deviations of the advantages
    max_grad_norm: Positive = 0.5

    @model_validator(mode="after")
    def _minibatches_divide_segments(self) -> Self:
        if self.n_segments % self.n_minibatches:
            raise ValueError(f"n_minibatches is {self.n_minibatches}; it must divide n_segments")
        return self

    @property
    def segments_a_minibatch(self) -> int:
        return self.n_segments // self.n_minibatches


class Supervised(Schedule):
    horizon: Count = 50


class Sb3(Schedule):
    """An iteration is 4,096 steps, so the schedule reads as many trades as our own PPO's."""

    enabled: bool = True
    n_iterations: Count = 120
    patience: Count = 6
    episode_length: Count = 512
    batch_size: Annotated[int, Field(ge=2, le=4096)] = 512
    n_epochs: Count = 4
    gamma: Discount = 0.99
    gae_lambda: Share = 0.95
    entropy_bonus: NotNegative = 0.01


class TraderConfig(Settings):
    seeds: Annotated[
        tuple[Annotated[int, Field(ge=0, lt=2**31)], ...], Field(min_length=1, max_length=100)
    ] = (0, 1, 2)
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.3
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    terms: Terms = Terms()
    net: Net = Net()
    ppo: Ppo = Ppo()
    supervised: Supervised = Supervised()
    sb3: Sb3 = Sb3()

    @model_validator(mode="after")
    def _seeds_differ(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds has the same seed twice")
        return self
