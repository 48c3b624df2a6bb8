import numpy as np
import pytest

from nextrow import Bundle
from nextrow.engine.ensemble import Blend, Member
from nextrow.engine.program import INPUT, Program
from nextrow.engine.serving import Pacer, shed

N_ROWS, LIMIT = 20_000, 100.0


def member(name, family="a", regime="all"):
    model = Program(1)
    model.dense(INPUT, [[1.0]])
    return Member(name, family, Program(1), model, regime)


def paced_run(member_seconds, api_seconds=0.002):
    """Ten members on a pretend machine. Returns the pacer, the time taken and the actions."""
    bundle = Bundle([member(f"net {i}") for i in range(10)], Blend(), {"features": ["x"]})
    now = [0.0]

    class SlowRow:
        def __array__(self, dtype=None, copy=None):
            now[0] += member_seconds(pacer.n_done) * len(pacer.active)
            return np.ones(1)

    pacer, actions = Pacer(bundle, N_ROWS, LIMIT, 0.0, lambda: now[0]), []
    for _ in range(N_ROWS):
        now[0] += api_seconds
        actions.append(pacer.step(SlowRow(), 0, 1))
    return pacer, now[0], actions


def test_a_fast_machine_keeps_every_member(capsys):
    pacer, seconds, _ = paced_run(lambda row: 2e-4)
    assert (len(pacer.active), seconds, capsys.readouterr().out) == (10, pytest.approx(80), "")


@pytest.mark.parametrize(("first_slow_row", "n_left"), [(0, 4), (10_000, 7)])
def test_a_slow_machine_sheds_no_more_than_it_must(capsys, first_slow_row, n_left):
    pacer, seconds, actions = paced_run(lambda row: 6e-4 if row >= first_slow_row else 5e-5)
    assert (len(pacer.active), all(actions)) == (n_left, True)
    assert 85 < seconds < 91
    assert "shed net" in capsys.readouterr().out


def test_when_one_member_is_too_many_it_passes_on_the_rest(capsys):
    _, seconds, actions = paced_run(lambda row: 0.006)
    assert seconds < LIMIT
    assert (all(actions[:8000]), any(actions[-8000:])) == (True, False)
    assert "passing on all further rows" in capsys.readouterr().out


def test_shedding_keeps_the_families_and_a_member_for_each_regime():
    members = [member("", family, "regular") for family in "aaab"] + [member("", "c", "busy")]
    assert shed(members, [0, 1, 2, 3, 4], 0.6) == [0, 3, 4]
    assert shed(members, [0, 1, 2, 3, 4], 0) == [0, 4]
