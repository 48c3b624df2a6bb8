"""Refuse a net that cannot fit in memory, before its weights are filled in."""

import math
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nextrow.engine.errors import SettingsError

# Each weight has a gradient, two moments, and copies from the best epoch and the last two.
_BYTES_A_WEIGHT = 7 * 4
# A layer's output is kept for the backward pass, and so is its activation's, in 16 bits at least.
_BYTES_AN_OUTPUT = 2 * 2
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class MemoryBudget:
    """Adds up the least that training can take, layer by layer."""

    def __init__(self, batch_rows: int) -> None:
        self._batch_rows, self._limit = batch_rows, memory_limit()
        self._n_weights = self._n_outputs = 0

    def add(self, shape: Sequence[int], n_outputs: int = 0) -> None:
        """Count an array of weights, and the values a row that a dense layer gives."""
        self._n_weights += math.prod(shape)
        self._n_outputs += n_outputs
        for_batch = _BYTES_AN_OUTPUT * self._n_outputs * self._batch_rows
        if (needed := _BYTES_A_WEIGHT * self._n_weights + for_batch) > self._limit:
            raise SettingsError(
                f"the net has at least {self._n_weights:,} weights, and training it on batches of "
                f"{self._batch_rows:,} rows takes over {needed / 1e9:.1f} GB of memory, where "
                f"there are {self._limit / 1e9:.1f}; lower its width, its depth or batch_size"
            )


def memory_limit() -> float:
    """In bytes: the least of the machine's, the container's and the process's own."""
    if sys.platform == "win32":
        return math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return min(limit for limit in limits if limit > 0)
