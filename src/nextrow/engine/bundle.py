"""The bundle: an ensemble, with all that is needed to serve it."""

from __future__ import annotations

import copy
import html
import os
from functools import partial
from pathlib import Path
from typing import Any, Mapping, Sequence, TypeVar

import numpy as np

from .batch_stream import BatchStream, Head
from .decision import KINDS, Decision
from .ensemble import Blend, Ensemble, Member
from .errors import BundleError, NextrowError
from .lowering import Tables
from .model_updates import ModelUpdates, Tutor, updates_from_json
from .online import Updates
from .program import BATCH_OPS, Node, Program
from .reveal import Reveal
from .schedule import Route
from .storage import MANIFEST, read_programs, write_programs
from .stored_schema import completed, shown_labels
from .stream import Stream

_B = TypeVar("_B", bound="Bundle")
_BLEND_PROGRAMS, _MEMBER_PROGRAMS = ("switch", "offset"), ("transforms", "model")


class Bundle:
    """Members, their two-stage blend, and the decision that turns a prediction into an answer.

    Parameters
    ----------
    members : sequence of Member
        Members of one family give the same labels in the same order.
    blend : Blend
    schema : dict
        The columns of the training table. `schema["features"]` names a row's values in order.
    last_day_seen : int or None
        The last day that any member was trained, stopped or selected on, or that its labels
        looked at. Only later days are out of sample. None means that it is not known.
    updates : Updates, ModelUpdates or None
        How a bundle for batches learns from revealed labels. None leaves it frozen.
    decision : Decision, optional
        By default a trade at the blend's threshold, or the prediction itself, as the schema's
        `purpose` says.
    metric, competition : str, optional
        The name of the metric that it was validated by, and the competition's slug.
    first_live_day : int, optional
        The day that it started to serve in validation, and so the first that updates learn from.
    """

    def __init__(
        self,
        members: Sequence[Member],
        blend: Blend,
        schema: dict[str, Any],
        last_day_seen: int | None = None,
        updates: Updates | ModelUpdates | None = None,
        *,
        decision: Decision | None = None,
        metric: str | None = None,
        competition: str | None = None,
        first_live_day: int | None = None,
    ) -> None:
        self.members, self.schema = list(members), completed(schema)
        usual = "trade" if self.schema["purpose"] == "trade" else "value"
        self.decision = decision or Decision(usual, blend.threshold)
        if self.decision.kind not in KINDS:
            raise NextrowError(f"{self.decision.kind!r} is no kind of decision")
        self.blend = blend._replace(threshold=self.decision.threshold)
        self.metric, self.competition, self.first_live_day = metric, competition, first_live_day
        self.features: list[str] = list(schema["features"])
        self.last_day_seen, self.updates = last_day_seen, updates
        self.in_steps: bool = self.schema["in_steps"]
        (self._check_batches if self.in_steps else self._check_rows)()
        self._tables, self.heads, self._inputs = self._lowered(range(len(members)))

    @property
    def labels(self) -> list[str]:
        """The labels that a reveal shows. The first is the one that is predicted."""
        return shown_labels(self.schema["kind"], self.schema["returns"])

    @property
    def reveal(self) -> Reveal | None:
        """When labels are shown to it. None is never."""
        return Reveal(*self.schema["reveal"]) if self.schema["reveal"] else None

    @property
    def remembers(self) -> bool:
        """Whether an answer may depend on other rows than its own."""
        return any(
            node.is_stateful or node.needs_keys or node.op in ("recurrent", "attention")
            for node in self._nodes()
        )

    @property
    def threshold(self) -> float:
        return self.blend.threshold

    def __repr__(self) -> str:
        kind = self.decision.kind
        use = f"threshold {self.threshold:g}" if kind == "trade" else f"answering a {kind}"
        if self.in_steps:
            use = f"for batches, {'updated daily' if self.updates else 'frozen'}"
        return (
            f"Bundle({len(self.members)} members, {len(self.features)} features, "
            f"{use}, last day seen {self.last_day_seen})"
        )

    def _repr_html_(self) -> str:
        lines = [("Member", "Family", "Regime", "Inputs", "Outputs", "Cost")] + [
            (m.name, m.family, m.regime, str(m.model.d_in), str(m.model.d_out), f"{m.cost:,}")
            for m in self.members
        ]
        rows = [
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in line)
            for tag, line in zip(["th", *["td"] * len(self.members)], lines)
        ]
        return f"<p>{html.escape(repr(self))}</p><table><tr>{'</tr><tr>'.join(rows)}</tr></table>"

    def stream(self, members: Sequence[int] | None = None, after: Stream | None = None) -> Stream:
        """Start answering rows.

        Parameters
        ----------
        members : places in `self.members`, optional
            Serve only these.
        after : Stream, optional
            A stream of this bundle, whose state the new one takes up. By default it is fresh.
        """
        if self.in_steps:
            raise NextrowError("this bundle predicts a time step at a time; use batch_stream()")
        tables = self._tables if members is None else self._lowered(members)[0]
        return Stream(tables, self.schema, self.decision, after)

    def batch_stream(
        self, members: Sequence[int] | None = None, after: BatchStream | None = None
    ) -> BatchStream:
        """Start answering time steps. The parameters are those of `stream`."""
        if not self.in_steps:
            raise NextrowError("this bundle answers one row at a time; use stream()")
        whole = self._tables, self.heads, self._inputs
        tables, heads, inputs = whole if members is None else self._lowered(members)
        if not isinstance(self.updates, ModelUpdates):
            return BatchStream(tables, heads, self.schema, self.updates, after)
        lower = partial(self._with_models, range(len(self.members)) if members is None else members)
        tutor = Tutor(self.members, self.updates, inputs, lower)
        return BatchStream(tables, heads, self.schema, tutor, after)

    def new_stream(self, members: Sequence[int] | None = None, after: Any = None) -> Any:
        """`batch_stream` if its rows come in steps, or else `stream`."""
        return (self.batch_stream if self.in_steps else self.stream)(members, after)

    def frozen(self: _B) -> _B:
        """The same bundle with no updates."""
        bundle = copy.copy(self)
        bundle.updates = None
        bundle._tables, bundle.heads, bundle._inputs = bundle._lowered(range(len(self.members)))
        return bundle

    def scores(self, features: Any, date: Any) -> np.ndarray:
        """Score (n, n_features) rows in time order, exactly as a fresh stream would."""
        return self.stream().scores(features, date)

    @classmethod
    def load(cls: type[_B], path: str | os.PathLike[str], *, trust_code: bool = False) -> _B:
        """Open a bundle's folder, or the folder of the run that holds it.

        One that holds a user's source or pickle opens only with `trust_code`.
        """
        folder = Path(path)
        if not folder.is_dir():
            raise BundleError(f"{folder}: no such folder; a bundle is the folder that a run writes")
        if not (folder / MANIFEST).exists() and (folder / "bundle").is_dir():
            folder /= "bundle"
        saved, programs = read_programs(folder)
        if not trust_code and any(node.runs_code for p in programs for node in p.nodes):
            raise BundleError(
                f"{folder}: the bundle holds Python source or a pickle, which using it would run. "
                f"See {MANIFEST}; if you trust it, pass --trust-code or trust_code=True"
            )

        def resolved(fields: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
            found = {key: programs[fields[key]] for key in keys if fields[key] is not None}
            return {**fields, **found}

        try:
            members = [Member(**resolved(member, _MEMBER_PROGRAMS)) for member in saved["members"]]
            blend = Blend(**resolved(saved["blend"], _BLEND_PROGRAMS))
            updates = updates_from_json(saved.get("updates"))
            # Formats 1 and 2 have none of these.
            later = {key: saved.get(key) for key in ("metric", "competition", "first_live_day")}
            later["decision"] = saved.get("decision") and Decision(**saved["decision"])
            return cls(members, blend, saved["schema"], saved["last_day_seen"], updates, **later)
        except (ValueError, KeyError, TypeError, IndexError) as error:
            raise BundleError(f"{folder}: the bundle is damaged: {error}") from None

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the bundle into a new folder."""
        programs: list[Program] = []

        def described(record: Any) -> dict[str, Any]:
            fields = record._asdict()
            for key, value in fields.items():
                if isinstance(value, Program):
                    fields[key] = len(programs)
                    programs.append(value)
            return fields

        description = {
            "schema": self.schema,
            "last_day_seen": self.last_day_seen,
            "first_live_day": self.first_live_day,
            "metric": self.metric,
            "competition": self.competition,
            "decision": self.decision._asdict(),
            "updates": self.updates and self.updates.as_json(),
            "blend": described(self.blend),
            "members": [described(member) for member in self.members],
        }
        write_programs(Path(folder), description, programs)

    def _nodes(self) -> list[Node]:
        programs = [self.blend.switch, self.blend.offset]
        programs += [program for m in self.members for program in (m.transforms, m.model)]
        return [node for program in programs if program for node in program.nodes]

    def _check_rows(self) -> None:
        needs_batches = any(node.op in (*BATCH_OPS, "correction") for node in self._nodes())
        if needs_batches or self.updates or any(m.basis is not None for m in self.members):
            raise NextrowError("updates and transforms for batches need rows that come in steps")

    def _check_batches(self) -> None:
        if self.blend.switch or self.blend.offset:
            raise NextrowError("a bundle for batches has no busy switch and no offset")
        if self.updates and not self.updates.is_sound:
            raise NextrowError("updates need a half-life, a ridge and other settings above zero")
        if self.reveal and not (self.reveal.n >= 1 and self.reveal.unit in ("days", "steps")):
            raise NextrowError("labels are revealed at least one day or one step later")
        if not self.labels:
            raise NextrowError("a bundle for batches needs the name of its label")
        for node in self._nodes():
            if node.op == "correction":
                raise NextrowError("a member cannot hold a correction; give it a basis instead")
            if node.op == "past_labels" and node.settings["n_labels"] != len(self.labels):
                raise NextrowError(f"a member does not read the schema's {len(self.labels)} labels")
        for member in self.members:
            if member.model.d_out != 1:
                raise NextrowError(f"{member.name}: a member for batches gives one value a row")
            if member.basis not in (None, *range(len(member.model.nodes))):
                raise NextrowError(f"{member.name}: its basis is not a node of its model")

    def _with_models(self, active: Sequence[int], models: Mapping[int, Program]) -> Tables:
        members = [m._replace(model=models.get(i, m.model)) for i, m in enumerate(self.members)]
        return self._lowered(active, members)[0]

    def _lowered(
        self, active: Sequence[int], members: Sequence[Member] = ()
    ) -> tuple[Tables, dict[int, Head], dict[int, slice]]:
        """With where the output holds what each member's correction, or whole update, reads."""
        ensemble = Ensemble(len(self.features), members or self.members, self.blend, sorted(active))
        if not self.in_steps:
            outputs = (ensemble.score, ensemble.bound)
            routes = [Route(n, back) for n in outputs for back in (False, True)]
            return Tables(ensemble.program, routes), {}, {}
        if isinstance(self.updates, ModelUpdates):
            learning = [i for i, m in enumerate(self.members) if self.updates.settings_for(m)]
            output, inputs = ensemble.show_inputs(learning)
            return Tables(ensemble.program, [Route(output)]), {}, inputs
        output, corrections = ensemble.add_corrections() if self.updates else (ensemble.score, {})
        tables, heads, column = Tables(ensemble.program, [Route(output)]), {}, 0
        for i, (node, width) in corrections.items():
            basis, place = slice(column + 1, column + 1 + width), tables.corrections[node]
            heads[i], column = Head(column, basis, slice(place, place + width)), basis.stop
        return tables, heads, {}


load_bundle = Bundle.load
