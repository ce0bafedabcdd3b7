"""Numba's compiler, less the work that this project's code does not need. That halves the first start.

Left alone, Numba optimises every function together with all that it calls, and makes machine code of it.
The kernel is a dozen calls deep, so most of that would be done again and again. Here LLVM works once for
each function that Python calls.

Compiled code may use no closures and no negative indices. With bounds checks on, such an index raises.
Its integers wrap round.
"""

import gc
from typing import Any, ClassVar

import llvmlite.binding as llvm
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags
from numba.core.compiler_machinery import register_pass

from adindex.core.index.jit.lowering import ShortLowering, signature_of_simple_call

_UNNEEDED_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _InnerLibrary(_Library):
    """One function's own code, which never runs until a caller has linked it in."""

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> "_InnerLibrary":
        return self

    def set_env(self, name: str, environment: Any) -> None:
        """Numba calls this on `codegen`, to store a pointer in machine code."""


class _OuterLibrary(_Library):
    def finalize(self) -> None:
        # The linker leaves out what nothing calls yet, so callers must come before their callees.
        self._linking_libraries = list(reversed(_callees_first(self, {})))
        self._own = {
            function.name for function in self._final_module.functions if not function.is_declaration
        }
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.name not in self._own:
                function.linkage = llvm.Linkage.internal
        # The loops are short, and vectors or unrolling would only lengthen them.
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


def _callees_first(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    for callee in library._linking_libraries:
        if callee not in found:
            if isinstance(callee, _InnerLibrary):
                _callees_first(callee, found)
            found[callee] = None
    return found


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.BaseNativeLowering):  # type: ignore[misc]
    _name = "adindex_lowering"
    lowering_class = ShortLowering


class _Flags(Flags):  # type: ignore[misc]
    """Numba compares these at every operator, and its own way takes a sixth of all the time."""

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Flags) and self._values == other._values


class _Typing:
    """A typing context that remembers what operators, built-ins and attributes give for each type."""

    _resolved: ClassVar[dict[Any, Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, names: Any) -> Any:
        module = getattr(getattr(function, "typing_key", None), "__module__", None)
        if names or module not in ("_operator", "builtins"):
            return self._context.resolve_function_type(function, arguments, names)
        return self._once(self._signature_of, function, *arguments)

    def resolve_getattr(self, owner: Any, name: str) -> Any:
        return self._once(self._context.resolve_getattr, owner, name)

    def resolve_setitem(self, target: Any, index: Any, value: Any) -> Any:
        return self._once(self._context.resolve_setitem, target, index, value)

    def resolve_static_getitem(self, value: Any, index: Any) -> Any:
        resolve = self._context.resolve_static_getitem
        return self._once(resolve, value, index) if type(index) in (int, str) else resolve(value, index)

    def _signature_of(self, function: Any, *arguments: Any) -> Any:
        simple = signature_of_simple_call(self._context, function, arguments)
        return simple or self._context.resolve_function_type(function, arguments, {})

    def _once(self, resolve: Any, *arguments: Any) -> Any:
        if (key := (resolve.__name__, *arguments)) not in self._resolved:
            self._resolved[key] = resolve(*arguments)
        return self._resolved[key]


class InnerCompiler(Compiler):  # type: ignore[misc]
    library_class: type[_Library] = _InnerLibrary

    def define_pipelines(self) -> list[Any]:
        [pipeline] = super().define_pipelines()
        # That one marks where each variable dies, which matters only to counts of references.
        unneeded = (
            _UNNEEDED_PASSES if self.state.flags.nrt else (*_UNNEEDED_PASSES, typed_passes.IRLegalization)
        )
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step not in unneeded
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        self.state.flags, self.state.typingctx = _Flags(self.state.flags), _Typing(self.state.typingctx)
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class OuterCompiler(InnerCompiler):
    """For functions that Python calls."""

    library_class = _OuterLibrary

    def compile_extra(self, function: Any) -> Any:
        was_collecting = gc.isenabled()
        gc.disable()  # Compiling makes millions of objects, and keeps most of them.
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()
