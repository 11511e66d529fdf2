"""The decorators that turn Python into machine code, through Numba."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

from coilwarden.base.kernel_cache import KernelCache
from coilwarden.base.kernel_compiler import KernelCompiler

Struct = Any  # one element of a structured array, which kernels pass by reference
# Without Numba's runtime nothing can be allocated, and no time goes to counting references.
_CHECKED = {"boundscheck": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def njit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Numba's own, with our cache."""

    def compiled(function: Callable[..., Any]) -> Any:
        dispatcher: Any = numba.njit(function, **options)
        dispatcher._cache = KernelCache(function, options)
        return dispatcher

    return compiled(function) if function else compiled


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """A loop over traffic that Python calls. Every index is checked."""
    return njit(function, nogil=True, pipeline_class=KernelCompiler, **_CHECKED, **options)


def subkernel(function: Callable[..., Any]) -> Any:
    """A part of a kernel, which only kernels call. It is copied into each place that calls it."""
    return register_jitable(forceinline=True, **_CHECKED)(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """A subkernel that is large or seldom runs, so that copies of it would cost more compiling than they save."""
    return register_jitable(**_CHECKED)(function)


def slicer(function: Callable[..., Any]) -> Any:
    """A subkernel that returns a part of an array field of a Struct. Numba allows that only with its runtime on."""
    return register_jitable(forceinline=True, **_CHECKED | {"_nrt": True})(function)
