import numpy as np
import pandas as pd
import pytest

from nextrow import load_data
from nextrow.features import sharing
from nextrow.features.fills import PastDayMean
from nextrow.features.formulas import Formulas
from nextrow.features.pipeline import fit_pipeline, transformed
from nextrow.features.scaling import Standardize
from nextrow.features.sharing import FoldFeatures

FORMULAS = Formulas(formulas={"wide": "expand(windows=5)"})
NET = [FORMULAS, Standardize(), PastDayMean()]


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("NEXTROW_CACHE", str(tmp_path))
    frame = pd.MultiIndex.from_product([range(60), range(5)]).to_frame(False, ["date", "symbol"])
    frame[["a", "b", "y"]] = np.random.default_rng(0).normal(size=(len(frame), 3))
    return load_data(frame, target="y")


@pytest.fixture
def passes(monkeypatch):
    """For each pass that fills the cache, whether it computed formulas."""
    seen, each_part = [], sharing.each_part

    def noting(program, store, rows):
        seen.append(any(node.op == "formulas" for node in program.nodes))
        return each_part(program, store, rows)

    monkeypatch.setattr(sharing, "each_part", noting)
    return seen


def check(transforms, store, first, n_train):
    train, rows = np.arange(first, first + n_train), np.arange(first, 290, 3)
    found = FoldFeatures(transforms, store, train, slice(first, 290))
    program, columns = fit_pipeline(transforms, store, train)
    assert found.columns == columns
    np.testing.assert_array_equal(found.of(rows), transformed(program, store, rows))
    ends = np.array([0, 299])
    np.testing.assert_array_equal(found.of(ends), transformed(program, store, ends))
    np.testing.assert_array_equal(transformed(found.program, store, rows), found.of(rows))


def test_formulas_are_computed_once_and_fitted_transforms_once_a_fold(store, passes):
    for first, n_train in ((0, 100), (50, 150)):
        for transforms in (NET, [FORMULAS], NET):
            check(transforms, store, first, n_train)
    assert passes == [True, False, False]


def test_damaged_values_are_computed_again(store, passes, tmp_path):
    check([FORMULAS], store, 0, 100)
    (file,) = tmp_path.glob("features/*/values.bin")
    file.write_bytes(bytes(file.stat().st_size))
    check([FORMULAS], store, 0, 100)
    assert passes == [True, True]


def test_the_cache_keeps_within_its_room(store, monkeypatch, tmp_path):
    monkeypatch.setattr(sharing, "_KEPT_BYTES", 0)
    for n_train in range(100, 160, 10):
        check(NET, store, 0, n_train)
    assert 1 <= len([*tmp_path.glob("features/*/values.bin")]) <= 3
    monkeypatch.setattr(sharing, "_MOST_SHARE_OF_DISK", 0)
    before = {*tmp_path.glob("features/*/values.bin")}
    check(NET[1:], store, 0, 100)
    assert {*tmp_path.glob("features/*/values.bin")} <= before
