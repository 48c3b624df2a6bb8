"""A job's key holds the code that it runs, and no other."""

import sys
from pathlib import Path

import nextrow
from nextrow.execution.jobs import Job
from nextrow.execution.library_digests import imported_files
from nextrow.execution.processes import call_apart
from nextrow.execution.specs import Goal, Spec
from nextrow.execution.tasks import FunctionTask
from nextrow.model_selection.folds import Span

PACKAGE = Path(nextrow.__file__).parent


def test_the_key_covers_each_file_that_a_job_runs_and_no_report(narrow):
    store = nextrow.load_data(narrow)
    learner, days = nextrow.LightGBM(rounds=2, transforms=["standardize"]), Span(0, 50)
    spec = Spec(
        store.fingerprint,
        learner,
        Goal("classification", "log", ("resp",)),
        0,
        days,
        valid=days,
        export=True,
    )
    job = Job("trees", "", spec, store.folder, Path("job").absolute())

    def files_run(n_threads, report):
        files = set()
        sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
        job(n_threads, lambda share: None)
        sys.setprofile(None)
        return files

    (files,) = call_apart([FunctionTask("", "lightgbm", files_run)], "")
    ours = {file for file in map(Path, files) if file.is_relative_to(PACKAGE)}
    covered = imported_files(spec.modules)
    assert PACKAGE / "datasets/store.py" in ours
    assert {file for file in ours - covered if file.name != "__init__.py"} == set()
    folders = {file.parent.name for file in covered}
    assert not folders & {"report", "experiment", "research", "kaggle", "cli"}
    assert spec.is_built_in
