"""Links compiled kernels into this process without importing Numba, which takes longer than a small capture does.

Their machine code calls Python and three of Numba's extension modules, which load on their own. This reaches into
Numba, so its version is capped.
"""

import builtins
import ctypes
import math
import os
import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

PORTABLE_PROCESSOR = "generic", ""
ENVIRONMENT = ".environment"  # ends the name of the global in which Numba's wrapper looks for its `Environment`


class MachineCode(NamedTuple):
    entry: str  # the one function that it exports
    object_file: bytes
    imports: tuple[str, ...]


def _numba_module(name: str, *packages: str) -> Any:
    """A module that needs nothing of the package around it."""
    full_name = ".".join(("numba", *packages, name))
    if full_name in sys.modules:
        return sys.modules[full_name]
    package: Any = find_spec("numba")
    spec: Any = PathFinder.find_spec(full_name, [str(Path(package.origin).parent.joinpath(*packages))])
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.modules.pop(full_name, None)  # Numba, if it is imported after all, must bind the name itself
    return module


@cache
def toolchain() -> tuple[str, ...]:
    numba_version = _numba_module("_version").get_versions()["version"]
    return numba_version, llvmlite.__version__, sys.implementation.cache_tag, llvm.get_process_triple()


@cache
def processor() -> tuple[str, str]:
    """The name and the features that Numba compiles for."""
    name = os.environ.get("NUMBA_CPU_NAME", llvm.get_host_cpu_name())
    if "NUMBA_CPU_FEATURES" in os.environ or name == PORTABLE_PROCESSOR[0]:
        return name, os.environ.get("NUMBA_CPU_FEATURES", "")
    try:
        return name, llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot tell on every system
        return name, ""


def _add_numba_symbols() -> None:
    """Under the names that Numba itself gives them."""
    for name, address in _numba_module("_helperlib").c_helpers.items():
        llvm.add_symbol(f"numba_{name}", address)
        if hasattr(math, name.removesuffix("f")):  # Windows may have loaded an older C library too
            llvm.add_symbol(name, address)
    runtime = _numba_module("_nrt_python", "core", "runtime")
    runtime.memsys_use_cpython_allocator()
    for name, address in runtime.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)
    llvm.add_symbol("_Py_NoneStruct", id(None))
    for value in vars(builtins).values():
        if isinstance(value, type) and issubclass(value, BaseException):
            llvm.add_symbol(f"PyExc_{value.__name__}", id(value))


class Linker:
    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        _add_numba_symbols()
        self._functions = _numba_module("_dynfunc")
        self._environment = self._functions.Environment({})  # empty, since a kernel uses no Python object
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._addresses: dict[str, int] = {}
        self._found: set[str] = set()

    def missing(self, code: MachineCode) -> set[str]:
        """The imports that this process does not have. Linking without them would end it."""
        self._found.update(filter(llvm.address_of_symbol, set(code.imports) - self._found))
        return set(code.imports) - self._found

    def address(self, code: MachineCode) -> int:
        if code.entry not in self._addresses:
            if missing := self.missing(code):
                raise RuntimeError(f"The kernel {code.entry} needs {', '.join(sorted(missing))}.")
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
            self._engine.finalize_object()
            self._addresses[code.entry] = self._engine.get_function_address(code.entry)
        return self._addresses[code.entry]

    def function(self, code: MachineCode) -> Callable[..., Any]:
        """For an entry that is Numba's wrapper: it unpacks arguments, releases the GIL, and raises errors."""
        address = self.address(code)
        slot = self._engine.get_global_value_address(code.entry + ENVIRONMENT)
        ctypes.c_void_p.from_address(slot).value = id(self._environment)
        return self._functions.make_function(sys.modules[__name__], code.entry, "", address, self._environment, self)
