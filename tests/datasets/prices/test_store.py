import numpy as np
import pandas as pd
import pytest

from nextrow import NextrowError, load_data
from nextrow.datasets.prepare import open_store
from nextrow.datasets.schema import DataOptions
from nextrow.datasets.steps import labels_of


@pytest.fixture
def closes():
    steps = np.random.default_rng(0).normal(0, 0.02, (90, 4))
    days = pd.bdate_range("2020-01-01", periods=90, name="Date")
    frame = pd.DataFrame((50 * np.exp(steps.cumsum(axis=0))).round(2), days, [*"ABC", "NA"])
    frame.iloc[:20, 1] = frame.iloc[40, 2] = np.nan
    return frame


def as_yfinance(closes):
    fields = {"Close": closes, "High": closes + 1, "Low": closes - 1, "Open": closes.shift()}
    return pd.concat({**fields, "Volume": closes.round() * 100}, axis=1, names=["Price", "Ticker"])


def test_returns_written_out():
    prices = {"A": [100, 110, 121.0], "B": [50, 45, np.nan]}
    store = load_data(pd.DataFrame(prices, pd.date_range("2021-03-01", periods=3)))
    assert store.date.tolist() == [20210301, 20210301, 20210302, 20210302]
    # B is not dropped for having no later price: it stays at its last one.
    np.testing.assert_allclose(store.resp, [0.1, -0.1, 0.05, -0.05])
    np.testing.assert_allclose(store.returns[:2, 1], [0.155, -0.155])
    assert store.schema.horizon == 10


def test_long_and_wide_files_give_the_same_store(closes):
    closes.to_csv("wide.csv")
    closes[::-1].to_csv("newest-first.csv", sep=";", decimal=",", date_format="%d.%m.%Y")
    long = closes.stack().rename_axis(["date", "Ticker"]).rename("Adj Close").dropna()
    long.sample(frac=1, random_state=0).to_csv("long.csv")
    sources = ["wide.csv", "newest-first.csv", "long.csv", closes]
    assert len({load_data(source).fingerprint for source in sources}) == 1


def test_each_yfinance_layout_gives_the_same_store(closes):
    frame = as_yfinance(closes)
    frame.to_csv("by-field.csv")
    frame.to_parquet("by-field.parquet")
    frame.swaplevel(axis=1).to_csv("by-ticker.csv")
    frame.stack().to_csv("long.csv")
    frame.set_axis(map("_".join, frame.columns), axis=1).to_csv("flat.csv")
    sources = ["flat.csv", "by-field.csv", "by-field.parquet", "by-ticker.csv", "long.csv", frame]
    stores = [load_data(source) for source in sources]
    assert len({store.fingerprint for store in stores}) == 1
    assert "volume_surprise" in stores[0].schema.features


@pytest.mark.parametrize("cut", [8, 41, 70])
def test_later_prices_change_no_earlier_feature_or_weight(closes, cut):
    whole, short = load_data(as_yfinance(closes)), load_data(as_yfinance(closes[:cut]))
    np.testing.assert_array_equal(short.features, whole.features[: len(short)])
    np.testing.assert_array_equal(short.weight, whole.weight[: len(short)])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda closes: closes[["A"]], "two stocks or more"),
        (lambda closes: closes[["A"]].rename(columns={"A": "Close"}), "two stocks or more"),
        (lambda closes: closes.pct_change(), "often negative.*if this is not a table of prices"),
        (lambda closes: pd.concat([closes, closes[3:4] + 1]), "line 92.*line 5 has the same day"),
        (lambda closes: closes[:1], "two days"),
        (lambda closes: closes.set_axis(["Price", "Open", "High", "Low"], axis=1), "one stock's"),
        (lambda closes: closes.reset_index(drop=True), "no column of dates"),
    ],
)
def test_errors(closes, spoil, message):
    spoil(closes).to_csv("prices.csv")
    with pytest.raises(NextrowError, match=message):
        load_data("prices.csv")


def test_a_later_split_changes_no_earlier_feature(closes):
    frame = as_yfinance(closes).rename(columns={"Close": "Adj Close"})
    before = load_data(frame)
    frame["Adj Close", "A"] /= 2
    np.testing.assert_allclose(load_data(frame).features, before.features, atol=1e-5)


def test_a_bundle_remembers_its_price_column(closes):
    long = closes.stack().rename_axis(["date", "Ticker"]).rename("Close").to_frame()
    long["Total"] = long["Close"] ** 2
    trained = load_data(long, price="Total")
    assert open_store(long, DataOptions(), trained.schema).fingerprint == trained.fingerprint


def test_the_real_file_has_no_feature_that_knows_the_next_day(reference):
    store = load_data(reference / "prices" / "sp500_5yr_ohlcv.csv.gz")
    frame = store.to_frame()
    assert (len(store.days), len(store.symbols)) == (1258, 503)
    assert (
        frame[list(store.schema.features)].corrwith(frame["resp"], method="spearman").abs().max()
        < 0.03
    )


@pytest.mark.parametrize(("n_trained", "n_needed"), [(300, 252), (100, 63)])
def test_a_bundle_gets_only_the_days_that_have_their_history(walks, n_trained, n_needed):
    closes = walks(400)
    like = load_data(closes[:n_trained]).schema
    with pytest.raises(NextrowError, match=f"has 60 days of prices.*look {n_needed} days back"):
        open_store(closes[-60:], DataOptions(), like)
    whole, late = (open_store(part, DataOptions(), like) for part in (closes, closes[100:]))
    assert whole.days[0] == 20180101
    assert late.days[0] == whole.days[100 + n_needed]
    seen = [j for j, name in enumerate(like.features) if n_needed == 252 or name != "return_252d"]
    np.testing.assert_allclose(
        late.features[:, seen], whole.features[-len(late) :, seen], atol=1e-5
    )
    np.testing.assert_allclose(late.weight, whole.weight[-len(late) :], rtol=1e-5)


def test_the_features_agree_with_pandas(closes):
    bars = as_yfinance(closes + np.random.default_rng(0).uniform(0, 0.001, closes.shape))
    frame = load_data(bars).to_frame()
    price, volume = np.log(bars["Close"]), np.log(bars["Volume"])
    daily = price - price.ffill().shift()
    market = (0 * daily).add(daily.mean(axis=1), axis=0)

    def window(values, n_days):
        return values.rolling(n_days, min_periods=5)

    def relative(values):
        return values.sub(values.mean(axis=1), axis=0)

    calm = 1 / window(daily, 21).std() + 0 * price
    wanted = {
        "return_21d": relative(price - price.ffill().shift(21)),
        "z_return_5d": relative(price - price.ffill().shift(5)) * calm / 5**0.5,
        "rank_return_1d": daily.rank(axis=1, pct=True),
        "volatility_trend": window(daily, 5).std() / window(daily, 63).std(),
        "below_high_63d": relative(price - window(price.ffill(), 63).max()),
        "beta_63d": window(daily * market, 63).mean() / window(market**2, 63).mean(),
        "overnight_return": relative(daily - price + np.log(bars["Open"])),
        "day_range": np.log(bars["High"] / bars["Low"]) * calm,
        "volume_surprise": relative(volume - window(volume, 21).mean()),
        "weight": calm.div(calm.median(axis=1), axis=0).clip(0.2, 5).fillna(0),
    }
    for name, values in wanted.items():
        listed = values.to_numpy()[price.notna().to_numpy()]
        np.testing.assert_allclose(frame[name], listed, rtol=1e-5, atol=1e-6, err_msg=name)


def test_the_last_day_has_rows_whose_returns_are_not_yet_known(closes):
    store = load_data(closes)
    today = store.rows(20200505, 20200505)
    assert today == slice(len(store) - 4, len(store))
    assert np.isnan(store.returns[today]).all()
    assert not np.isnan(store.returns[: today.start]).any()
    assert (store.weight[today] > 0).all()


def test_a_long_files_rows_keep_their_keys_and_places(closes):
    long = closes.stack().dropna().rename_axis(["When", "Stock"]).rename("Close").reset_index()
    long = long.sample(frac=1, random_state=0, ignore_index=True)
    store = load_data(long)
    keys = store.key_frame(slice(None))[np.argsort(store.input_places()), ["When", "Stock"]]
    pd.testing.assert_frame_equal(keys.to_pandas(), long[["When", "Stock"]], check_dtype=False)


def test_a_return_across_a_halt_is_not_shown_before_the_halt_ends(closes):
    def shown(prices):
        store = load_data(prices, protocol="batches")
        return labels_of(store, store.rows(20200225, 20200225)).values[:, 0]

    assert np.isnan(closes.loc["2020-02-26", "C"])
    assert np.isnan(shown(closes)).tolist() == [False, False, True, False]
    np.testing.assert_array_equal(shown(closes), shown(closes[:"2020-02-26"]))
