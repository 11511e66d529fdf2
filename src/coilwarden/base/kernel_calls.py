"""Calls from one kernel to another by its address, so that each is compiled alone, and only when it is needed."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.extending import intrinsic

from coilwarden.base.kernels import kernel


@cache
def _compiled(function: Callable[..., Any], signature: Any) -> Any:
    """Cached, because the machine code lives only as long as this result."""
    dispatcher = kernel(function, no_cpython_wrapper=True)
    dispatcher.compile(signature)
    return dispatcher.overloads[signature.args]


def address_of(function: Callable[..., Any], signature: Any) -> int:
    compiled = _compiled(function, signature)
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def caller_of(signature: Any) -> Any:
    """`call(address, arguments)`, for kernels. What the callee raises goes on up, as in a direct call."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address, packed = values
        convention = context.call_conv
        function_type = convention.get_function_type(signature.return_type, signature.args)
        function = builder.inttoptr(address, function_type.as_pointer())
        arguments = [builder.extract_value(packed, at) for at in range(len(signature.args))]
        status, result = convention.call_function(builder, function, signature.return_type, signature.args, arguments)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result

    @intrinsic
    def call(typing_context: Any, address: Any, arguments: Any) -> Any:
        return signature.return_type(types.int64, types.Tuple(signature.args)), generate

    return call
