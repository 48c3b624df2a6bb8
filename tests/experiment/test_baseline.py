import pytest

import nextrow

PREDICT = {"target": "resp", "workers": 0}


@pytest.mark.parametrize("refit_all", [False, True])
def test_the_baseline_is_what_a_run_of_ridge_alone_scores(narrow, trees, refit_all):
    blind = trees(blind={"transforms": [{"kind": "apply", "function": "abs", "append": False}]})
    options = PREDICT | {
        "refit_all": refit_all,
        "overrides": {"validation.n_folds": 2 - (not refit_all)},
    }
    run = nextrow.run(narrow, out="trees", config=blind, **options)
    alone = nextrow.run(narrow, out="ridge", config={"models": {"ridge": "ridge"}}, **options)
    assert run.record.baseline.card.score == pytest.approx(alone.record.headline[1].score, abs=1e-6)
    assert run.record.baseline.card.score > 0.02 > run.record.headline[1].score
    assert run.record.baseline.p_value > 0.5
    assert "The ensemble is behind it" in " ".join(str(run).split())
    assert "Ridge regression" in (run.folder / "report.html").read_text()
