import pytest

from nextrow import NextrowError
from nextrow.studies.eras import read_panel
from nextrow.studies.eras.plan import Method, make_plan


def spans(frame, target=None, **method):
    panel = read_panel(frame, target=target)
    eras = make_plan(panel, Method(**method)).eras(panel)
    return {name: numbers and (numbers[0], numbers[-1]) for name, numbers in eras.items()}


def test_every_split_is_by_era_and_purged_in_any_row_order(draw):
    assert spans(draw(rows=5).sample(frac=1, random_state=0)) == {
        "train": (1, 15), "fit": (1, 10), "stop": (12, 15),
        "validation": (17, 28), "addable": (17, 21), "scored": (23, 28),
    }  # fmt: skip


def test_weekly_eras_are_purged_by_the_targets_horizon(draw):
    frame = draw(layout="today", eras=24, rows=30)
    frame = frame.assign(target_a_60=frame.target, target_a_20=frame.target)
    assert spans(frame)["train"] == spans(frame, target="a_60")["train"] == (1, 8)
    assert spans(frame, target="a_20")["train"] == (1, 16)
    assert spans(frame[frame.era.isin([f"{n:04}" for n in range(1, 30, 4)])])["train"] == (1, 5)
    # Validation begins on 25 June, and 17 weeks before that is 26 February.
    assert spans(draw(layout="v6", eras=24, rows=30))["train"] == ("2010-01-08", "2010-02-26")


def test_all_validation_eras_are_scored_if_none_is_added(draw):
    assert spans(draw(rows=5), worst_eras=0)["scored"] == (17, 28)
    assert spans(draw(rows=5, validation_eras=3))["scored"] == (17, 19)


def test_the_last_training_eras_stand_in_for_missing_validation(draw):
    found = spans(draw(rows=5).query("data_type != 'validation'"))
    assert (found["train"], found["scored"]) == ((1, 12), (14, 16))


def test_training_rows_from_after_validation_are_left_out(draw):
    assert spans(draw(rows=5).replace({"era": {"era1": "era99"}}))["train"] == (2, 15)


@pytest.mark.parametrize(
    ("method", "message"), [({"gap": 16}, "smaller --gap"), ({"worst_eras": 6}, "only 5 may")]
)
def test_too_few_eras(draw, method, message):
    with pytest.raises(NextrowError, match=message):
        spans(draw(rows=5), **method)
