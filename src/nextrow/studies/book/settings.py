"""What a user can change about the bars, and about the study."""

import math
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from nextrow.settings import Overrides, Settings, read_toml


class BarSettings(Settings):
    """
    Attributes
    ----------
    bar_ms : int
        The length of a bar.
    n_levels : int
        Levels of each side that the depth features cover.
    windows : list of int
        The rolling windows, in seconds.
    settle_seconds : float, optional
        How long the book may stay crossed before the older side is evicted. By default, the feed's.
    quiet_seconds : float
        After this long with no event, the quote is taken to be out of date, and allows no trade.
    """

    bar_ms: int = Field(default=1000, ge=100, le=60_000)
    n_levels: int = Field(default=5, ge=2, le=50)
    windows: tuple[Annotated[int, Field(ge=2, le=7200)], ...] = Field(
        default=(5, 15, 60, 300), min_length=1, max_length=12
    )
    settle_seconds: float | None = Field(default=None, ge=0, le=60)
    quiet_seconds: float = Field(default=300, ge=1, le=10**6)

    def n_bars(self, seconds: float) -> int:
        """How many bars cover this many seconds."""
        return math.ceil(round(1000 * seconds / self.bar_ms, 6))

    @classmethod
    def load(cls, config: Any = None, overrides: Overrides = ()) -> Self:
        """The defaults, changed by a TOML file and then by overrides such as `model.rounds=50`."""
        values = read_toml(Path(config)) if config else {}
        return cls.parse(values, str(config)).changed(overrides)


class ModelSettings(Settings, extra="allow"):
    """A learner's `kind`, and any of its settings."""

    kind: str = "lightgbm"


class StudySettings(BarSettings):
    """
    Attributes
    ----------
    horizon_seconds : int
        How far ahead a label looks. It is also the length of each purge.
    fee : float
        Paid on each entry and each exit, as a share of the value traded.
    mild_return, cost_multiplier : float
        A return is mild within max(mild_return, cost_multiplier x (two fees + the spread)).
    trusted_features : list of str
        Columns of the bars to learn from, although they look like labels.
    stop_share : float
        The last share of each fold's training time, which decides when boosting stops.
    stride_seconds : float, optional
        Train on one bar in this long, since neighbours share their label. By default, horizon / 36.
    smoothing_seconds, min_hold_seconds : float, optional
        The signal's span, and the shortest trade. By default, max(60, horizon / 3).
    window_minutes, buy_quantile, close_quantile : float
        The thresholds are these quantiles of the signal over this long before each bar.
    hurdle : float
        Buy only if the expected return is above this many round trips' cost. 0 turns it off.
    close_position : bool
        Sell at the last bar. Otherwise an open position is valued at the mid.
    """

    horizon_seconds: int = Field(default=180, ge=1)
    fee: float = Field(default=0.001, ge=0, le=0.02)
    mild_return: float = Field(default=0.0001, ge=0, lt=1)
    cost_multiplier: float = Field(default=1.0, ge=0)
    trusted_features: tuple[str, ...] = ()
    n_folds: int = Field(default=5, ge=1, le=100)
    stop_share: float = Field(default=0.2, ge=0.05, le=0.5)
    stride_seconds: float | None = Field(default=None, gt=0)
    model: ModelSettings = ModelSettings()
    seed: int = Field(default=0, ge=0, lt=2**31)
    smoothing_seconds: float | None = Field(default=None, gt=0)
    window_minutes: float = Field(default=60, gt=0, le=10**5)
    buy_quantile: float = Field(default=0.9, ge=0, le=1)
    close_quantile: float = Field(default=0.1, ge=0, le=1)
    hurdle: float = Field(default=1.0, ge=0)
    min_hold_seconds: float | None = Field(default=None, ge=0, le=10**8)
    close_position: bool = True

    @model_validator(mode="after")
    def _check_quantiles(self) -> Self:
        if self.close_quantile > self.buy_quantile:
            raise ValueError("close_quantile must not be above buy_quantile")
        return self

    @property
    def horizon(self) -> int:
        """In bars, as are the next three."""
        return self.n_bars(self.horizon_seconds)

    @property
    def stride(self) -> int:
        return max(1, self.n_bars(self.stride_seconds or self.horizon_seconds / 36))

    @property
    def smoothing(self) -> int:
        return max(1, self._or_usual(self.smoothing_seconds))

    @property
    def min_hold(self) -> int:
        return max(1, self._or_usual(self.min_hold_seconds))

    def _or_usual(self, seconds: float | None) -> int:
        return self.n_bars(max(60, self.horizon_seconds // 3) if seconds is None else seconds)
