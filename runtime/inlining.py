"""A compiler for functions that are only ever inlined, and so need no machine code of their own."""

from collections.abc import Callable
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult


class _IrOnlyLibrary(JITCodeLibrary):
    """A library that keeps its function as LLVM IR, for callers to link in, and never assembles it."""

    def _optimize_functions(self, module: Any) -> None:
        """Skip the passes over single functions. Those over the whole module follow, and do the same work."""
        module.data_layout = self._codegen._data_layout

    def _finalize_final_module(self) -> None:
        """Mark the library as finished, without handing it to the execution engine."""
        self._finalize_dynamic_globals()
        self._finalized = True


class InlineCompiler(Compiler):
    """Numba's pipeline, stopped before it makes machine code or a wrapper for C."""

    def compile_extra(self, function: Callable[..., Any]) -> CompileResult:
        """Compile `function` to IR, and register it so that other compiled code can call it."""
        state = self.state
        state.flags.no_compile = True
        state.flags.no_cfunc_wrapper = True
        state.library = _IrOnlyLibrary(state.targetctx.codegen(), function.__qualname__)
        # Numba looks a function up by its entry point, which must be a builtin that no other function has.
        # This one is never called.
        unique_builtin = object().__sizeof__
        result = super().compile_extra(function)._replace(entry_point=unique_builtin)
        result.target_context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result
