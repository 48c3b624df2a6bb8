"""Search the blends of some families, and leave the plain one only on evidence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nextrow.engine.blend import middle_mean
from nextrow.engine.errors import SettingsError
from nextrow.metrics.skill import MeanTest
from nextrow.model_selection.choosing import is_evidence, walk_forward

_PLAIN_KEEP, _MOST_FAMILIES, _N_BLOCKS = 0.6, 8, 6


class Mix(NamedTuple):
    """Some families, with one member each, and the share of them that their mean keeps."""

    families: tuple[str, ...]
    keep: float = _PLAIN_KEEP


class MixChoice(NamedTuple):
    """`test` is of choosing, against the plain blend. There is none if that is over the budget."""

    mix: Mix
    is_plain: bool
    test: MeanTest | None


@dataclass
class EnsembleSearch:
    """Over the families' out-of-fold `scores`.

    `merits_of` takes a blend's scores to each day's merit, and `time_of` families to microseconds.
    """

    scores: Mapping[str, np.ndarray]
    merits_of: Callable[[np.ndarray], np.ndarray]
    time_of: Callable[[Sequence[str]], float]
    budget_us: float = np.inf
    horizon: int = 1
    tried: dict[Mix, np.ndarray] = field(default_factory=dict)
    _times: dict[tuple[str, ...], float] = field(default_factory=dict)

    def choose(self) -> MixChoice:
        plain, best = Mix(tuple(self.scores)), self._best(slice(None))
        if not self._fits(plain):
            return MixChoice(best, False, None)
        base = self._merits(plain)
        test = walk_forward(
            lambda days: self._merits(self._best(days)) - base, len(base), self.horizon, _N_BLOCKS
        )
        return MixChoice(best, False, test) if is_evidence(test) else MixChoice(plain, True, test)

    def score(self, mix: Mix) -> np.ndarray:
        return middle_mean([self.scores[name] for name in mix.families], mix.keep, axis=0)

    def microseconds(self, mix: Mix) -> float:
        if mix.families not in self._times:
            self._times[mix.families] = self.time_of(mix.families)
        return self._times[mix.families]

    def _best(self, days: slice) -> Mix:
        """Add the family that helps most while any fits, from the best and from the fastest."""

        def merit(mix: Mix) -> float:
            return self._merits(mix)[days].mean()

        singles = [Mix((name,)) for name in self.scores]
        fastest = min(singles, key=self.microseconds)
        if not self._fits(fastest):
            raise SettingsError(
                f"nothing fits {self.budget_us:g} µs a row: the fastest, {fastest.families[0]}, "
                f"takes {self.microseconds(fastest):.1f}"
            )
        found = []
        for mix in (max(filter(self._fits, singles), key=merit), fastest):
            found.append(mix)
            while len(mix.families) < _MOST_FAMILIES and (larger := self._larger(mix)):
                found.append(mix := max(larger, key=merit))
        return max(found, key=merit)

    def _larger(self, mix: Mix) -> list[Mix]:
        # Of fewer than three values, no share trims any.
        keeps = (_PLAIN_KEEP, 1.0) if len(mix.families) > 1 else (_PLAIN_KEEP,)
        groups = [
            tuple(name for name in self.scores if name in (*mix.families, added))
            for added in self.scores
            if added not in mix.families
        ]
        return list(filter(self._fits, (Mix(group, keep) for group in groups for keep in keeps)))

    def _fits(self, mix: Mix) -> bool:
        return self.budget_us == np.inf or self.microseconds(mix) <= self.budget_us

    def _merits(self, mix: Mix) -> np.ndarray:
        if mix not in self.tried:
            self.tried[mix] = np.nan_to_num(self.merits_of(self.score(mix)))
        return self.tried[mix]
