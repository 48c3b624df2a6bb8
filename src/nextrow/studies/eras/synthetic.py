"""A synthetic tournament, with planted things for the method to find."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field
from scipy.special import expit, ndtri

from nextrow.engine.errors import NextrowError
from nextrow.io.files import PathLike, replacing_all
from nextrow.io.writing import write_table
from nextrow.progress import progress
from nextrow.settings import Settings

# Places of features, from 0: the files call the product feature3 * feature8.
PRODUCT, SQUARE, LINEAR, SHIFTED = (2, 7), 4, [0, 1, 5], [9, 10, 11, 12]

_N_FACTORS, _FACTOR_SHARE = 4, 0.3
_HIDDEN_ERAS = 4
_FIRST_FRIDAY = np.datetime64("2010-01-01")
_MOST_CELLS, _MOST_ERA_CELLS = 10_000_000_000, 50_000_000
_TARGETS_OF_2018 = "bernie", "charles", "elizabeth", "jordan", "ken"
# Features fall equally in five bins, and today's target has 5, 20, 50, 20 and 5 percent.
_FEATURE_EDGES, _TARGET_EDGES = ndtri([0.2, 0.4, 0.6, 0.8]), ndtri([0.05, 0.25, 0.75, 0.95])


class Tournament(Settings):
    """The size and the nature of a synthetic tournament.

    Attributes
    ----------
    eras : int
        Training eras. Validation has `validation_eras`, and test and live four each.
    rows : int
        In each era.
    signal : float
        0 is pure noise. At 1 it is several times stronger than in the real tournament.
    shifted_share : float
        This share of the training rows is unlike the tournament's: four features are higher, and
        the linear part of the signal is reversed.
    """

    layout: Literal["2017", "2018", "today", "v6"] = "2017"
    eras: int = Field(default=48, ge=1, le=5000)
    validation_eras: int = Field(default=24, ge=1, le=5000)
    rows: int = Field(default=1000, ge=1)
    features: int = Field(default=21, ge=13, le=10_000)
    signal: float = Field(default=1.0, ge=0, le=100)
    shifted_share: float = Field(default=0.25, ge=0, le=1)
    seed: int = Field(default=0, ge=0)

    def draw(self, era: int) -> tuple[pl.DataFrame, np.ndarray]:
        """An era's rows, and which of them are shifted. Eras count from 1."""
        rng, last_valid = np.random.default_rng([self.seed, era]), self.eras + self.validation_eras
        part = ("train", "validation", "test", "live")[
            np.searchsorted([self.eras, last_valid, last_valid + _HIDDEN_ERAS], era)
        ]
        values = rng.standard_normal((self.features, self.rows), np.float32)
        factors = rng.standard_normal((_N_FACTORS, self.rows), np.float32)
        values *= np.float32(np.sqrt(1 - _FACTOR_SHARE))
        values += (
            np.float32(np.sqrt(_FACTOR_SHARE)) * factors[np.arange(self.features) % _N_FACTORS]
        )
        is_shifted = (rng.random(self.rows) < self.shifted_share) & (part == "train")
        linear = values[LINEAR].sum(axis=0) * np.where(is_shifted, -1, 1)
        curved = 1.5 * values[PRODUCT[0]] * values[PRODUCT[1]] + 0.7 * (values[SQUARE] ** 2 - 1)
        logits = 0.1 * self.signal * (rng.normal(1, 0.7) * linear + rng.normal(1, 0.5) * curved)
        values[SHIFTED] += 2 * is_shifted

        columns: dict[str, Any] = {"id": [f"n{era:05}{row:010x}" for row in range(self.rows)]}
        if self.layout in ("today", "v6"):
            columns |= {"era": "X" if part == "live" else f"{era:04}", "data_type": part}
            if self.layout == "v6":
                columns = {
                    "numerai_ticker": [f"S{row} US" for row in range(self.rows)],
                    "date": str(_FIRST_FRIDAY + 7 * era),
                    "data_type": part,
                    "feature_country": "US",
                }
            codes = sum((values > edge).view(np.int8) for edge in _FEATURE_EDGES.tolist())
            noisy = logits / 2 + rng.standard_normal(self.rows)
            targets = {"target": np.searchsorted(_TARGET_EDGES, noisy) / 4}
        else:
            is_hidden = part in ("test", "live")
            columns |= {"era": "eraX" if is_hidden else f"era{era}", "data_type": part}
            codes = (0.5 + values / 12).clip(0, 1).round(5)
            names = (
                ["target"] if self.layout == "2017" else [f"target_{n}" for n in _TARGETS_OF_2018]
            )
            targets = {n: (rng.random(self.rows) < expit(logits)).astype(np.int8) for n in names}
        columns |= {f"feature{j}": column for j, column in enumerate(codes, start=1)}  # type: ignore[arg-type]
        frame = pl.DataFrame(columns | targets)
        is_known = pl.lit(era <= last_valid)
        return frame.with_columns(pl.when(is_known).then(pl.col(list(targets)))), is_shifted


class TournamentFiles(NamedTuple):
    train: Path
    tournament: Path


def make_tournament(out: PathLike = "data/eras", **settings: Any) -> TournamentFiles:
    """Write a training file and a tournament file in the folder `out`; see `Tournament`.

    The target depends on feature1, feature2 and feature6, on feature3 * feature8, and on the
    square of feature5, with a strength that changes from era to era.
    """
    tournament = Tournament.parse(settings, "the synthetic tournament")
    n_eras = tournament.eras + tournament.validation_eras + 2 * _HIDDEN_ERAS
    n_cells = tournament.features * tournament.rows
    if n_cells > _MOST_ERA_CELLS or n_eras * n_cells > _MOST_CELLS:
        raise NextrowError(
            f"that is {n_cells:,} values in each of {n_eras:,} eras; the limits are "
            f"{_MOST_ERA_CELLS:,} in one and {_MOST_CELLS:,} in all"
        )
    suffix = ".parquet" if tournament.layout in ("today", "v6") else ".csv"
    names = [f"{name}{suffix}" for name in TournamentFiles._fields]
    with replacing_all(Path(out), names) as drafts, progress("Writing eras") as report:

        def frames(first: int, last: int) -> Iterator[pl.DataFrame]:
            for era in range(first, last + 1):
                yield tournament.draw(era)[0]
                report(era / n_eras)

        write_table(drafts[names[0]], frames(1, tournament.eras))
        write_table(drafts[names[1]], frames(tournament.eras + 1, n_eras))
    return TournamentFiles(*(Path(out) / name for name in names))
