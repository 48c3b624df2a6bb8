"""Kernels that are compiled apart from the interpreter, which calls them by address.

So a bundle compiles only those that it uses. Each takes a block of whole time steps:

    def run(settings, floats, scratch, x, out, stride, n_rows, days, keys, has_keys, states, d_state)

`settings` points to its whole numbers, and `floats` to the pool that they refer to. The rows of
`x` and `out` lie `stride` apart, and the symbols' `states` lie `d_state` apart.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

# The length of an array that is made from a pointer. Kernels check no bounds.
ENDLESS = 1 << 40

_FLOATS, _DOUBLES, _WHOLE = types.CPointer(types.float32), types.CPointer(types.float64), types.intp
_ARGUMENTS = (
    types.CPointer(types.uint32), _FLOATS, _FLOATS, _FLOATS, _FLOATS, _WHOLE, _WHOLE,
    _DOUBLES, types.CPointer(types.int64), _WHOLE, _DOUBLES, _WHOLE,
)  # fmt: skip


def address_of(block_kernel: Any) -> int:
    """Compile an `entry_kernel` of the form above, for `call_block_kernel`."""
    block_kernel.compile(_ARGUMENTS)
    compiled = block_kernel.overloads[_ARGUMENTS]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)


@intrinsic
def call_block_kernel(typing_context, address, arguments):  # type: ignore[no-untyped-def]
    """`arguments` is a tuple, with an array in the place of each pointer."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = []
        for place, (given, wanted) in enumerate(zip(arguments, _ARGUMENTS)):
            value = builder.extract_value(args[1], place)
            if isinstance(given, types.Array):
                data = context.make_array(given)(context, builder, value).data
                value = builder.bitcast(data, context.get_value_type(wanted))
            values.append(value)
        kind = ir.FunctionType(ir.IntType(64), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.void(types.int64, arguments), generate
