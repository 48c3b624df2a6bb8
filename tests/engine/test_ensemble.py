import numpy as np
import pytest

from nextrow import Bundle, middle_mean
from nextrow.engine.ensemble import Blend, Member
from nextrow.engine.program import INPUT, Program


def reader(columns, d_in):
    """A member whose answers are just some of the row's values."""
    model = Program(d_in)
    model.take(columns)
    return model


def random_bundle(rng, d_in=40):
    members = [
        Member(
            "",
            f"{regime}{family}",
            Program(d_in),
            reader(rng.integers(1, d_in, width), d_in),
            regime,
        )
        for regime in ("regular", "busy")
        for family, width in enumerate(rng.integers(1, 6, rng.integers(1, 5)))
        for _ in range(rng.integers(1, 12))
    ]
    switch = Program(d_in)
    switch.is_positive(0)
    blend = Blend(rng.choice([0.3, 0.6, 1]), 0.5, rng.choice([0.5, 0.3, 0.7, 0.1 + 0.4]), switch)
    return Bundle(members, blend, {"features": list(map(str, range(d_in)))})


@pytest.mark.parametrize("seed", range(30))
def test_the_shortcut_gives_the_actions_of_the_full_blend(seed, monkeypatch):
    monkeypatch.setattr(Member, "cost", 10**9)  # cheap members would get no shortcut
    rng = np.random.default_rng(seed)
    bundle = random_bundle(rng)
    # Coarse values make ties with the threshold, and a few members give no number at all.
    rows = (rng.random((400, 1)) + 0.2 * rng.normal(size=(400, 40))).round(1)
    rows[:, 0], rows[300:][rng.random((100, 40)) < 0.05] = rng.choice([-1, 1], 400), np.nan
    scores, stream = bundle.scores(rows, np.zeros(400)), bundle.stream()
    assert [stream.step(row, 0, 1) for row in rows] == (scores >= bundle.threshold).tolist()

    def by_hand(regime, keep):
        bag = [member for member in bundle.members if member.regime == regime]
        labels = [
            middle_mean(
                [rows[:, m.model.nodes[1].arrays["columns"]] for m in bag if m.family == f],
                bundle.blend.keep,
                0,
            )
            for f in {member.family for member in bag}
        ]
        return middle_mean(np.hstack(labels), keep)

    wanted = np.where(rows[:, 0] > 0, by_hand("busy", 0.5), by_hand("regular", bundle.blend.keep))
    np.testing.assert_allclose(scores[:300], wanted[:300], atol=1e-6)


def test_a_stream_of_fewer_members_takes_up_the_state():
    filled, lagged = Program(1), Program(1)
    filled.add("past_day_mean", INPUT, n_days=1, decay=0)
    lagged.add("lag", INPUT)
    members = [Member("", "a", lagged, Program(1)), Member("", "b", filled, Program(1))]
    bundle = Bundle(members, Blend(), {"features": ["x"]})
    first = bundle.stream()
    first.warm([[2], [4]], [0, 0])
    assert bundle.stream([0], after=first).score([np.nan], 1) == 4
    assert bundle.stream([1], after=first).score([np.nan], 1) == 3
