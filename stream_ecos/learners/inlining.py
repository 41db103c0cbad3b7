"""Functions that exist only inside the compiled code that calls them.

numba would optimise each one and make machine code for it, and again for each caller up the chain. Here
that is done once, for the outermost function, which nearly halves the time.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.extending import intrinsic

OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
"""For the outermost function."""


class _ForLinkingOnly(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles a function that allocates nothing, raises nothing and is inlined into the kernels that call it."""

    @functools.cache
    def compiled(*arguments: Any) -> Any:
        flags: Any = compiler.Flags()
        target = cpu_target.target_context
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
        flags.nrt, flags.error_model = False, "numpy"
        library = _ForLinkingOnly(target.codegen(), function.__qualname__)
        with ConfigStack().enter(flags):
            return compiler.compile_extra(
                cpu_target.typing_context, target, function, arguments, None, flags, {}, library
            )

    @functools.wraps(function)
    def call(_: Any, *arguments: Any) -> Any:
        result = compiled(*map(types.unliteral, arguments))

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.add_linking_libs([result.library])
            return context.call_internal_no_propagate(builder, result.fndesc, signature, values)[1]

        return result.signature, emit

    own = inspect.signature(function)
    context = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    call.__signature__ = own.replace(parameters=[context, *own.parameters.values()])  # type: ignore[attr-defined]
    return intrinsic(call)
