"""Instructions of the processor that Python has no spelling for."""

from typing import Any

from coilwarden.base.kernels import intrinsic

CACHE_LINE_BYTES = 64


@intrinsic
def folded_product(typing_context: Any, one: Any, other: Any) -> Any:
    """The two halves of a 128-bit product, xored. Every bit of the result depends on many of each factor's."""
    from llvmlite.ir import IntType
    from numba import types

    def generate(context: Any, builder: Any, _: Any, factors: Any) -> Any:
        wide, narrow = IntType(128), IntType(64)
        product = builder.mul(builder.zext(factors[0], wide), builder.zext(factors[1], wide))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), narrow)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def load_unchecked(typing_context: Any, data: Any, at: Any, like: Any) -> Any:
    """The little-endian number at a place in contiguous bytes, as wide as `like`. The caller checks the place."""
    from numba import types

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = builder.gep(context.make_array(data)(context, builder, values[0]).data, [values[1]])
        number = builder.load(builder.bitcast(first, values[2].type.as_pointer()), align=1)
        return builder.zext(number, values[1].type)

    is_bytes = data.dtype == types.uint8 and data.ndim == 1 and data.is_contig
    return (types.int64(data, types.int64, like), generate) if is_bytes else None


@intrinsic
def reversed_bytes(typing_context: Any, number: Any) -> Any:
    from numba import types

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.bswap(values[0])

    return types.uint64(types.int64), generate


@intrinsic
def prefetch(typing_context: Any, rows: Any, row: Any) -> Any:
    """Have a row brought to the processor's cache. Only a hint: a row that does not exist is no fault."""
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        first = context.make_array(rows)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(first, [values[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        to_read, to_keep, as_data = flag(0), flag(3), flag(1)
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, context.get_abi_sizeof(context.get_data_type(rows.dtype)), CACHE_LINE_BYTES):
            builder.call(hint, [builder.gep(address, [flag(offset)]), to_read, to_keep, as_data])

    return types.none(rows, types.int64), generate
