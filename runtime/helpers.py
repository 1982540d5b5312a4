"""A compiler for functions that are only ever inlined, and so need no machine code of their own."""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Unassembled(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module, which follow, do the same work."""
        module.data_layout = self._codegen._data_layout

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class HelperCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.flags.no_compile = state.flags.no_cfunc_wrapper = True
        state.library = _Unassembled(state.targetctx.codegen(), function.__qualname__)
        # Numba looks a function up by its entry point, which must be a builtin, and its own. None is called.
        result = super().compile_extra(function)._replace(entry_point=object().__sizeof__)
        result.target_context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result
