from dataclasses import replace

import numpy as np
import pytest

import nextrow
from nextrow.execution import checkpoints
from nextrow.execution.checkpoints import DiskCheckpoint
from nextrow.io.files import digest
from nextrow.models.contract import easy_examples
from nextrow.models.learner import Training
from nextrow.models.registry import LEARNERS


@pytest.fixture(autouse=True)
def _every_job_is_long(monkeypatch):
    monkeypatch.setattr(checkpoints, "_LONG_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "_MOST_SHARE_OF_TIME", np.inf)


@pytest.mark.parametrize("kind", ["residual_mlp", "plain_mlp", "gru"])
def test_a_fit_that_is_cut_short_goes_on_to_the_very_same_model(kind, tmp_path):
    learner = LEARNERS[kind](width=8, epochs=5, batch_size=100, averaging=True)
    train, stop = (easy_examples(300, "classification", seed) for seed in (0, 1))
    training, shares = Training(train, stop), []

    def cut_short(share):
        if share > 0.65:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learner.fit(replace(training, report=cut_short, checkpoint=DiskCheckpoint(tmp_path, True)))
    again = replace(training, report=shares.append, checkpoint=DiskCheckpoint(tmp_path, True))
    resumed, whole = learner.fit(again), learner.fit(training)
    assert shares[0] == 3 / 5
    assert resumed.curves == whole.curves
    np.testing.assert_array_equal(resumed.predict(stop.features), whole.predict(stop.features))


def test_a_damaged_checkpoint_or_one_of_edited_code_is_not_used(tmp_path, monkeypatch):
    module, checkpoint = tmp_path / "mine.py", DiskCheckpoint(tmp_path / "saved", False)
    module.write_text("A = 1")
    digests = {str(module): digest(module)}
    monkeypatch.setattr(checkpoints, "loaded_modules", lambda: digests)
    checkpoint.save(lambda: {"ones": [np.ones(500)]})
    assert checkpoint.load()["ones"][0].sum() == 500
    assert checkpoint.part("other").load() is None
    module.write_text("A = 2")
    assert checkpoint.load() is None
    module.write_text("A = 1")
    (file,) = (tmp_path / "saved").iterdir()
    file.write_bytes(file.read_bytes().replace(np.ones(9).tobytes(), bytes(72), 1))
    assert checkpoint.load() is None


def test_a_run_that_is_cut_short_resumes_its_job_and_clears_up(narrow, monkeypatch):
    net = nextrow.ResidualMLP(width=4, n_blocks=1, epochs=3)
    config = {"models": {"net": net}, "validation": {"n_folds": 1}, "serve": "folds"}
    config |= {"bundle": False, "baseline": False}

    def cut_short(self, epoch):
        if epoch >= 2:
            raise KeyboardInterrupt
        return 1e-3

    with monkeypatch.context() as patch:
        patch.setattr(nextrow.ResidualMLP, "learning_rate_at", cut_short)
        with pytest.raises(KeyboardInterrupt):
            nextrow.run(narrow, out="run", config=config, workers=0)
    run = nextrow.run(narrow, out="run", config=config, workers=0)
    assert run.model().log == "Resuming after epoch 2\n"
    assert len(run.model().curves.stop) == 3
    assert not [*run.folder.rglob("*.resume")]
