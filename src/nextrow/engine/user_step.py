"""A user's own one-row step, compiled from its source and called by address."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.errors import NumbaError
from numba.extending import intrinsic

from .errors import NextrowError

_FLOATS, _DOUBLES = types.CPointer(types.float32), types.CPointer(types.float64)


@lru_cache(maxsize=None)
def compile_step(source: str, name: str, d_in: int, d_out: int, n_state: int) -> Any:
    """Run `source`, and wrap its function `name(row, day, state, out)` for `call_step`."""
    namespace: dict[str, Any] = {"__name__": "user_step"}
    exec(compile(source, f"<the step {name}>", "exec"), namespace)
    for key, value in list(namespace.items()):
        if getattr(value, "__globals__", None) is namespace:
            namespace[key] = numba.njit(value, boundscheck=True, error_model="numpy")
    step = namespace[name]

    def guarded(x: Any, out: Any, state: Any, day: float) -> int:
        # The step gets a copy of the row, since other steps and members read it too.
        row, result = numba.carray(x, d_in).copy(), numba.carray(out, d_out)
        result[:] = np.nan
        try:
            step(row, day, numba.carray(state, n_state), result)
        except Exception:
            return 1
        return 0

    try:
        return numba.cfunc(types.int64(_FLOATS, _FLOATS, _DOUBLES, types.float64))(guarded)
    except NumbaError as error:
        raise NextrowError(f"numba cannot compile the step {name!r}: {error}") from None


@intrinsic
def call_step(typing_context, address, x, out, state, day):  # type: ignore[no-untyped-def]
    """Call what `compile_step` made. The result is 0 unless the step raised."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(signature.args[1:4], args[1:4])
        values = [context.make_array(kind)(context, builder, array).data for kind, array in pairs]
        values.append(args[4])
        kind = ir.FunctionType(ir.IntType(64), [value.type for value in values])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.int64(types.int64, x, out, state, types.float64), generate
