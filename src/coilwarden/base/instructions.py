"""Instructions of the processor that Python has no spelling for."""

from typing import Any

from coilwarden.base.kernels import intrinsic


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
