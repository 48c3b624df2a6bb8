"""What a released nextrow stored must open whole. Never write these folders again.

format-1 has a synthetic day store, and a run on it with a spike net, a net for busy rows,
LightGBM and a threshold for each side.
"""

from pathlib import Path

import numpy as np
import pytest

import nextrow

RELEASES = sorted(Path(__file__).parent.glob("format-*"))


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_a_released_run_serves_its_own_hold_out(folder):
    run, store = nextrow.load_run(folder / "run"), nextrow.load_data(folder / "store")
    assert store.fingerprint == run.metrics["data"]["fingerprint"]
    assert f"utility {run.metrics['holdout']['utility']:.2f}" in repr(run)
    assert len(run.out_of_fold) == run.metrics["out_of_fold"]["n_rows"]

    holdout, stream = run.holdout, run.bundle.stream()
    scores = run.bundle.scores(store.features, store.date)
    actions = [*map(stream.step, store.features, store.date, store.weight)]
    np.testing.assert_allclose(scores[-len(holdout) :], holdout["score"], atol=1e-5)
    assert actions[-len(holdout) :] == holdout["action"].tolist()
    np.testing.assert_array_equal(store.resp[-len(holdout) :], holdout["resp"])
