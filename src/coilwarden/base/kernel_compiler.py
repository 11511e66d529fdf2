"""Compiles a kernel and all that it calls as one unit.

Left alone, Numba optimises every small function and makes machine code for it, and then does both again in each caller.
Here the parts stay as they were lowered until their kernel is whole. This reaches into Numba, so its version is capped.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

OPTIMISATION = 2  # 3 takes longer, and runs no faster


class _NoMachineCode:
    """The code generator of a part, which has no globals to fill in."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, name: str, environment: object) -> None:
        pass


class _Unoptimised(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _Part(_Unoptimised):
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
            for function in self._shared_module.functions:
                if not function.is_declaration and function.linkage == llvm.Linkage.external:
                    function.linkage = "linkonce_odr"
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
        module.link_in(
            JITCodeLibrary._get_module_for_linking(part) if not isinstance(part, _Part) else _own(part), preserve=True
        )


def _own(part: Any) -> Any:
    for function in part._final_module.functions:
        if not function.is_declaration and function.linkage == llvm.Linkage.external:
            function.linkage = "linkonce_odr"
    return part._final_module


class _Whole(_Unoptimised):
    def finalize(self) -> None:
        module = self._final_module
        entries = {function.name for function in module.functions if not function.is_declaration}
        _link_parts(self, module)
        for function in module.functions:
            if not function.is_declaration and function.name not in entries:
                function.linkage = "internal"
        passes, builder = self._codegen._module_pass_manager(opt=OPTIMISATION)
        passes.run(module, builder)
        self._finalize_final_module()


class KernelCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = _Whole(codegen, function.__qualname__)
        self.state.library.enable_object_caching()
        usual, codegen._library_class = codegen._library_class, _Part
        try:
            return super().compile_extra(function)
        finally:
            codegen._library_class = usual
