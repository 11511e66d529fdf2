"""Compiles a kernel and all that it calls as one unit. Only a kernel that is not in the cache needs this.

Left alone, Numba optimises every small function and makes machine code for it, and then does both again in each caller.
Here the parts stay as they were lowered until their kernel is whole. This reaches into Numba, so its version is capped.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import extending, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import infer_global

from coilwarden.base.kernel_indexing import quick_indexes
from coilwarden.base.kernel_loader import ENVIRONMENT, MachineCode
from coilwarden.base.kernel_types import ArrayType, Signature, TupleType, Type

OPTIMISATION = 2  # 3 takes longer, and runs no faster


class _NoMachineCode:
    """The code generator of a part, which has no globals to fill in."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, name: str, environment: object) -> None:
        pass


class _Part(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    @property
    def codegen(self) -> Any:
        return _NoMachineCode(self._codegen)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def _get_module_for_linking(self) -> Any:
        """For a function of Numba's own that other code goes on to use."""
        if self._shared_module is None:
            self._shared_module = self._final_module.clone()
            _link_parts(self, self._shared_module)
            _shareable(self._shared_module)
        return self._shared_module


def _link_parts(library: Any, module: Any) -> None:
    """Link all that `library` calls into `module`, each part once. Callers go first, or a part would be dropped."""
    order: dict[Any, None] = {}

    def visit(caller: Any) -> None:
        for part in caller._linking_libraries if caller is library or isinstance(caller, _Part) else ():
            if part not in order:
                visit(part)
                order[part] = None

    visit(library)
    for part in reversed(order):
        linked = _shareable(part._final_module) if isinstance(part, _Part) else part._get_module_for_linking()
        module.link_in(linked, preserve=True)


def _shareable(module: Any) -> Any:
    for function in module.functions:
        if not function.is_declaration and function.linkage == llvm.Linkage.external:
            function.linkage = "linkonce_odr"
    return module


def numba_type(given: Type) -> Any:
    if isinstance(given, ArrayType):
        return types.Array(numba_type(given.dtype), given.dimensions, given.order, readonly=not given.writable)
    if isinstance(given, TupleType):
        return types.BaseTuple.from_types([numba_type(item) for item in given.items], given.kind)
    return types.none if given is None else numba.from_dtype(given)


def numba_signature(signature: Signature) -> Any:
    return numba_type(signature.result)(*map(numba_type, signature.arguments))


def start_numba() -> None:
    """Fill its registries, and give LLVM all its symbols."""
    with global_compiler_lock:
        cpu_target.target_context.refresh()


def register_subkernel(function: Any) -> None:
    extending.register_jitable(**function.options)(function)


def register_intrinsic(definition: Any) -> None:
    defined = extending.intrinsic(definition)
    cpu_target.typing_context.refresh()
    infer_global(definition, cpu_target.typing_context.resolve_value_type(defined))


def _lowered(function: Callable[..., Any], signature: Any, options: dict[str, Any]) -> Any:
    codegen = cpu_target.target_context.codegen()
    usual, codegen._library_class = codegen._library_class, _Part
    try:
        dispatcher: Any = numba.njit(function, **options)
        with quick_indexes():
            dispatcher.compile(signature)
    finally:
        codegen._library_class = usual
    (result,) = dispatcher.overloads.values()
    return result


def _export(module: Any, new_names: dict[str, str]) -> None:
    """Hide all but these. Numba's names have counters in them, so those of two runs can clash."""
    for value in [*module.functions, *module.global_variables]:
        if value.name.startswith("numba.dynamic.globals"):
            raise TypeError("A kernel takes a large or strided array as an argument, and cannot have it as a global.")
        if value.name in new_names:
            value.name = new_names[value.name]
        elif not value.is_declaration and not value.name.startswith("llvm."):
            value.linkage = "internal"


def compile_kernel(
    function: Callable[..., Any], signature: Signature | tuple[Type, ...], options: dict[str, Any], entry: str
) -> MachineCode:
    """With a whole signature, kernels call the entry. With only the types of its arguments, Python does."""
    context = cpu_target.target_context
    with global_compiler_lock:
        start_numba()
        if isinstance(signature, Signature):
            result = _lowered(function, numba_signature(signature), options | {"no_cpython_wrapper": True})
            exported = {result.fndesc.llvm_func_name: entry}
        else:
            result = _lowered(function, tuple(map(numba_type, signature)), options)
            if result.environment.consts:
                raise TypeError("A kernel fills arrays that it is given, and returns none.")
            exported = {result.fndesc.llvm_cpython_wrapper_name: entry, result.fndesc.env_name: entry + ENVIRONMENT}
        module = result.library._final_module
        _link_parts(result.library, module)
        _export(module, exported)
        passes, builder = context.codegen()._module_pass_manager(opt=OPTIMISATION)
        passes.run(module, builder)
        declared = (value.name for value in [*module.functions, *module.global_variables] if value.is_declaration)
        imports = tuple(name for name in declared if not name.startswith("llvm."))
        return MachineCode(entry, context.codegen()._tm.emit_object(module), imports)
