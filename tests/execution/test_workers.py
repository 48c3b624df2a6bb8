import os
import sys
from pathlib import Path

import pytest

from nextrow import NextrowError
from nextrow.engine.errors import DivergedError, TrainingError
from nextrow.execution.processes import local_workers
from nextrow.execution.tasks import FunctionTask


def failing(fault):
    def inner():
        print("before the fault")
        return fault()

    return FunctionTask("mine", "json", lambda *_: inner(), Path("mine.log").absolute())


def diverge():
    raise DivergedError("too fast")


def test_a_worker_keeps_its_log_and_shows_the_users_traceback():
    with local_workers(1, 1, keep_idle=True) as workers:
        with pytest.raises(TrainingError) as caught:
            workers.run([failing(lambda: 1 / 0)])
        assert str(caught.value).startswith("mine: ZeroDivisionError: division by zero\nIn your")
        assert "in inner\n    return fault()" in str(caught.value)
        assert "tasks.py" not in str(caught.value)
        assert Path("mine.log").read_text().startswith("before the fault\nTraceback")
        with pytest.raises(TrainingError, match="a debugger cannot reach a worker; pass workers=0"):
            workers.run([failing(lambda: breakpoint())])
        with pytest.raises(DivergedError, match=r"^mine: too fast$"):
            workers.run([failing(lambda: exec("raise E('too fast')", {"E": DivergedError}))])


def test_with_no_workers_prints_debuggers_and_errors_are_the_callers(capsys, monkeypatch):
    monkeypatch.setattr(sys, "breakpointhook", os.getpid)
    with local_workers(0, 1, keep_idle=True) as workers:
        assert workers.run([failing(lambda: breakpoint())]) == [os.getpid()]
        assert capsys.readouterr().out == Path("mine.log").read_text() == "before the fault\n"
        with pytest.raises(ZeroDivisionError):
            workers.run([failing(lambda: 1 / 0)])
        with pytest.raises(DivergedError, match=r"^mine: too fast$"):
            workers.run([failing(diverge)])


def test_a_process_has_one_framework_and_also_takes_tasks_that_need_none():
    tasks = [
        FunctionTask("", name, lambda *_: os.getpid()) for name in ("json", "numpy", "csv", "json")
    ]
    with local_workers(1, 4, keep_idle=True) as workers:
        first, plain, other, again = workers.run(tasks)
        assert first == plain == again != other
        with pytest.raises(NextrowError, match=r"its process died \(status 3\)"):
            workers.run([FunctionTask("", "csv", lambda *_: os._exit(3))])
