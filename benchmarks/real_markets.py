"""Our presets beside other tools, on the hold-outs of five real tables.

    python benchmarks/real_markets.py FOLDER MARKETS [TABLE ...] [--only NAME] [--autogluon PYTHON]

MARKETS is the folder of the tables. AutoGluon runs in its own Python, where it is installed. Each
contender's predictions and times are kept in FOLDER, so a second call prints without training.
"""

import argparse
import json
import resource
import shutil
import time
from functools import partial
from pathlib import Path

import market_peers
import numpy as np
from paired import with_interval

import nextrow
from nextrow.datasets.scored_rows import scored_rows
from nextrow.metrics.registry import find_metric

NEXT_RETURN = "forward_excess_return(close, 1)"
TABLES = {
    "books_features": ("r2", {"target": "fwd_20,fwd_5,fwd_10,fwd_40,fwd_60"}),
    "coins_features": ("rank_ic", {"target": "fwd_1h"}),
    "books_snapshots": ("r2", {"target": "fwd_20,fwd_5,fwd_60"}),
    "coins_bars": ("rank_ic", {"target": NEXT_RETURN}),
    "stocks_daily": ("rank_ic", {"target": NEXT_RETURN}),
}
FIRST_SEEDS = (100, 200, 300)


def ours(preset, first_seed, file, metric, options, scratch):
    seeds = {"seeds": [first_seed + i for i in range(3)]}
    run = nextrow.run(file, preset, scratch, metric=metric, overrides=seeds, **options)
    print(run, flush=True)
    return run.holdout["score"].to_numpy()


def contenders(autogluon):
    """Each is a list of functions, one for each seed. The first is what the others are held to."""
    found = {
        "best": [partial(ours, "best", seed) for seed in FIRST_SEEDS],
        "quick": [partial(ours, "quick", FIRST_SEEDS[0])],
        "AutoGluon": [partial(market_peers.autogluon, autogluon)],
        "LightGBM on Alpha158": [partial(market_peers.tuned, market_peers.lightgbm, "alpha158")],
    }
    for peer in ("LightGBM", "CatBoost", "ridge"):
        fit = getattr(market_peers, peer.lower())
        found[peer] = [partial(market_peers.tuned, fit, "given")]
        found[f"{peer} on our features"] = [partial(market_peers.tuned, fit, "ours")]
    return found


def cpu_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def measure(function, result, *table):
    scratch, began, used = result.with_suffix(""), time.perf_counter(), cpu_seconds()
    shutil.rmtree(scratch, ignore_errors=True)
    score = function(*table, scratch)
    if score is not None:
        times = [time.perf_counter() - began, cpu_seconds() - used]
        np.save(result.with_suffix(".npy"), score)
        result.write_text(json.dumps(times))


def compare(folder, file, names, everyone):
    metric_name, options = TABLES[file.stem]
    store, metric = nextrow.load_data(file, **options), find_metric(metric_name)
    rows, first = market_peers.split(store).holdout, None
    folder.mkdir(parents=True, exist_ok=True)
    lines = [f"{file.stem}: contender | {metric.title} of each seed | best's lead | s | CPU s"]
    for name, functions in everyone.items():
        results = [folder / f"{name} {seed}.json" for seed in range(len(functions))]
        for function, result in zip(functions, results, strict=True):
            if not result.exists() and (not names or {name, result.stem} & set(names)):
                measure(function, result, file, metric_name, options)
        if results := [result for result in results if result.exists()]:
            scored = [scored_rows(store, rows, np.load(r.with_suffix(".npy"))) for r in results]
            merits = np.mean([metric.merits(each) for each in scored], axis=0)
            wall, cpu = np.mean([json.loads(result.read_text()) for result in results], axis=0)
            scores = ", ".join(f"{metric.value(each):.4f}" for each in scored)
            lead = "" if first is None else with_interval(first - merits, digits=4)
            lines.append(f"{name} | {scores} | {lead} | {wall:.0f} | {cpu:.0f}")
            first = merits if first is None else first
    print(*lines, sep="\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("markets", type=Path)
    parser.add_argument("tables", nargs="*", default=[*TABLES])
    parser.add_argument("--only", nargs="*", default=[])
    parser.add_argument("--autogluon")
    given = parser.parse_args()
    for table in given.tables:
        file = given.markets / f"{table}.parquet"
        compare(given.folder / table, file, given.only, contenders(given.autogluon))
