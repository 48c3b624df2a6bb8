"""On a real Ray of two nodes, which listens on loopback only."""

import os
import signal
from pathlib import Path

import pandas as pd
import pytest

import nextrow
from nextrow import NextrowError
from nextrow.execution.cluster import RayWorkers
from nextrow.execution.tasks import FunctionTask


@pytest.fixture(scope="module")
def address():
    with pytest.MonkeyPatch.context() as patch:
        # Ray reads these on import. Without them it looks for an outside address, and reports home.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        cluster = pytest.importorskip("ray.cluster_utils").Cluster()
        try:
            cluster.add_node(num_cpus=1, include_dashboard=False)
            cluster.add_node(num_cpus=1, num_gpus=1)
            assert cluster.address.startswith("127.0.0.1:")
            yield cluster.address
        finally:
            cluster.shutdown()


def test_results_equal_local_ones_even_after_a_worker_is_killed(address, narrow):
    victim = Path("victim").absolute()

    class KilledOnce(nextrow.LightGBM):
        def fit(self, training):
            print("fitting")
            if training.stop and not victim.exists():
                victim.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().fit(training)

    def run(learner, **where):
        config = {"models": {"trees": learner(rounds=20)}, "validation": {"n_folds": 2}}
        return nextrow.run(narrow, out=learner.__name__, config=config, **where)

    on_ray, local = run(KilledOnce, backend=nextrow.Ray(address=address)), run(nextrow.LightGBM)
    assert victim.exists()
    assert on_ray.model(fold=1).log.count("fitting") in (1, 2)
    assert on_ray.model().native.num_trees() == local.model().rounds
    pd.testing.assert_frame_equal(on_ray.holdout, local.holdout, check_exact=True)
    pd.testing.assert_frame_equal(on_ray.out_of_fold, local.out_of_fold, check_exact=True)


def test_each_task_has_a_fresh_process_and_its_declared_needs(address):
    def whereabouts(n_threads, report):
        import ray

        context = ray.get_runtime_context()
        return os.getpid(), context.get_node_id(), context.get_assigned_resources()

    tasks = [
        FunctionTask("a task", framework, whereabouts) for framework in ("torch", *["lightgbm"] * 4)
    ]
    with RayWorkers(nextrow.Ray(address=address, gpus=1), None) as workers:
        processes, nodes, needs = zip(*workers.run(tasks), strict=True)
        with pytest.raises(NextrowError, match=r"^doomed: its process on Ray failed"):
            workers.run([FunctionTask("doomed", "torch", lambda *_: os._exit(1))])
    assert (len(set(processes)), len(set(nodes))) == (5, 2)
    assert needs[:2] == ({"CPU": 1, "GPU": 1}, {"CPU": 1})


def test_needs_that_no_node_meets_are_refused(address, narrow, command):
    done = command("run", narrow, "--backend", "ray", "--address", address, "--job-cpus", 2)
    assert "has 2 CPUs and 0 GPUs, so a job would wait for ever" in done.stderr
    assert not Path("models").exists()


def test_a_studys_jobs_give_the_local_results(address):
    from nextrow.studies import book

    bars, small = (
        Path(__file__).parents[1] / "released/book/bars",
        {"horizon_seconds": 10, "n_folds": 2},
    )
    small |= {"fee": 0, "model.rounds": 5, "model.min_leaf_rows": 5}
    on_ray = book.backtest(bars, "ray", overrides=small, backend=nextrow.Ray(address=address))
    assert on_ray.metrics == book.backtest(bars, "here", overrides=small, workers=0).metrics
    assert on_ray.metrics["folds"][-1]["rounds"] > 0
    assert len(list(Path("ray/jobs").iterdir())) == 2
