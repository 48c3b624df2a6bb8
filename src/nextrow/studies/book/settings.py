"""What a user can change about the bars."""

import math
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from nextrow.engine.errors import NextrowError
from nextrow.settings import Settings

Overrides = Mapping[str, Any] | Iterable[str]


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
        try:
            values = tomllib.loads(Path(config).read_text("utf-8-sig")) if config else {}
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise NextrowError(f"{config}: it is not valid TOML ({error})") from None
        settings = cls.parse(values, str(config))
        return settings.changed(overrides) if overrides else settings

    def changed(self, overrides: Overrides) -> Self:
        from nextrow.experiment.config import override_pairs

        values = self.model_dump(exclude_unset=True)
        for key, value in override_pairs(overrides).items():
            group, _, name = key.partition(".")
            is_nested = name and isinstance(getattr(self, group, None), Settings)
            values |= {group: values.get(group, {}) | {name: value}} if is_nested else {key: value}
        return self.parse(values, "the settings")
