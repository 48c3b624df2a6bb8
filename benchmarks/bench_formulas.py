"""Formulas against Polars and KunQuant, on one thread each, on synthetic bars.

KunQuant is a peer only, and needs a C++ compiler: pip install KunQuant. Name some of frames,
alpha158 and step to run only those.
"""

import os

os.environ["POLARS_MAX_THREADS"] = "1"

import sys
import time
from importlib.util import find_spec

import numpy as np
import polars as pl
from formula_peers import KunQuant, polars_alpha158, polars_mix
from harness import best_seconds, print_latencies, print_machine, print_ratio, row_latencies

import nextrow
from nextrow.engine.formula_parser import compile_formulas
from nextrow.engine.formula_runner import FormulaRunner
from nextrow.features.formula_sets import with_sets_spelt_out

FIELDS = ["open", "high", "low", "close", "volume", "vwap"]
ALPHA158 = {"a": "alpha158()"}


def bars(n_symbols, n_steps, dtype=np.float64):
    rng, shape = np.random.default_rng(0), (n_steps, n_symbols)
    close = 100 * np.exp(0.01 / np.sqrt(1 + n_steps / 2000) * rng.normal(size=shape).cumsum(axis=0))
    start, up, down = 0.005 * rng.normal(size=(3, *shape))
    opening = close * (1 + start)
    high, low = (
        np.maximum(opening, close) * (1 + abs(up)),
        np.minimum(opening, close) * (1 - abs(down)),
    )
    fields = (opening, high, low, close, rng.lognormal(10, 1, shape), (high + low) / 2)
    step, symbol = np.indices(shape).reshape(2, -1)
    columns = {name: x.ravel().astype(dtype) for name, x in zip(FIELDS, fields, strict=True)}
    return pl.DataFrame({"date": step, "symbol": symbol, **columns})


def mix(windows, across):
    formulas = {"ret": "close / lag(close) - 1", "range": "(high - low) / close"}
    for n in windows:
        formulas |= {
            f"momentum_{n}": f"close / lag(close, {n}) - 1",
            f"mean_{n}": f"close / ts_mean(close, {n})",
            f"ewm_{n}": f"ewm(ret, {n})",
            f"std_{n}": f"ts_std(ret, {n})",
            f"high_{n}": f"close / ts_max(high, {n})",
            f"low_{n}": f"close / ts_min(low, {n})",
            f"volume_{n}": f"volume / ts_sum(volume, {n})",
            f"corr_{n}": f"ts_corr(ret, volume, {n})",
            f"median_{n}": f"close / ts_median(close, {n})",
        }
    crossing = {"excess": "ret - cs_mean(ret)", "z": "cs_zscore(range)", "rank": "cs_rank(ret)"}
    return formulas | (crossing if across else {})


def assert_close(ours, theirs, names, share=0.999):
    for name in names:
        a, b = np.asarray(ours[name], float), np.asarray(theirs[name], float)
        agreed = np.isclose(a, b, rtol=2e-3, atol=2e-4, equal_nan=True).mean()
        assert agreed >= share, f"{name}: only {agreed:.1%} of the values agree"


def frames():
    print("Frame to frame, a million rows of 20 or 23 formulas; seconds")
    cases = [(n, windows, "") for n in (1, 5, 500, 5000) for windows in ((5, 20), (100, 1000))]
    cases[-1] = (5000, (50, 150), "")
    for n_symbols, windows, layout in (
        *cases,
        (500, (5, 20), "ragged"),
        (500, (5, 20), "by symbol"),
    ):
        table, formulas = bars(n_symbols, 1_000_000 // n_symbols), mix(windows, n_symbols > 1)
        if layout == "ragged":
            table = bars(n_symbols, 2222).sample(fraction=0.9, seed=0).sort("date", "symbol")
        table = table.sort("symbol", "date") if layout == "by symbol" else table
        table = table if n_symbols > 1 else table.drop("symbol")
        contenders = {
            "nextrow": lambda: nextrow.compute_features(table, formulas),  # noqa: B023
            "Polars": lambda: polars_mix(table, windows),  # noqa: B023
        }
        assert_close(*(work()[::37] for work in contenders.values()), formulas)
        ours, theirs = best_seconds(contenders, 3).values()
        label = f"{n_symbols} symbols, windows {windows} {layout}: {ours:.3f} against {theirs:.3f}"
        print_ratio(label, theirs / ours, must=2, aim=5)


def alpha158():
    table = bars(512, 2000, np.float32)
    print("Alpha158, 512 symbols x 2,000 days; seconds")
    arrays = {name: table[name].to_numpy().reshape(2000, 512).copy() for name in FIELDS}
    contenders = {"nextrow": lambda: nextrow.compute_features(table, ALPHA158)}
    ours = contenders["nextrow"]()[512 * 61 :: 37].rename(columns=lambda n: n.removeprefix("a_"))
    for label, peer in KunQuant.each_build("TS"):
        theirs = {name: x.ravel()[512 * 61 :: 37] for name, x in peer.batch(arrays).items()}
        # Its trends and correlations come from float32 sums, and lose their digits. The step's
        # benchmark holds ours against Polars.
        exact = [name for name in theirs if not name.startswith(("BETA", "RSQR", "RESI", "COR"))]
        assert_close(ours, theirs, exact, share=0.95)
        contenders[label] = lambda peer=peer: peer.batch(arrays)
    seconds = best_seconds(contenders, 3)
    for name, value in seconds.items():
        print(f"  {name:<44}{value:.2f}")
    ours = seconds.pop("nextrow")
    print_ratio("against KunQuant's best", min(seconds.values()) / ours, must=1, aim=2)


def step(n_symbols=200, n_steps=600):
    print(f"Alpha158, one step of {n_symbols} symbols")
    table = bars(n_symbols, n_steps + 61, np.float32)
    rows, slots = table[FIELDS].to_numpy().reshape(-1, n_symbols, len(FIELDS)), np.arange(n_symbols)
    plan = compile_formulas(with_sets_spelt_out(ALPHA158, FIELDS, True), FIELDS)
    runner = FormulaRunner(plan)
    contenders = {"nextrow": lambda t: runner.run(rows[t], t, 0, slots)}
    if find_spec("KunQuant"):
        columns = np.ascontiguousarray(rows.transpose(0, 2, 1))
        for label, peer in KunQuant.each_build("STREAM"):
            advance = peer.stream(n_symbols)
            contenders[label] = lambda t, advance=advance: advance(columns[t])
    row_latencies(contenders, range(61), 1)
    latencies = row_latencies(contenders, range(61, 61 + n_steps))

    def trailing(t):
        return polars_alpha158(table.slice((t - 60) * n_symbols, 61 * n_symbols)).tail(n_symbols)

    ours = nextrow.compute_features(table[: 100 * n_symbols], ALPHA158)[-n_symbols:]
    theirs = trailing(99).rename(lambda name: f"a_{name}")
    assert_close(ours, theirs, plan.names, share=0.95)
    polars = row_latencies({"Polars on the trailing window": trailing}, range(61, 71))
    print_latencies(latencies | polars)
    ours = latencies.pop("nextrow")[0]
    print_ratio("against Polars", next(iter(polars.values()))[0] / ours, must=50, aim=200)
    if latencies:
        best = min(p50 for p50, _ in latencies.values())
        print_ratio("against KunQuant's best stream", best / ours, must=1, aim=2)


if __name__ == "__main__":
    print_machine()
    began = time.perf_counter()
    nextrow.compute_features(bars(1, 2), {"x": "close"})
    print(f"The kernel was compiled, or loaded, in {time.perf_counter() - began:.1f} s")
    for part in (frames, alpha158, step):
        if part is alpha158 and not find_spec("KunQuant"):
            print("KunQuant is not installed, so it is left out")
        elif part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
