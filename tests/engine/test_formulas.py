"""Each function of the formulas against pandas, on seeded tables with gaps and missing values."""

import numpy as np
import pandas as pd
import pytest

from nextrow.engine.formula_functions import NAMES
from nextrow.engine.formula_parser import FormulaError, compile_formulas
from nextrow.engine.formula_runner import FormulaRunner

COLUMNS = ["x", "y", "w", "sector"]


def market(seed):
    """Symbols come and go, `x` has ties and missing values, and a step's rows are in any order."""
    rng = np.random.default_rng(seed)
    n_symbols, n_steps = [(1, 1500), (4, 500), (40, 60)][seed % 3]
    keys = [
        (step // 6, step % 6, symbol)
        for step in range(n_steps)
        for symbol in rng.permutation(n_symbols)
        if rng.random() < 0.9 and not (symbol == 3 and 20 < step < 40)
    ]
    frame = pd.DataFrame(keys, columns=["day", "time", "symbol"])
    x, y, w, sector, *chance = rng.random((7, len(frame)))
    frame["x"] = np.where(chance[0] < 0.04, np.nan, (8 * x - 4).round(1))
    frame["y"] = np.where(chance[1] < 0.02, np.nan, np.exp(9 * y))
    frame["w"] = w + 0.1
    frame["sector"] = np.where(chance[2] < 0.05, np.nan, np.floor(3 * sector))
    return frame


def computed(frame, formulas, runner=None):
    runner = runner or FormulaRunner(compile_formulas(formulas, COLUMNS))
    keys = (frame[key].to_numpy() for key in ("day", "time", "symbol"))
    return runner.run(frame[COLUMNS].to_numpy(), *keys, np.float64)


def slope(window):
    known = ~np.isnan(window)
    rows = np.flatnonzero(known) - np.flatnonzero(known).mean()
    return rows @ window[known] / (rows @ rows) if known.sum() > 1 else np.nan


def along(f, n, least):
    def each(function):
        return pd.concat([function(own) for _, own in f.groupby("symbol")]).sort_index()

    def window(column):
        return column.rolling(n, min_periods=least)

    def age(find):
        return each(lambda s: window(s.x).apply(lambda v: len(v) - 1 - find(v), raw=True))

    size = f"{n}, min_count={least}"
    wanted = {
        f"ts_{name}(x, {size})": each(lambda s, name=name: getattr(window(s.x), name)())
        for name in ("mean", "sum", "std", "var", "min", "max", "median")
    }
    wanted |= {
        f"ts_quantile(x, {n}, {q}, min_count={least})": each(lambda s, q=q: window(s.x).quantile(q))
        for q in (0, 0.2, 0.8, 1)
    }
    spread = each(lambda s: window(s.x + 0 * s.y).max() > window(s.x + 0 * s.y).min())
    covariance = each(lambda s: window(s.x).cov(s.y))
    return wanted | {
        f"ts_count(x, {n})": each(lambda s: s.x.rolling(n, min_periods=0).count()),
        f"ts_std(x, {size}, ddof=0)": each(lambda s: window(s.x).std(ddof=0)),
        f"ts_rank(x, {size})": each(lambda s: window(s.x).rank(pct=True)),
        f"ts_argmax(x, {size})": age(np.nanargmax),
        f"ts_argmin(x, {size})": age(np.nanargmin),
        f"ts_slope(x, {size})": each(lambda s: window(s.x).apply(slope, raw=True)),
        f"ts_corr(x, y, {size})": each(lambda s: window(s.x).corr(s.y)).where(spread),
        f"ts_cov(x, y, {size})": covariance,
        f"ts_beta(y, x, {size})": (covariance / each(lambda s: window(s.x + 0 * s.y).var())).where(
            spread
        ),
        f"lag(x, {n})": each(lambda s: s.x.shift(n)),
        f"delta(x, {n})": each(lambda s: s.x.diff(n)),
        f"ewm(x, {n})": each(lambda s: s.x.ewm(span=n).mean()),
        f"ewm(x, half_life={n})": each(lambda s: s.x.ewm(halflife=n).mean()),
        "ffill(x)": each(lambda s: s.x.ffill()),
        "row_number()": f.groupby("symbol").cumcount() + 1,
    }


def across(f):
    wanted = {}
    for by, keys in (("", [f.day, f.time]), (", by=sector", [f.day, f.time, f.sector])):
        x, w = f.x.groupby(keys), f.w.where(f.x.notna())

        def total(values, keys=keys):
            return values.groupby(keys).transform("sum", min_count=1)

        mean = total(f.x * w) / total(w)
        variance = total(w * (f.x - mean) ** 2) / (total(w) - total(w * w) / total(w))
        std = np.sqrt(variance.where(x.transform("count") > 1))
        tied = w.groupby([*keys, f.x]).transform("sum")
        ordered = f.assign(w=w).sort_values("x", kind="stable")
        up_to = ordered.w.groupby([key[ordered.index] for key in keys]).cumsum().sort_index()
        up_to = up_to.groupby([*keys, f.x]).transform("max")
        wanted |= {
            f"cs_mean(x{by})": x.transform("mean"),
            f"cs_sum(x{by})": total(f.x),
            f"cs_count(x{by})": x.transform("count"),
            f"cs_std(x{by})": x.transform("std"),
            f"cs_std(x{by}, ddof=0)": x.transform("std", ddof=0),
            f"cs_zscore(x{by})": (f.x - x.transform("mean")) / x.transform("std"),
            f"cs_rank(x{by})": x.rank(pct=True),
            f"cs_rank(y{by})": f.y.groupby(keys).rank(pct=True),
            f"cs_median(x{by})": x.transform("median"),
            f"cs_mean(x, weight=w{by})": mean,
            f"cs_std(x, weight=w{by})": std,
            f"cs_rank(x, weight=w{by})": (up_to - (tied - w) / 2) / total(w),
        }
    return wanted


def of_rows_and_days(f):
    x, y, both = f.x, f.y, f.x.notna() & f.y.notna()
    today = x.groupby([f.symbol, f.day])
    count = x.notna().groupby([f.symbol, f.day]).cumsum()
    total = x.fillna(0).groupby([f.symbol, f.day]).cumsum().where(count > 0)
    return {
        "(x + y) * -x / (x - 1)": (x + y) * -x / (x - 1),
        "x ** 2 + y ** 0.5 + y ** -1.5 + 2 ** x": x**2 + y**0.5 + y**-1.5 + 2**x,
        "y // 7 + y % 7 + floor(x)": y // 7 + y % 7 + np.floor(x),
        "abs(x) + sign(x) + exp(x)": x.abs() + np.sign(x) + np.exp(x),
        "log(x)": np.log(x.where(x > 0)),
        "log1p(x)": np.log1p(x.where(x > -1)),
        "sqrt(x)": np.sqrt(x.where(x >= 0)),
        "min(x, y, 2) + 9 * max(x, w)": np.minimum(x, y).clip(upper=2) + 9 * np.maximum(x, f.w),
        "sum(x, y, w) + clip(x, -1, 2)": x + y + f.w + x.clip(-1, 2),
        "where(x > 0, y, w)": y.where(x > 0, f.w).where(x.notna()),
        "w if x <= 1 else 5": f.w.where(x <= 1, 5).where(x.notna()),
        "fill(x, w) + is_missing(y)": x.fillna(f.w) + y.isna(),
        "0 <= x < 2 and not y > 9": (x.between(0, 2, "left") & (y <= 9)).where(both),
        "(x == 1) | (x != 2) & (y >= 9)": ((x == 1) | (x != 2) & (y >= 9)).where(both),
        "day_first(x)": today.transform("first").where(count > 0),
        "day_sum(x)": total,
        "day_mean(x)": total / count,
        "day_lag(x)": x.groupby([f.symbol, f.time]).shift(),
        "day_lag(x, 3)": x.groupby([f.symbol, f.time]).shift(3),
    }


def assert_agree(frame, wanted):
    found = computed(frame, {text: text for text in wanted})
    for values, (text, expected) in zip(found.T, wanted.items(), strict=True):
        expected = expected.astype(float).replace([np.inf, -np.inf], np.nan)
        np.testing.assert_allclose(values, expected, rtol=1e-6, atol=1e-6, err_msg=text)


@pytest.mark.parametrize(
    ("seed", "n", "least"),
    [(0, 2, 2), (0, 150, 5), (1, 9, 1), (1, 131, 125), (2, 5, 5), (5, 16, 3)],
)
def test_windows_agree_with_pandas(seed, n, least):
    assert_agree(market(seed), along(market(seed), n, least))


@pytest.mark.parametrize("seed", range(3))
def test_rows_steps_and_days_agree_with_pandas(seed):
    assert_agree(market(seed), across(market(seed)) | of_rows_and_days(market(seed)))


@pytest.fixture(scope="module")
def every_function():
    f = market(2)[:200]
    texts = [*along(f, 7, 3), *across(f), *of_rows_and_days(f), "ts_rank(cs_rank(delta(y)), 130)"]
    assert [n for n in NAMES if not any(f"{n}(" in text for text in texts)] == [
        "revealed", "revealed_at_time", "revealed_mean",
    ]  # fmt: skip
    return {text: text for text in texts}


@pytest.mark.parametrize("seed", [1, 2])
def test_a_step_at_a_time_is_bit_for_bit_the_batch(seed, every_function):
    frame, runner = market(seed), FormulaRunner(compile_formulas(every_function, COLUMNS))
    steps = [computed(step, None, runner) for _, step in frame.groupby(["day", "time"])]
    np.testing.assert_array_equal(np.concatenate(steps), computed(frame, every_function))


def test_cutting_the_future_changes_nothing(every_function):
    frame = market(2)
    past = frame[frame["day"] * 6 + frame["time"] < 33]
    np.testing.assert_array_equal(
        computed(past, every_function), computed(frame, every_function)[: len(past)]
    )


def test_a_step_larger_than_a_block_is_ranked_whole():
    y = np.random.default_rng(0).standard_cauchy(20_000) ** 3
    frame = pd.DataFrame({"day": 0, "time": 0, "symbol": 0, "x": 0, "y": y, "w": 1, "sector": 0})
    np.testing.assert_allclose(computed(frame, {"r": "cs_rank(y)"})[:, 0], frame.y.rank(pct=True))


def test_long_runs_do_not_drift_and_a_large_price_keeps_its_small_variance():
    rng, n = np.random.default_rng(0), 50
    x = 60_000 + 1e-4 * rng.normal(size=400_000)
    x[1000], x[-3 * n : -n] = 1e30, 60_000.1
    formulas = {"std": f"ts_std(x, {n})", "mean": f"ts_mean(x, {n})", "slope": f"ts_slope(x, {n})"}
    std, mean, trend = (
        FormulaRunner(compile_formulas(formulas, ["x"])).run(x[:, None], dtype=float).T
    )
    for end in (1001 + n, 399_000, len(x)):
        window = x[end - n : end] - 60_000
        assert std[end - 1] == pytest.approx(window.std(ddof=1), rel=1e-9)
        assert trend[end - 1] == pytest.approx(slope(window), rel=1e-6)
        assert mean[end - 1] == pytest.approx(60_000 + window.mean(), rel=1e-14)
    assert (std[-2 * n : -n] == 0).all()


def test_shared_work_is_done_once():
    def n_states(**formulas):
        return len(compile_formulas(formulas, ["x", "y"]).first_states)

    assert n_states(a="ts_mean(x + y, 5)", b="ts_sum(y + x, 5) / ts_count(x + y, 5)") == 1
    assert n_states(a="ts_rank(x, 9)", b="ts_median(x, 9)", c="ts_quantile(x, 9, 0.1)") == 1
    assert n_states(a="ts_max(x, 9) * ts_argmax(x, 9)", _unused="ts_std(x, 9)") == 1


def test_formulas_use_each_other_and_columns_however_spelt():
    formulas = {"a": "_half + col('Bid (1)')", "_half": "adj_close / _n", "_n": "4 / 2", "x": "-x"}
    plan = compile_formulas(formulas, ["Adj Close", "Bid (1)", "x"])
    assert plan.names == ["a", "x"]
    assert FormulaRunner(plan).run([[8, 1, 3]]).tolist() == [[5, -3]]


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("1 + ts_men(close, 5)", 5, "no function 'ts_men'; did you mean 'ts_mean'"),
        ("shift(close)", 1, "did you mean 'lag'"),
        ("col('é') + closs", 12, "no column or formula is called 'closs'; did you mean 'close'"),
        ("lag(close, -1)", 12, "a lag of -1 would look ahead"),
        ("day_lag(close, days=-1)", 21, "would look ahead"),
        ("ts_mean(close, 0)", 16, "the window is 0"),
        ("ts_mean(close, 2.5)", 16, "n must be a whole number"),
        ("ts_mean(close, close)", 16, "n must be a whole number"),
        ("ts_mean(close)", 1, r"write ts_mean\(x, n, min_count=...\)"),
        ("ts_quantile(close, 5, 80)", 23, "from 0 to 1"),
        ("close * (1 + 2", 9, "never closed"),
        ("close[1]", 1, "write lag"),
        ("close ^ 2", 1, r"\*\*"),
        ("close > 0 & close < 2", 9, "write and, or"),
        ("close # + 1", 7, "comment"),
        ("2 * y", 5, r"'y' is a label.*revealed\(y\)"),
        ("revealed(close)", 10, "'close' is not a label"),
        ("f + 1", 1, "depends on itself"),
        ("__import__('os').system('true')", 1, "by its name alone"),
        ("(lambda: 1)", 2, "only numbers, names"),
        ("", 1, "empty"),
    ],
)
def test_a_mistake_is_shown_at_its_place(text, place, message):
    with pytest.raises(FormulaError, match=f"'f', character {place}: .*{message}") as caught:
        compile_formulas({"f": text}, ["close", "é"], ["y"])
    assert str(caught.value).splitlines()[-1].index("^") == 3 + place
