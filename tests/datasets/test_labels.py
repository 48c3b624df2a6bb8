"""Labels among the features, and labels that look further ahead than was said."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nextrow import NextrowError, load_data
from nextrow.datasets.long_labels import undeclared_overlap


def market(n_days, n_steps, n_symbols, ahead=1, seed=0):
    """Noise, half of it common to all symbols. `y` sums the next `ahead` steps' moves."""
    rng, n = np.random.default_rng(seed), n_days * n_steps
    moves = rng.standard_t(4, (n + ahead, n_symbols)) + rng.standard_t(4, (n + ahead, 1))
    keys = np.indices((n_days, n_steps, n_symbols)).reshape(3, -1).T
    path = moves.cumsum(0)
    table = pd.DataFrame(keys, columns=["date_id", "time_id", "symbol_id"])
    return table.assign(x=rng.normal(size=len(table)), y=(path[ahead:] - path[:-ahead]).ravel())


@pytest.mark.parametrize("name", ["target", "forward_returns", "fwd_5", "nextDayRet", "Y_2"])
def test_a_pattern_takes_no_column_that_is_named_like_a_label(name):
    table = market(5, 1, 2).assign(**{name: 0.0})
    with pytest.raises(NextrowError, match=f"column '{name}': a pattern takes it for a feature"):
        load_data(table, target="y", features="*")
    for features in (None, f"*,!{name}"):
        assert load_data(table, target="y", features=features).schema.features == ("x",)
    assert name in load_data(table, target="y", features=f"*,{name}").schema.features


LEAKS = {
    "scaled": lambda t: t.assign(z=-100 * t.y),
    "noisy": lambda t: t.assign(z=np.exp(t.y + 0.2 * t.x)),
    "its sign": lambda t: t.assign(z=t.y > 0),
    "what it is the sign of": lambda t: t.assign(z=t.y, y=t.y > 0),
    "before the market is taken off": lambda t: t.assign(z=t.y + t.date_id % 7 * 5),
    "mostly missing": lambda t: t.assign(z=t.y.where(t.x > 1)),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_pattern_takes_no_column_that_is_too_good(leak):
    table = LEAKS[leak](market(100, 1, 30))
    with pytest.raises(NextrowError, match=r"column 'z': it ranks the rows as the label 'y'.*'!z'"):
        load_data(table, target="y")
    assert load_data(table, target="y", features="*,z").schema.features == ("x", "z")
    assert load_data(table, target="y", features="!z").schema.features == ("x",)


def test_strong_features_pass_but_no_copy_does():
    table = market(100, 1, 30)
    table = table.assign(imbalance=table.y + 2 * table.x, feature_0=table.y + 0.1 * table.x)
    assert table["imbalance"].corr(table["y"], "spearman") > 0.6
    rare = 1 * (table.y == table.y.max()) - (table.y == table.y.min())
    assert len(load_data(table.assign(rare=rare), target="y").features.T) == 4
    with pytest.raises(NextrowError, match="column 'feature_0'"):
        load_data(table.assign(feature_0=table.y), returns="y")


@pytest.mark.parametrize(
    ("shape", "ahead", "least"),
    [
        ((300, 1, 30), 1, 1),
        ((300, 1, 30), 2, 2),
        ((300, 1, 30), 5, 5),
        ((1000, 1, 20), 21, 21),
        ((3000, 1, 1), 10, 10),
        ((80, 24, 10), 1, 1),
        ((80, 24, 10), 4, 2),
        ((80, 24, 10), 60, 4),
    ],
)
def test_no_label_is_revealed_before_it_is_known(shape, ahead, least):
    for seed in range(3):
        schema = load_data(market(*shape, ahead, seed), target="y").schema
        assert least <= schema.reveal.n <= (1 if least == 1 else 1.6 * least + 1)
        assert schema.horizon == (schema.reveal.n - (shape[1] > 1) if least > 1 else 0)
        assert schema.label_days == max(schema.horizon, 1)


def test_a_label_of_up_or_down_is_not_taken_to_be_shorter():
    table = market(1000, 1, 20, ahead=21)
    assert 21 <= load_data(table.assign(y=table["y"] > 0), target="y").schema.reveal.n <= 34


def test_labels_that_end_with_their_session_are_shown_the_next_morning():
    table = market(60, 30, 5, ahead=10)
    table["y"] = table["y"].where(table["time_id"] < 20)
    assert load_data(table, target="y").schema.reveal == (1, "days")
    with pytest.raises(NextrowError, match=r"4 steps before.*such as --reveal 1\dsteps"):
        load_data(table, target="y", reveal="4 steps")
    assert load_data(table, target="y", reveal="10steps").schema.reveal == (10, "steps")


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_rows_with_no_symbol_show_a_long_label_too(is_shuffled):
    table = market(600, 1, 40, ahead=15).drop(columns=["time_id", "symbol_id"])
    table = table.sample(frac=1, random_state=0) if is_shuffled else table
    assert 15 <= load_data(table, returns="y", features="x").schema.horizon <= 30


def test_a_label_that_is_too_long_to_guess_stops_until_it_is_declared():
    table = market(200, 1, 30, ahead=60)
    with pytest.raises(NextrowError, match=r"'y' has a correlation of 0\.9\d.*give --horizon"):
        load_data(table, target="y")
    store = load_data(table, target="y", horizon=60)
    assert (store.schema.reveal, undeclared_overlap(store)) == ((60, "days"), None)
    too_short = replace(store, schema=store.schema.model_copy(update={"reveal": (2, "days")}))
    assert "with its own value 2 days before" in undeclared_overlap(too_short)


def test_a_declared_horizon_and_reveal_settle_each_other():
    daily, hourly = market(9, 1, 2), market(9, 4, 2)
    for table, options, wanted in [
        (daily, {"horizon": 5}, (5, (5, "days"))),
        (hourly, {"horizon": 1}, (1, (2, "days"))),
        (daily, {"reveal": "3 days"}, (3, (3, "days"))),
        (hourly, {"reveal": "5 steps"}, (2, (5, "steps"))),
        (daily, {"horizon": 2, "reveal": "never"}, (2, None)),
    ]:
        schema = load_data(table, target="y", **options).schema
        assert (schema.horizon, schema.reveal) == wanted
    with pytest.raises(NextrowError, match="would be seen early; give --reveal 2days"):
        load_data(hourly, target="y", horizon=1, reveal="1 day")
