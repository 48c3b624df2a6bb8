import pickle
import sys
from typing import ClassVar

import numpy as np
import pytest

from nextrow import NextrowError
from nextrow.engine import program as programs
from nextrow.engine.calls import Call
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.panel import TIME
from nextrow.engine.program import INPUT, Program

X = np.random.default_rng(0).normal(size=(3001, 3)).astype(np.float32)


class RunningTotal(Call):
    """The total of all rows so far."""

    is_stateful = True
    blocks: ClassVar[list] = []

    def __init__(self, d_in):
        self.state = np.zeros(d_in)

    @staticmethod
    def width(d_in, values):
        return d_in

    def __call__(self, block):
        self.blocks.append(block.keys[:, TIME].copy())
        totals = self.state + np.cumsum(block.inputs, axis=0, dtype=float)
        self.state[:] = totals[-1]
        return totals


@pytest.fixture
def totals(monkeypatch):
    monkeypatch.setitem(programs.CALLS, "total", RunningTotal)
    program = Program(3)
    program.add("subtract", program.add("total", program.affine(INPUT, 2)), INPUT)
    RunningTotal.blocks.clear()
    return Tables(program)


def pickled(program, source, function, library="numpy"):
    stored = np.frombuffer(b"\n" + pickle.dumps(function), np.uint8)
    return program.add("library", source, stored=stored, library=library, format="pickle", d_out=3)


def test_python_runs_between_compiled_nodes_and_hands_its_state_on(totals):
    expected = 2 * np.cumsum(X, axis=0, dtype=float) - X
    first, second = Machine(totals), Machine(totals)
    np.testing.assert_allclose(first.answer(X[:2000]), expected[:2000], atol=1e-4)
    first.observe(X[2000:2990], np.zeros(990))
    second.recall(first.memory())
    for machine in (first, second):
        rows = [machine.answer_one(row).copy() for row in X[2990:]]
        np.testing.assert_allclose(rows, expected[2990:], atol=1e-4)


def test_a_call_gets_whole_steps(totals):
    time, symbol = np.divmod(np.arange(3000), 30)
    Machine(totals).answer(X[:3000], np.zeros(3000), time, symbol)
    assert len(RunningTotal.blocks) > 1
    assert all(
        set(np.unique(times, return_counts=True)[1]) == {30} for times in RunningTotal.blocks
    )


def test_a_call_in_a_branch_runs_only_when_a_row_takes_it():
    program = Program(3)
    side = program.is_positive(0)
    program.add("select", side, pickled(program, INPUT, np.sin), pickled(program, INPUT, int))
    machine, rows = Machine(Tables(program)), np.abs(X)
    np.testing.assert_allclose(machine.answer(rows), np.sin(rows), atol=1e-6)
    with pytest.raises(NextrowError, match="a model that numpy serves failed on day 7"):
        machine.answer_one([-1, 0, 0], 7)
    np.testing.assert_allclose(machine.answer_one(rows[0]), np.sin(rows[0]), atol=1e-6)


def test_a_rival_of_a_loaded_framework_gets_its_own_process(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", sys.modules.get("torch", sys))
    program = Program(3)
    pickled(program, INPUT, np.sin, "tensorflow")
    monkeypatch.setattr(np, "sin", None)
    monkeypatch.setattr(np._core._multiarray_umath, "sin", None)
    answers = Machine(Tables(program)).answer(X)
    np.testing.assert_allclose(answers, np.cos(X.astype(float) - np.pi / 2), atol=1e-6)
