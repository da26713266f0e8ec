"""How the native loops are compiled. numba would optimise each function again within every one of its callers, which
takes several times as long as optimising them all together once."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
from numba.core import cgutils, codegen, compiler, registry, types
from numba.extending import intrinsic


class Unoptimised(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def native[F: Callable[..., Any]](function: F, is_inlined: bool = False) -> F:
    """A function that only compiled code can call. It allocates nothing, and all its integers have 64 bits.

    Unless it is inlined, no two of its arguments may share memory, which lets fields stay in registers.
    """
    target, flags = registry.cpu_target, compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.error_model, flags.forceinline, flags.noalias = "numpy", is_inlined, not is_inlined

    @cache
    def compile_for(*kinds: Any) -> Any:
        library = Unoptimised(target.target_context.codegen(), function.__name__)
        return compiler.compile_extra(
            target.typing_context, target.target_context, function, kinds, None, flags, {}, library
        )

    def typed(_: Any, *given: Any) -> Any:
        found = compile_for(
            *(types.int64 if isinstance(each, types.Integer) else types.unliteral(each) for each in given)
        )

        def call(context: Any, builder: Any, _: Any, values: Any) -> Any:
            context.add_linking_libs([found.library])
            return context.call_internal(
                builder, found.fndesc, found.signature, cgutils.unpack_tuple(builder, values[0])
            )

        return found.signature.return_type(types.StarArgTuple(found.signature.args)), call

    return intrinsic(typed)


inlined = partial(native, is_inlined=True)


def compiled(function: Callable[[int], int], cached: bool = False) -> Any:
    """A C function of one address, which runs without the GIL."""
    return numba.cfunc("int64(int64)", cache=cached, _nrt=False, error_model="numpy")(function)
