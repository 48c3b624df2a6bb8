"""Kernels that are compiled apart from the interpreter, which calls them by address.

So a bundle compiles only those that it uses. Each takes a block of whole time steps:

    def run(settings, floats, scratch, x, out, stride, days, keys, symbol_states)

`settings` are its whole numbers, and `floats` is the pool that they refer to. There is a row of `x`
and of `out` for each of the `days`, and they lie `stride` apart. `keys` may be empty.
"""

from __future__ import annotations

from typing import Any

from numba import types
from numba.extending import intrinsic

_FLOATS, _DOUBLES = types.float32[::1], types.float64[::1]
_ARGUMENTS = (
    types.uint32[::1], _FLOATS, _DOUBLES, _FLOATS, _FLOATS, types.intp,
    _DOUBLES, types.int64[:, ::1], types.float64[:, ::1],
)  # fmt: skip


def address_of(block_kernel: Any) -> int:
    """Compile an `entry_kernel` of the form above, for `call_block_kernel`."""
    block_kernel.compile(_ARGUMENTS)
    compiled = block_kernel.overloads[_ARGUMENTS]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def call_block_kernel(typing_context, address, arguments):  # type: ignore[no-untyped-def]
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = [builder.extract_value(args[1], place) for place in range(len(_ARGUMENTS))]
        kind = context.call_conv.get_function_type(types.none, _ARGUMENTS)
        function = builder.inttoptr(args[0], kind.as_pointer())
        context.call_conv.call_function(builder, function, types.none, _ARGUMENTS, values)

    return types.void(types.int64, types.Tuple(_ARGUMENTS)), generate
