"""Kills, full disks, edits and rivals."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tomli_w

import nextrow
from nextrow.execution.code_digests import value_digest

NEXTROW = Path(sys.executable).with_name("nextrow")


@pytest.fixture(scope="module")
def config(trees, tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "trees.toml"
    path.write_text(tomli_w.dumps(trees(seeds=[0, 1, 2]) | {"n_fold_seeds": 3}))
    return path


@pytest.fixture(scope="module")
def undisturbed(narrow, config, tmp_path_factory):
    return result_of(
        nextrow.run(narrow, out=tmp_path_factory.mktemp("run"), config=config, workers=1)
    )


def result_of(run):
    return json.loads((run.folder / "bundle/bundle.json").read_text())["checksum"], run.metrics[
        "holdout"
    ]


def start(narrow, config, **options):
    words = [NEXTROW, "run", narrow, "--config", config, "--out", "run", "--workers", "1"]
    return subprocess.Popen(
        words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
    )


def finished_jobs():
    return {path: path.stat().st_mtime_ns for path in Path("run/jobs").glob("[!.]*/job.json")}


def test_a_killed_run_resumes_and_redoes_nothing(narrow, config, undisturbed):
    with start(narrow, config, start_new_session=True) as process:
        while len(finished_jobs()) < 2 and process.poll() is None:
            time.sleep(0.002)
        os.killpg(process.pid, signal.SIGKILL)
    before = finished_jobs()
    assert 2 <= len(before) < 12
    for scratch in Path("run/jobs").glob(".partial-*"):
        os.utime(scratch, (0, 0))
    assert result_of(nextrow.run(narrow, out="run", config=config, workers=1)) == undisturbed
    assert before.items() < finished_jobs().items()
    assert not [*Path("run").rglob(".partial-*")]


def test_a_full_disk_gives_a_message_and_the_run_resumes(narrow, config, undisturbed):
    resource = pytest.importorskip("resource")

    def only_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    with start(narrow, config, preexec_fn=only_small_files) as process:
        message = process.stderr.read()
    assert process.returncode == 1
    assert "File too large" in message
    assert "Traceback" not in message
    assert not Path("run/metrics.json").exists()
    before = finished_jobs()
    assert result_of(nextrow.run(narrow, out="run", config=config, workers=1)) == undisturbed
    assert before.items() <= finished_jobs().items()


def test_two_commands_share_a_folder_and_damaged_jobs_are_redone(narrow, config, undisturbed):
    with start(narrow, config) as rival:
        assert result_of(nextrow.run(narrow, out="run", config=config, workers=1)) == undisturbed
        rival.communicate()
    assert rival.returncode == 0
    before = finished_jobs()
    assert len(before) == 12 + 2  # with the baseline's fold and refit

    damaged = next(Path("run/jobs").glob("*/valid.npy"))
    damaged.write_bytes(damaged.read_bytes()[:-400] + bytes(400))
    assert result_of(nextrow.run(narrow, out="run", config=config, workers=1)) == undisturbed
    assert dict(finished_jobs().items() - before.items()).keys() == {damaged.with_name("job.json")}


OWN_LEARNER = """
import sys, nextrow

class Mine(nextrow.LightGBM):
    def fit(self, training):
        import helper
        return nextrow.LightGBM(rounds=helper.ROUNDS, n_leaves=LEAVES).fit(training)

LEAVES = {}
config = {{"models": {{"mine": Mine()}}, "serve": "folds", "validation": {{"n_folds": 1}}}}
print(nextrow.run(sys.argv[1], out="run", config=config).metrics["members"][0]["seconds"])
"""


def test_own_code_is_reused_until_it_or_a_module_that_it_imports_changes(narrow):
    def trained_at(leaves, script="script.py"):
        Path(script).write_text(OWN_LEARNER.format(leaves))
        return float(subprocess.check_output([sys.executable, "-B", script, narrow]))

    Path("helper.py").write_text("ROUNDS = 3")
    first = trained_at(4)
    assert trained_at(4, "renamed.py") == first
    Path("helper.py").write_text("ROUNDS = 4")
    assert trained_at(4) != first


def test_a_digest_follows_all_that_carried_code_depends_on():
    def digest(constant="1", default="2", used="3", attribute="4", lead=""):
        source = (
            f"{lead}USED = {{{used}, 'a'}}\n"
            f"def helper(x={default}): return [x in USED for _ in 'a']\n"
            f"class Mine(nextrow.LightGBM):\n  n: int = {attribute}\n"
            f"  def fit(self, t): return super().fit(helper() + {constant})\n"
        )
        names = {"__name__": "__main__", "nextrow": nextrow}
        exec(source, names)
        return value_digest(names["Mine"]())

    changed = [digest(**{part: "9"}) for part in ("constant", "default", "used", "attribute")]
    assert digest() == digest(lead="\nUNUSED = 1\n")
    assert len({digest(), *changed}) == 5


def test_a_changed_config_or_data_file_reuses_no_job(narrow, trees):
    store = nextrow.load_data(narrow)
    frame = store.to_frame()
    frame.loc[0, "feature_0"] += 1
    config = trees() | {"serve": "folds", "validation": {"n_folds": 1}, "baseline": False}
    for n_runs, (data, overrides) in enumerate(
        [(narrow, []), (frame, []), (narrow, ["models.trees.l2=9"])], start=1
    ):
        nextrow.run(data, out="run", config=config, overrides=overrides)
        assert len(finished_jobs()) == n_runs
