"""Any one file of a run, a bundle or a day store, damaged: a clear error, or the same answers."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import nextrow
from nextrow import NextrowError
from nextrow.io.files import replacing

RELEASE = Path(__file__).parent / "format-1"
FILES = sorted(str(path.relative_to(RELEASE)) for path in RELEASE.rglob("*.*"))


def flipped(content, rng):
    place = rng.integers(len(content))
    return content[:place] + bytes([content[place] ^ 0x80]) + content[place + 1 :]


DAMAGES = [
    lambda content, rng: None,
    lambda content, rng: b"",
    lambda content, rng: b"[]",
    lambda content, rng: b'{"format_version": 1}',
    lambda content, rng: content[: rng.integers(1, len(content))],
    lambda content, rng: content + bytes(8),
    *[flipped] * 6,
]


def answers():
    run, store = nextrow.load_run("run"), nextrow.load_data("store")
    scores = run.bundle.scores(store.features, store.date)
    return (
        repr(run),
        scores,
        run.holdout.to_numpy(),
        run.out_of_fold.to_numpy(),
        store.returns.copy(),
    )


@pytest.mark.parametrize("name", FILES)
def test_damage_is_never_misread(name):
    shutil.copytree(RELEASE / "store", "store")
    for output in (RELEASE / "run").iterdir():
        with replacing(Path("run", output.name)) as draft:
            (shutil.copytree if output.is_dir() else shutil.copy)(output, draft)
    file, rng, expected, n_refused = Path(name), np.random.default_rng(0), answers(), 0
    content = file.read_bytes()
    for damage in DAMAGES:
        file.unlink(missing_ok=True)
        if (damaged := damage(content, rng)) is not None:
            file.write_bytes(damaged)
        try:
            np.testing.assert_equal(answers(), expected)
        except NextrowError as error:
            n_refused += str(error).startswith(file.parts[0])
    assert n_refused >= len(DAMAGES) - 1
