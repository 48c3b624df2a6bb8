"""The one way in which engine kernels are compiled."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import Any, Callable

import numba

_SOURCE_STAMP = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
)

# No fast-math: it would drop NaN checks, and let a batch add up in another order than one row.
# Kernels never allocate, so reference counting on every slice is switched off.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "nogil": True, "_nrt": False}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only other kernels call."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inlined_kernel(function: Callable[..., Any]) -> Any:
    """The same, for a function in an inner loop that LLVM thinks too long to inline."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def entry_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk if it may."""
    # numba's cache misses edits to a callee in another file, so the name carries all the source.
    function.__qualname__ += f"_{_SOURCE_STAMP:08x}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # numba found no folder that it may write in
        return numba.njit(**_OPTIONS)(function)
