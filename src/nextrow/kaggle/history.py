"""Bring a bundle to where its data ends, so that a kernel starts as the hold-out did."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from nextrow.competitions.competition import Competition
from nextrow.competitions.files import Files
from nextrow.competitions.opening import Dataset, open_dataset, origin_file
from nextrow.datasets.cache import find_store
from nextrow.datasets.playback import Feeder, warmed
from nextrow.datasets.schema import DataOptions, Schema
from nextrow.datasets.steps import each_run, labels_of
from nextrow.datasets.store import DayStore
from nextrow.engine.bundle import Bundle
from nextrow.engine.errors import NextrowError
from nextrow.engine.serving import Start
from nextrow.kaggle.day_ranges import days_before
from nextrow.report.result import METRICS


def start_of(bundle: Bundle, store: DayStore, end: int, n_repeated_days: int = 0) -> Start:
    """What the rows before `end` leave to a test that may repeat some of their last days."""
    if not bundle.remembers or not end:
        return Start()
    cut, feeder = days_before(store, end, n_repeated_days), Feeder(bundle, store)
    stream = warmed(bundle, store, cut)
    runs = each_run(store, slice(cut, end), stream.reads_labels)
    recent, labels = [feeder.inputs(run.rows) for run in runs], []
    if bundle.in_steps:
        stream.symbols(store.symbols)  # names that the bundle lacks keep the codes they have here
    if stream.reads_labels and bundle.reveal:
        starts = store.step_starts if bundle.reveal.unit == "steps" else store.day_starts
        first, last = starts.searchsorted([cut, end])
        for rows in pairwise(starts[max(first - bundle.reveal.n, 0) : last + 1].tolist()):
            times, symbols, values, day = labels_of(store, slice(*rows), bundle.labels)
            labels.append((day, times[0], times, feeder.symbols(symbols), values))
    return Start(stream.memory(), float(store.date[cut - 1]) if cut else -np.inf, recent, labels)


def like(bundle: Bundle) -> Schema:
    return Schema.parse(bundle.schema, "the bundle's schema")


def data_of_run(folder: Path, bundle: Bundle, competition: Competition) -> Dataset | None:
    """What the run in this folder, or around it, was trained on, if it can still be found."""
    file = next((f for f in (folder / METRICS, folder.parent / METRICS) if f.is_file()), None)
    data = json.loads(file.read_bytes()).get("data", {}) if file else {}
    if "fingerprint" not in data:
        return None
    store = find_store(data["fingerprint"])
    if store and origin_file(store).is_file():
        with suppress(NextrowError):
            source = os.fsdecode(origin_file(store).read_bytes())
            dataset = open_dataset(source, DataOptions(), competition, like(bundle))
            if dataset.store.fingerprint == store.fingerprint:
                return dataset
    return (
        None if store is None else Dataset(replace(store, name=data["name"]), competition, Files())
    )
