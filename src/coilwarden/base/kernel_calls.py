"""Calls from one kernel to another by its address, so that each is compiled alone, and only when it is needed."""

from collections.abc import Callable
from functools import cache
from typing import Any

from coilwarden.base.kernel_types import Signature
from coilwarden.base.kernels import intrinsic, kernel


@cache
def address_of(function: Callable[..., Any], signature: Signature) -> int:
    return kernel(function).address(signature)


def caller_of(signature: Signature) -> Any:
    """`call(address, arguments)`, for kernels. What the callee raises goes on up, as in a direct call."""

    @intrinsic
    def call(typing_context: Any, address: Any, arguments: Any) -> Any:
        from numba import types

        from coilwarden.base.kernel_compiler import numba_signature

        callee = numba_signature(signature)

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            address, packed = values
            convention = context.call_conv
            function_type = convention.get_function_type(callee.return_type, callee.args)
            function = builder.inttoptr(address, function_type.as_pointer())
            arguments = [builder.extract_value(packed, at) for at in range(len(callee.args))]
            status, result = convention.call_function(builder, function, callee.return_type, callee.args, arguments)
            with builder.if_then(status.is_error, likely=False):
                convention.return_status_propagate(builder, status)
            return result

        return callee.return_type(types.int64, types.Tuple(callee.args)), generate

    return call
