"""Numba's own dispatcher on top of our cache."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching, serialize
from numba.core.compiler import CompileResult

from coilwarden.base.kernel_cache import KernelCache


class _Adapter(caching.NullCache):
    """Numba calls `load_overload`, and if that finds nothing, compiles and calls `save_overload`."""

    def __init__(self, cache: KernelCache) -> None:
        self._cache = cache

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        parts = self._cache.load(str(signature))
        return parts and CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:
            self._cache.save(str(signature), serialize.dumps(compiled._reduce()))


def cached_njit(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    dispatcher: Any = numba.njit(function, **options)
    dispatcher._cache = _Adapter(KernelCache(function, options))
    return dispatcher
