"""Makes numba optimise each line of code once.

By itself, numba optimises every function and turns it into machine code, then does both again inside each caller,
and in each caller's caller. Here a routine stays as LLVM code until a kernel takes it in.
"""

from collections.abc import Iterable
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """numba's quick first pass, without setting it up for each function that is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _Fragment(_Library):
    """A routine's LLVM code, without that of its callees. It never becomes machine code by itself."""

    def finalize(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> "_Fragment":
        return self

    def set_env(self, name: str, environment: Any) -> None:
        """numba would write into the machine code."""


class _Program(_Library):
    """One function's machine code, with a private copy of every fragment that it reaches."""

    _linking_libraries: list[Any]

    def finalize(self) -> None:
        self._linking_libraries = list(_reached(self._linking_libraries, {}))
        super().finalize()


def _reached(libraries: Iterable[Any], found: dict[Any, None]) -> list[Any]:
    """Callers come before their callees, as the linker leaves out what nothing has called yet."""
    for library in libraries:
        if library not in found:
            if isinstance(library, _Fragment):
                _reached(library._linking_libraries, found)
            found[library] = None
    return list(reversed(found))


class RoutineCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Fragment(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _UnspelledFlags(Flags):  # type: ignore[misc]
    def get_mangle_string(self) -> str:
        """numba would spell the options into the symbol, in an order that differs between processes."""
        return "kernel"


class KernelCompiler(Compiler):  # type: ignore[misc]
    """Its symbols are the same in every process, so that code cached by one can call code cached by another."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Program(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)

    def _compile_bytecode(self) -> Any:
        # This part of the symbol would count the functions compiled so far.
        self.state.func_id.unique_id = 0
        self.state.flags = _UnspelledFlags(self.state.flags)
        return super()._compile_bytecode()
