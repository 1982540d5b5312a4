"""Numba's compiler, without the work that our own code has no use for.

A kernel is made of many small functions. Numba would optimize each of them three times, and then again inside
every caller. Here a function that is only ever inlined is just tidied, and the whole is optimized once.
"""

from collections.abc import Callable
from types import CodeType
from typing import Any

from llvmlite import binding
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult, DefaultPassBuilder


class _Library(JITCodeLibrary):
    """A library that optimizes only the whole module."""

    def _optimize_functions(self, module: Any) -> None:
        """Skip the passes over single functions. Those over the whole module follow, and do the same work."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Skip the first of Numba's two rounds, which is there to remove reference counts."""
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _IrOnlyLibrary(_Library):
    """A library that keeps its function as LLVM IR, for callers to link in, and never assembles it."""

    def _optimize_final_module(self) -> None:
        """Only make the code small, since every caller copies it."""
        passes = binding.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(self._final_module, self._codegen._pass_builder())

    def _finalize_final_module(self) -> None:
        """Mark the library as finished, without handing it to the execution engine."""
        self._finalize_dynamic_globals()
        self._finalized = True


class LeanCompiler(Compiler):
    """The pipeline for our own functions that allocate nothing."""

    _library_type = _Library

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        function = self.state.func_id.func
        unneeded = []
        # Beside our edits for sweeps, these only fuse expressions on whole arrays, which would allocate.
        if not hasattr(function, "colorsweep_edits"):
            unneeded.append(typed_passes.NopythonRewrites)
        if not any(isinstance(constant, CodeType) for constant in function.__code__.co_consts):
            unneeded.append(untyped_passes.InlineClosureLikes)
        pipeline.passes = [entry for entry in pipeline.passes if entry[0] not in unneeded]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Callable[..., Any]) -> CompileResult:
        """Compile `function` into a library of our own type."""
        state = self.state
        # Only a kernel's entry is called from C, and only it has no wrapper for Python.
        if not state.flags.no_cpython_wrapper:
            state.flags.no_cfunc_wrapper = True
        state.library = self._library_type(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        return super().compile_extra(function)


class InlineCompiler(LeanCompiler):
    """That pipeline, stopped before it makes machine code or a wrapper for C."""

    _library_type = _IrOnlyLibrary

    def compile_extra(self, function: Callable[..., Any]) -> CompileResult:
        """Compile `function` to IR, and register it so that other compiled code can call it."""
        self.state.flags.no_compile = True
        self.state.flags.no_cfunc_wrapper = True
        # Numba looks a function up by its entry point, which must be a builtin that no other function has.
        # This one is never called.
        unique_builtin = object().__sizeof__
        result = super().compile_extra(function)._replace(entry_point=unique_builtin)
        result.target_context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result
