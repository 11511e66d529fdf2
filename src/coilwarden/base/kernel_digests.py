"""A digest of all the code, constants and types that go into a kernel.

So an edit recompiles only the kernels that it can change, and a comment none. Numba's own cache goes by a file's date,
and misses an edit to a function that the kernel calls.
"""

import hashlib
import opcode
import re
import sys
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from coilwarden.base.kernel_types import dtype_text

_LOAD_GLOBAL = re.compile(re.escape(bytes([opcode.opmap["LOAD_GLOBAL"]])))
_LIBRARIES = sys.stdlib_module_names | {"numpy", "numba", "llvmlite", "scipy"}
_LITERALS = int, float, str, bytes, type(None)


def digest_of(*values: object) -> str:
    return hashlib.sha256(_fingerprint(values).encode()).hexdigest()


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _global_names(code: CodeType) -> list[str]:
    """From the raw bytecode, because `dis` takes a hundred times as long. The lowest bit of the argument is a flag."""
    operations, arguments = code.co_code[::2], code.co_code[1::2]
    names = []
    for match in _LOAD_GLOBAL.finditer(operations):
        at = match.start()
        argument = arguments[at]
        if operations[at - 1] == opcode.EXTENDED_ARG:
            argument |= arguments[at - 1] << 8
        names.append(code.co_names[argument >> 1])
    return list(dict.fromkeys(names))


def _is_ours(module_name: str) -> bool:
    return module_name.partition(".")[0] not in _LIBRARIES


def _fingerprint(value: Any, attributes: tuple[str, ...] = ()) -> str:
    """What a kernel freezes of a value. Of a module it can only use the `attributes` that its code names."""
    if isinstance(value, _LITERALS):
        return repr(value)
    value = getattr(value, "py_func", value)
    if isinstance(value, FunctionType) and _is_ours(value.__module__):
        return _function_digest(value)
    if isinstance(value, tuple | list):
        return f"{_fingerprint(type(value))}({','.join(map(_fingerprint, value))})"
    if isinstance(value, type):
        return f"{value.__name__}{getattr(value, '_fields', '')}"
    if isinstance(value, np.dtype):
        return dtype_text(value)
    if isinstance(value, np.ndarray):
        return f"{dtype_text(value.dtype)}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, ModuleType) and _is_ours(value.__name__):
        return _fingerprint([vars(value)[name] for name in attributes if name in vars(value)])
    if isinstance(value, dict):
        return _fingerprint(list(value.items()))
    if isinstance(value, set | frozenset):
        return repr(sorted(map(_fingerprint, value)))
    return getattr(value, "__name__", None) or getattr(value, "co_name", None) or repr(value)


@cache
def _function_digest(function: FunctionType) -> str:
    parts: list[object] = [function.__module__, function.__qualname__]
    parts.append(_fingerprint([function.__defaults__, vars(function)]))
    for code in _codes(function.__code__):
        constants = [each for each in code.co_consts if not (isinstance(each, str) and each == function.__doc__)]
        used = [function.__globals__[name] for name in _global_names(code) if name in function.__globals__]
        parts += [code.co_code.hex(), code.co_names, _fingerprint(constants)]
        parts += [_fingerprint(value, code.co_names) for value in used]
    parts += [_fingerprint(cell.cell_contents) for cell in function.__closure__ or ()]
    return hashlib.sha256(repr(parts).encode()).hexdigest()
