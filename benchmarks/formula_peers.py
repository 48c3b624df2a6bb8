"""The formulas of bench_formulas.py as a careful user of Polars or KunQuant would write them."""

import time
from pathlib import Path

import polars as pl

OPEN, HIGH, LOW, CLOSE, VOLUME, VWAP = map(
    pl.col, ("open", "high", "low", "close", "volume", "vwap")
)
WINDOWS = (5, 10, 20, 30, 60)


def polars_mix(table, windows):
    has_symbols, ret = "symbol" in table.columns, pl.col("ret")

    def own(expression):
        return expression.over("symbol") if has_symbols else expression

    first = {"ret": CLOSE / own(CLOSE.shift()) - 1, "range": (HIGH - LOW) / CLOSE}
    columns = {}
    for n in windows:
        columns |= {
            f"momentum_{n}": CLOSE / own(CLOSE.shift(n)) - 1,
            f"mean_{n}": CLOSE / own(CLOSE.rolling_mean(n)),
            f"ewm_{n}": own(ret.ewm_mean(span=n)),
            f"std_{n}": own(ret.rolling_std(n)),
            f"high_{n}": CLOSE / own(HIGH.rolling_max(n)),
            f"low_{n}": CLOSE / own(LOW.rolling_min(n)),
            f"volume_{n}": VOLUME / own(VOLUME.rolling_sum(n)),
            f"corr_{n}": own(pl.rolling_corr(ret, VOLUME, window_size=n)),
            f"median_{n}": CLOSE / own(CLOSE.rolling_median(n)),
        }
    if has_symbols:
        spread = pl.col("range")
        columns |= {
            "excess": ret - ret.mean().over("date"),
            "z": (spread - spread.mean().over("date")) / spread.std().over("date"),
            "rank": ret.rank().over("date") / ret.count().over("date"),
        }
    return table.lazy().with_columns(**first).select(*first, **columns).collect()


def polars_alpha158(window):
    """The last row of each symbol. Aggregating only that is quicker than rolling over all rows."""
    o, h, l, c, vwap = (x.last() for x in (OPEN, HIGH, LOW, CLOSE, VWAP))  # noqa: E741
    shapes = {
        "KMID": c - o,
        "KUP": h - pl.max_horizontal(o, c),
        "KLOW": pl.min_horizontal(o, c) - l,
        "KSFT": 2 * c - h - l,
    }
    columns = {name: x / o for name, x in shapes.items()} | {"KLEN": (h - l) / o}
    columns |= {f"{name}2": x / (h - l + 1e-12) for name, x in shapes.items()}
    columns |= {"OPEN0": o / c, "HIGH0": h / c, "LOW0": l / c, "VWAP0": vwap / c}
    ratio, volume_ratio = (x / x.shift().over("symbol") for x in (CLOSE, VOLUME))
    steps = window.lazy().with_columns(
        ratio=ratio,
        log_ratio=volume_ratio.log1p(),
        log_volume=VOLUME.log1p(),
        move=CLOSE.diff().over("symbol"),
        volume_move=VOLUME.diff().over("symbol"),
        turmoil=(ratio - 1).abs() * VOLUME,
        t=pl.col("date").cast(pl.Float32),
    )
    parts = [
        steps.filter(pl.col("date") > pl.col("date").max() - n)
        .group_by("symbol", maintain_order=True)
        .agg(**{f"{name}{n}": x for name, x in _of_a_window(n).items()})
        .drop("symbol")
        for n in WINDOWS
    ]
    columns |= {f"ROC{n}": CLOSE.get(-1 - n) / c for n in WINDOWS}
    whole = window.lazy().group_by("symbol", maintain_order=True).agg(**columns)
    return pl.concat([whole, *parts], how="horizontal").collect()


def _of_a_window(n):
    c, v, t, move, turmoil = CLOSE.last(), VOLUME.last(), *map(pl.col, ("t", "move", "turmoil"))
    slope, top, bottom = pl.cov(CLOSE, t) / t.var(), HIGH.max(), LOW.min()
    to_top, to_bottom = (HIGH.arg_max() + 1) / n, (LOW.arg_min() + 1) / n
    columns = {
        "MA": CLOSE.mean() / c,
        "STD": CLOSE.std() / c,
        "BETA": slope / c,
        "RSQR": pl.corr(CLOSE, t) ** 2,
        "RESI": (c - CLOSE.mean() - slope * (n - 1) / 2) / c,
        "MAX": top / c,
        "MIN": bottom / c,
        "QTLU": CLOSE.quantile(0.8, "linear") / c,
        "QTLD": CLOSE.quantile(0.2, "linear") / c,
        "RANK": (CLOSE <= c).mean(),  # noqa: SIM300
        "RSV": (c - bottom) / (top - bottom + 1e-12),
        "IMAX": to_top,
        "IMIN": to_bottom,
        "IMXD": to_top - to_bottom,
        "CORR": pl.corr(CLOSE, "log_volume"),
        "CORD": pl.corr("ratio", "log_ratio"),
        "CNTP": (move > 0).mean(),
        "CNTN": (move < 0).mean(),
        "CNTD": move.sign().mean(),
        "VMA": VOLUME.mean() / v,
        "VSTD": VOLUME.std() / v,
        "WVMA": turmoil.std() / turmoil.mean(),
    }
    for prefix, x in (("", move), ("V", pl.col("volume_move"))):
        net = x.sum() / x.abs().sum()
        columns |= {
            f"{prefix}SUMP": (1 + net) / 2,
            f"{prefix}SUMN": (1 - net) / 2,
            f"{prefix}SUMD": net,
        }
    return columns


class KunQuant:
    """Its own Alpha158, in float32, compiled for this CPU."""

    def __init__(self, layout, blocking_len, is_fast):
        from KunQuant.Driver import KunCompilerConfig
        from KunQuant.jit import cfake
        from KunQuant.Op import Builder, Input, Output
        from KunQuant.predefined.Alpha158 import AllData
        from KunQuant.runner import KunRunner
        from KunQuant.Stage import Function

        self._fields, builder = ["open", "high", "low", "close", "volume", "vwap"], Builder()
        with builder:
            inputs = {name: Input(name) for name in self._fields}
            prices = [(name.upper(), inputs[name]) for name in ("open", "high", "low", "vwap")]
            config = {"kbar": {}, "price": {"windows": [0], "feature": prices}, "rolling": {}}
            features, self._names = AllData(**inputs).build(config)
            for feature, name in zip(features, self._names, strict=True):
                Output(feature, name)
        options = {"no_fast_stat": "no_warn" if is_fast else True}
        settings = KunCompilerConfig(
            input_layout=layout, output_layout=layout, blocking_len=blocking_len, options=options
        )
        compiler = cfake.CppCompilerConfig(machine=cfake.NativeCPUFlags())
        self._library = cfake.compileit([("a", Function(builder.ops), settings)], "a", compiler)
        self._runner, self._module = KunRunner, self._library.getModule("a")
        self._executor = KunRunner.createSingleThreadExecutor()

    @classmethod
    def each_build(cls, layout):
        """As it comes, and with the widest vectors and, but for a stream, its less exact sums."""
        has_avx512 = "avx512f" in Path("/proc/cpuinfo").read_text()
        builds = {"as it comes": (8, False), "tuned": (16 if has_avx512 else 8, layout != "STREAM")}
        for label, (blocking_len, is_fast) in builds.items():
            began = time.perf_counter()
            peer = cls(layout, blocking_len, is_fast)
            print(f"  KunQuant, {label}, compiled in {time.perf_counter() - began:.1f} s")
            yield f"KunQuant, {label}", peer

    def batch(self, arrays):
        return self._runner.runGraph(self._executor, self._module, arrays, 0, len(arrays["close"]))

    def stream(self, n_symbols):
        """A function from a step's (fields, symbols) array to its features' buffers."""
        context = self._runner.StreamContext(self._executor, self._module, n_symbols)
        inputs, outputs = (
            [*map(context.queryBufferHandle, n)] for n in (self._fields, self._names)
        )

        def advance(columns):
            for handle, column in zip(inputs, columns, strict=True):
                context.pushData(handle, column)
            context.run()
            return [*map(context.getCurrentBuffer, outputs)]

        return advance
