"""Raw pointers for kernels. Indexing one checks nothing, so its loops vectorise."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import kernel

Pointer = Any


@intrinsic
def start_of(typing_context, array):  # type: ignore[no-untyped-def]
    """A pointer to an array's first value."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def after(typing_context, pointer, n):  # type: ignore[no-untyped-def]
    """The pointer that lies `n` values further on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return pointer(pointer, types.intp), generate


def _cast_to(element: Any) -> Any:
    @intrinsic
    def cast(typing_context, place):  # type: ignore[no-untyped-def]
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            convert = builder.bitcast if isinstance(place, types.CPointer) else builder.inttoptr
            return convert(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(place), generate

    return cast


# Each takes an address or another pointer.
as_floats, as_doubles, as_integers = map(_cast_to, (types.float32, types.float64, types.int64))


@intrinsic
def pick(typing_context, condition, x, otherwise):  # type: ignore[no-untyped-def]
    """`x if condition else otherwise` with no branch, for a condition that cannot be guessed."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return x(types.boolean, x, x), generate


@intrinsic
def move(typing_context, target, source, n):  # type: ignore[no-untyped-def]
    """Copy `n` float64 values between places that may overlap."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        cgutils.raw_memmove(builder, *args, 8)

    return types.void(target, source, types.intp), generate


@kernel
def is_known(value: float) -> bool:
    return abs(value) < np.inf
