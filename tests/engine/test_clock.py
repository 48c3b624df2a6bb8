import pytest

from nextrow.engine.clock import Clock, shedding_order
from nextrow.engine.ensemble import Member
from nextrow.engine.program import INPUT, Program

N_ROWS, LIMIT = 20_000, 100.0


def member(name, family="a", regime="all"):
    model = Program(1)
    model.dense(INPUT, [[1.0]])
    return Member(name, family, Program(1), model, regime)


def paced_run(member_seconds, api_seconds=lambda row: 0.002):
    """Ten members on a pretend machine. Returns the time taken, and how many served each row."""
    now, n_serving = [0.0], []
    clock = Clock([member(f"net {i}") for i in range(10)], N_ROWS, LIMIT, 0.0, lambda: now[0])
    for row in range(N_ROWS):
        now[0] += api_seconds(row)
        clock.start()
        n_serving.append(0 if clock.is_passing else len(clock.active))
        now[0] += member_seconds(row) * n_serving[-1]
        clock.stop(1)
    return now[0], n_serving


def test_a_fast_machine_keeps_every_member(capsys):
    seconds, n_serving = paced_run(lambda row: 2e-4)
    assert (min(n_serving), seconds, capsys.readouterr().out) == (10, pytest.approx(80), "")


@pytest.mark.parametrize("waiting_row", [0, 25, 500])
def test_one_wait_sheds_nobody(waiting_row):
    def wait(row):
        return 2.0 * (row == waiting_row)

    assert min(paced_run(lambda row: 2e-4, lambda row: 0.002 + wait(row))[1]) == 10
    assert min(paced_run(lambda row: 2e-4 + wait(row) / 10)[1]) == 10


def test_a_slow_api_alone_sheds_nobody():
    assert min(paced_run(lambda row: 1e-6, lambda row: 0.0046)[1][:10_000]) == 10


@pytest.mark.parametrize(("first_slow_row", "n_left"), [(0, 4), (10_000, 7)])
def test_a_slow_machine_sheds_no_more_than_it_must(capsys, first_slow_row, n_left):
    seconds, n_serving = paced_run(lambda row: 6e-4 if row >= first_slow_row else 5e-5)
    assert min(n_serving) == n_left
    assert 85 < seconds < 91
    assert "shed net" in capsys.readouterr().out


def test_members_come_back_when_there_is_time(capsys):
    seconds, n_serving = paced_run(lambda row: 3e-3 if row < 1000 else 1e-4)
    assert (min(n_serving), set(n_serving[3000:])) == (1, {10})
    assert seconds < 70
    assert "brought back net" in capsys.readouterr().out


def test_when_one_member_is_too_many_it_passes_on_the_rest(capsys):
    seconds, n_serving = paced_run(lambda row: 0.006)
    assert seconds < LIMIT
    assert (all(n_serving[:8000]), any(n_serving[-8000:])) == (True, False)
    assert "passing on all further rows" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("day_rows", "api_seconds", "member_seconds", "n_left"),
    [(1000, 2e-3, 0.5, 4), (100, 1e-6, 0.1, 4), (100, 1e-6, 1.0, 1)],
)
def test_updates_count_however_rare(capsys, day_rows, api_seconds, member_seconds, n_left):
    """The readings of the pace would take a rare one for a single wait."""
    now = [0.0]
    clock = Clock([member(f"net {i}") for i in range(10)], N_ROWS, LIMIT, 0.0, lambda: now[0], 60)
    assert clock.most_update_seconds == 36
    for row in range(N_ROWS):
        now[0] += api_seconds
        clock.start()
        is_due = (row + 1) % day_rows == 0 and clock.most_update_seconds
        seconds = member_seconds * len(clock.active) * bool(is_due)
        now[0] += seconds
        clock.stop(1, seconds)
    assert now[0] < 0.95 * LIMIT
    assert clock.n_fewest <= n_left
    assert ("no further updates" in capsys.readouterr().out) == (n_left == 1)


def test_shedding_keeps_the_families_and_a_member_for_each_regime():
    members = [member("", family, "regular") for family in "aaab"] + [member("", "c", "busy")]
    assert shedding_order(members) == [[0, 1, 2, 3, 4], [0, 1, 3, 4], [0, 3, 4], [0, 4]]
