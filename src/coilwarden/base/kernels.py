"""The decorators that turn Python into machine code. Numba is imported only for a kernel that is not in the cache."""

import pickle
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from coilwarden.base.kernel_cache import KernelCache
from coilwarden.base.kernel_loader import Linker, MachineCode
from coilwarden.base.kernel_types import Signature, Type, type_of

Struct = Any  # one element of a structured array, which kernels pass by reference
# Without Numba's runtime nothing can be allocated, and no time goes to counting references.
_CHECKED = {"boundscheck": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# Those that Numba has not been told of yet.
_NEW_SUBKERNELS: list[Callable[..., Any]] = []
_NEW_INTRINSICS: list[Callable[..., Any]] = []
_LOADING = threading.RLock()
_linker = cache(Linker)


def _compiler() -> Any:
    from coilwarden.base import kernel_compiler

    while _NEW_SUBKERNELS:
        kernel_compiler.register_subkernel(_NEW_SUBKERNELS.pop())
    while _NEW_INTRINSICS:
        kernel_compiler.register_intrinsic(_NEW_INTRINSICS.pop())
    return kernel_compiler


class Kernel:
    """A function that is loaded or compiled for the types of its arguments, when it first meets them."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self.py_func = function
        self._options = options
        self._cache = KernelCache(function, options)
        self._loaded: dict[tuple[Type, ...], Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        types = tuple(map(type_of, arguments))
        function = self._loaded.get(types)
        if function is None:
            with _LOADING:
                function = self._loaded[types] = _linker().function(self._machine_code(types))
        return function(*arguments)

    def address(self, signature: Signature) -> int:
        with _LOADING:
            return _linker().address(self._machine_code(signature))

    def _machine_code(self, signature: Signature | tuple[Type, ...]) -> MachineCode:
        code = self._cache.load(signature) or self._compile(signature)
        if _linker().missing(code):  # it uses one of the rarer parts of Numba
            _compiler().start_numba()
        return code

    def _compile(self, signature: Signature | tuple[Type, ...]) -> MachineCode:
        with self._cache.compiling(signature):
            code = self._cache.load(signature)
            if code is None:
                entry = self._cache.path(signature).name
                code = _compiler().compile_kernel(self.py_func, signature, self._options, entry)
                self._cache.save(signature, pickle.dumps(code))
            return code


def kernel(function: Callable[..., Any]) -> Kernel:
    """A loop over traffic that Python calls, with positional arguments. Every index is checked."""
    return Kernel(function, _CHECKED | {"nogil": True})


def unchecked_kernel(function: Callable[..., Any]) -> Kernel:
    """A kernel whose caller vouches for its indexes. It may allocate."""
    return Kernel(function, {"nogil": True, "no_cfunc_wrapper": True})


def _part(function: Any, **options: bool) -> Any:
    function.options = _CHECKED | options  # here the digest finds them
    _NEW_SUBKERNELS.append(function)
    return function


def subkernel(function: Callable[..., Any]) -> Any:
    """A part of a kernel, which only kernels call. It is copied into each place that calls it."""
    return _part(function, forceinline=True)


def subroutine(function: Callable[..., Any]) -> Any:
    """A subkernel that is large or seldom runs, so that copies of it would cost more compiling than they save."""
    return _part(function)


def unchecked_subkernel(function: Callable[..., Any]) -> Any:
    """A subkernel that checks a whole range of indexes itself, before it uses any."""
    return _part(function, forceinline=True, boundscheck=False)


def slicer(function: Callable[..., Any]) -> Any:
    """A subkernel that returns a part of an array field of a Struct. Numba allows that only with its runtime on."""
    return _part(function, forceinline=True, _nrt=True)


def intrinsic(definition: Callable[..., Any]) -> Any:
    """As Numba's own. The definition imports what it needs of Numba inside itself."""
    _NEW_INTRINSICS.append(definition)
    return definition


def njit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Numba's own, with our cache: for training, whose kernels use its threads and BLAS."""
    from coilwarden.base.kernel_njit import cached_njit

    return cached_njit(function, options) if function else lambda function: cached_njit(function, options)
