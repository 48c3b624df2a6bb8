"""What a run or a selection stores in `metrics.json`."""

from typing import Any

from pydantic import Field

from nextrow.metrics.card import Card
from nextrow.metrics.luck import Luck
from nextrow.metrics.portfolio import Portfolio
from nextrow.records import Record
from nextrow.report.latency import Latency

FORMAT_VERSION = 3


class DataFacts(Record):
    name: str
    kind: str
    synthetic: bool
    n_rows: int
    n_days: int
    n_features: int
    fingerprint: str
    notes: list[str]

    def describe(self) -> str:
        sizes = f"{self.n_rows:,} rows, {self.n_days:,} days, {self.n_features} features"
        return f"{self.name}{' (synthetic)' * self.synthetic}: {sizes}"


class FoldCard(Card):
    """A fold's validation days, and how long each of its models trained."""

    train_days: tuple[int, int]
    stop_days: tuple[int, int]
    rounds: dict[str, int]


class Baseline(Record):
    """A ridge regression on the headline's days. A low `p_value` says that the run beats it."""

    card: Card
    p_value: float | None


class DailyMerits(Record):
    """`Metric.merits` of each day, so that runs can be paired without their metric's code."""

    title: str
    days: list[int]
    merits: list[float | None]


class MemberFacts(Record):
    name: str
    family: str
    job: str | None = None
    rounds: int
    n_rows: int
    seconds: float


class JobFacts(Record):
    """One trained model, with its losses by round. A refit has no fold. `key` names its folder."""

    name: str
    family: str
    fold: int | None
    seed: int
    key: str
    rounds: int
    train_loss: list[float | None]
    stop_loss: list[float | None]


class OutsideParts(Record):
    """The libraries that serve each family that the engine could not compile."""

    libraries: dict[str, list[str]]
    needs_trust: bool

    def describe(self) -> str:
        parts = "; ".join(f"{name} by {' and '.join(by)}" for name, by in self.libraries.items())
        trust = " The bundle holds code or a pickle, so it opens only with --trust-code."
        return (
            f"What the engine cannot compile is served by its own library: {parts}. Install the "
            f"same version wherever it serves.{trust * self.needs_trust}"
        )


class BundleFacts(Record):
    threshold: float
    last_day_seen: int
    gap: int
    refit_days: tuple[int, int] | None = None
    scale: float = 1.0
    busy_share: float | None = None
    weights: dict[str, float] | None = None


class Parity(Record):
    """How far the engine was from the frameworks. Only trades have `action_mismatches`."""

    max_score_diff: float
    n_rows: int
    tolerance: float
    action_mismatches: int | None = None

    def describe(self) -> str:
        within = f"are within {self.max_score_diff:.1e} of the frameworks'."
        if self.action_mismatches is None:
            return f"Over {self.n_rows:,} rows, the engine's frozen predictions {within}"
        return (
            f"{self.action_mismatches} mismatched actions in {self.n_rows:,} rows; the engine's "
            f"scores {within}"
        )


class TriedUpdates(Record):
    """`kind` is "linear", "steps", "refits" or "steps and refits", and says which fields it has."""

    kind: str = "linear"
    half_life: float | None = None
    ridge: float | None = None
    learning_rate: float | None = None
    n_steps: int | None = None
    refit_days: int | None = None
    gain: float

    def describe(self) -> str:
        if self.kind == "linear":
            return (
                f"a linear correction with a half-life of {self.half_life:g} days and a ridge of "
                f"{self.ridge:,.10g} rows"
            )
        steps = "a gradient step" if self.n_steps == 1 else f"{self.n_steps} gradient steps"
        parts = [
            self.learning_rate and f"{steps} a day at a learning rate of {self.learning_rate:g}",
            self.refit_days and f"a refit of the boosters every {self.refit_days} days",
        ]
        return ", with ".join(part for part in parts if part)


class UpdatesChoice(TriedUpdates):
    """The folds' best setting. `judged_gain` is from choosing it on earlier days alone."""

    used: bool
    judged_gain: float | None = None
    p_value: float | None
    tried: list[TriedUpdates]


class Spans(Record):
    """Stretches of the days that the bundle was trained on."""

    each: list[Card]
    mean: float
    std: float


class TriedEnsemble(Record):
    families: list[str]
    keep: float
    score: float
    microseconds: float


class Selection(TriedEnsemble):
    """What `select` chose. `score` is of the metric `chosen_by`, out of fold.

    `p_value` tests whether choosing beats the plain blend, and `is_plain` says that it did not.
    """

    chosen_by: str
    threshold: float
    budget_us: float | None
    members: dict[str, int]
    is_plain: bool = False
    p_value: float | None = None
    tried: list[TriedEnsemble]


class Signal(Record):
    """What the predictions are worth. A breakdown that the table's keys do not allow is empty.

    Attributes
    ----------
    ic_by_delay, ic_by_symbol, ic_by_time : dict
        Rank correlations of the prediction with the label.
    leanings : dict
        For each family, the inputs that correlate most with its predictions.
    """

    label_by_decile: list[float | None]
    ic_by_delay: dict[str, float | None] = Field(default_factory=dict)
    ic_by_symbol: dict[str, float | None] = Field(default_factory=dict)
    ic_by_time: dict[str, float | None] = Field(default_factory=dict)
    portfolio: Portfolio | None
    family_correlations: dict[str, dict[str, float | None]]
    leanings: dict[str, dict[str, float]]


class RunRecord(Record):
    """A selection has no folds, families or members of its own. `tables` has each one's digest."""

    format_version: int
    data: DataFacts
    holdout: Card | None
    out_of_fold: Card
    baseline: Baseline | None = None
    in_sample_spans: Spans | None = None
    folds: list[FoldCard] = Field(default_factory=list)
    families: dict[str, Card] = Field(default_factory=dict)
    members: list[MemberFacts] = Field(default_factory=list)
    signal: Signal | None = None
    jobs: list[JobFacts] = Field(default_factory=list)
    outside: OutsideParts | None = None
    selection: Selection | None = None
    luck: Luck | None = None
    bundle: BundleFacts | None = None
    latency: Latency | None
    online: UpdatesChoice | None = None
    parity: Parity | None
    config: dict[str, Any] = Field(default_factory=dict)
    daily: dict[str, DailyMerits] = Field(default_factory=dict)
    tables: dict[str, str] = Field(default_factory=dict)
    seconds: float | None = None

    @property
    def headline(self) -> tuple[str, Card]:
        """The figures that it is judged by, and what they are called."""
        return ("Hold-out", self.holdout) if self.holdout else ("Out of fold", self.out_of_fold)
