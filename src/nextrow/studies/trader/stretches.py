"""Cut a tape into the stretches that train, stop training, and test."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextrow.engine.errors import NextrowError
from nextrow.features.column_scaler import ColumnScaler
from nextrow.studies.trader.config import TraderConfig
from nextrow.studies.trader.inputs import fit_scaler, indicators, scaled, stationary
from nextrow.studies.trader.simulator import Venue
from nextrow.studies.trader.tape import Tape

MIN_STEPS = 100  # of each stretch


@dataclass(frozen=True)
class Stretch:
    """Trades from `start` on. Indicators and context reach back before it, but never past it."""

    start: int
    market: Venue
    history: np.ndarray  # scaled inputs, from the tape's first trade to the stretch's last

    def __len__(self) -> int:
        return len(self.market)

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + len(self))

    @property
    def reward_unit(self) -> float:
        """Dollars by which a full position moves in 100 steps, which keeps values near 1."""
        bid, terms = self.market.quotes[:, 0], self.market.terms
        moves = np.diff(np.log(bid))
        volatility = max(np.sqrt(np.mean(moves**2)), 1e-5)
        return float(10 * volatility * terms.order_value * terms.max_orders)


class TapeSplit(NamedTuple):
    train: Stretch
    validation: Stretch
    test: Stretch
    scaler: ColumnScaler


def split_tape(tape: Tape, config: TraderConfig | None = None) -> TapeSplit:
    """The validation stretch is the end of the part before the test."""
    config = config or TraderConfig()
    n_before_test = round(len(tape) * (1 - config.test_share))
    n_train = round(n_before_test * (1 - config.validation_share))
    spans = {
        "training": (0, n_train),
        "validation": (n_train, n_before_test),
        "test": (n_before_test, len(tape)),
    }
    markets = []
    for name, (start, stop) in spans.items():
        least = max(MIN_STEPS, config.ppo.segment_length + 1) if start == 0 else MIN_STEPS
        markets.append(Venue.from_tape(tape, config.terms, start, stop))
        if stop - start <= least:
            raise NextrowError(
                f"{tape.name}: too short to split: of its {len(tape):,} trades the {name} "
                f"stretch gets {stop - start:,}, and needs more than {least:,}"
            )
        if len(markets[-1]) < least:
            raise NextrowError(
                f"{tape.name}: only {len(markets[-1]):,} trades of the {name} stretch have a "
                f"quote of a later time to fill at, and it needs {least:,}; are the times whole?"
            )
    values = stationary(indicators(tape))
    scaler = fit_scaler(values[:n_train])
    inputs = scaled(values, scaler)
    train, validation, test = (
        Stretch(start, market, inputs[:stop])
        for (start, stop), market in zip(spans.values(), markets, strict=True)
    )
    return TapeSplit(train, validation, test, scaler)
