from collections import deque
from pathlib import Path

import numpy as np
import pytest

from nextrow import NextrowError
from nextrow.engine.columns import Codes
from nextrow.engine.reveal import Reveal
from nextrow.engine.snapshots import read_snapshot, write_snapshot


def test_a_memory_comes_back_as_it_was():
    shared, file = np.arange(3, dtype=np.float32), Path("memory.npz")
    plain = {("op", 1): [None, -np.inf, np.int64(2)], "array": deque([1], 4), 2: Reveal(1)}
    write_snapshot(file, [plain, shared, shared, Codes(["a", "b"])])
    found, first, second, codes = read_snapshot(file)
    assert (found, found["array"].maxlen, str(found[2])) == (plain, 4, "1 day")
    assert (first.tolist(), first.dtype, first is second) == ([0, 1, 2], np.float32, True)
    assert codes(["b"]).tolist() == [1]


def test_no_object_from_outside_the_engine_is_stored():
    with pytest.raises(NextrowError, match="remembers a PosixPath"):
        write_snapshot(Path("memory.npz"), {"file": Path()})
