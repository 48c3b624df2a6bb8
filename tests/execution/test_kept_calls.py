import json
import pickle
import time
from pathlib import Path

import numpy as np
import pytest

from nextrow import NextrowError
from nextrow.execution.kept_calls import KeptCall, SharedFile, kept_calls
from nextrow.io.files import digest
from nextrow.model_selection.folds import Span


def run(*calls):
    with kept_calls("out", 0, "local", len(calls)) as jobs:
        return jobs.run(calls, None)


@pytest.fixture
def call(monkeypatch):
    # As in a worker, which knows that this module was not edited after it started.
    monkeypatch.setattr("nextrow.execution.code_digests._worker_began", time.time())

    def work(path, number, n_threads, report):
        with open("ran", "a") as notes:  # noqa: PTH123
            notes.write(str(number))
        if number < 0:
            raise NextrowError("it broke")
        return {
            "span": Span(1, 2),
            "values": np.full(2, number),
            "text": path.read_text(),
            "mean": np.float32(0.5),
        }

    Path("data").write_text("one")
    return lambda number, file="data": KeptCall(
        "work", "numpy", work, (SharedFile.at(Path(file)), number)
    )


def test_what_ended_before_a_failure_is_not_run_again(call):
    with pytest.raises(NextrowError, match="work: it broke"):
        run(call(1), call(-1))
    first, second = run(call(1), call(2))
    assert Path("ran").read_text() == "1-12"
    assert (first["span"], first["values"].tolist(), second["values"].tolist()) == (
        Span(1, 2),
        [1, 1],
        [2, 2],
    )
    assert type(first["mean"]) is np.float32


def test_a_file_counts_by_its_content_and_not_its_place(call):
    run(call(1))
    Path("copy").write_text("one")
    run(call(1, "copy"))
    Path("data").write_text("two")
    assert run(call(1))[0]["text"] == "two"
    assert Path("ran").read_text() == "11"


def test_a_damaged_result_or_one_that_is_not_plain_data_is_made_again(call):
    run(call(1))
    (folder,) = Path("out/jobs").iterdir()
    (folder / "arrays.npz").write_bytes((folder / "arrays.npz").read_bytes()[:-1])
    run(call(1))
    (folder / "result").write_bytes(pickle.dumps(Path("not plain")))
    proof = {"result": digest(folder / "result", folder / "arrays.npz"), "modules": {}}
    (folder / "proof.json").write_text(json.dumps(proof))
    assert run(call(1))[0]["text"] == "one"
    assert Path("ran").read_text() == "111"
