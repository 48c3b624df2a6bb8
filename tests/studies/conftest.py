import pytest

from nextrow.execution import kept_calls
from nextrow.execution.workers import InProcess


@pytest.fixture
def quickly(monkeypatch):
    """Studies start no processes and draw no plots. Gives the names of the jobs that then ran."""
    names = []

    class Noting(InProcess):
        def run(self, tasks, label=None):
            names.extend(task.name for task in tasks)
            return super().run(tasks)

    monkeypatch.setattr(kept_calls, "open_workers", lambda *_, **__: Noting(1))
    monkeypatch.setattr("nextrow.report.page.Page.plot", lambda *_, **__: None)
    return names
