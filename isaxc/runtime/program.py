"""Emitted source as a live module."""

import hashlib
import linecache
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from types import ModuleType
from typing import Any

lazy import jax
lazy import jax.numpy as jnp

from isaxc.backend.emit import Emitted
from isaxc.compilation import Method
from isaxc.diagnostics import UsageError
from isaxc.kernels.common.variables import scatter_values
from isaxc.model.externs import BY_HANDLE
lazy from isaxc.kernels.common.compiling import xla_options
lazy from isaxc.output.notebook import Explanation
lazy from isaxc.runtime.native import compiled_loops


def load_module(source: str, defaults: Callable[[], dict[str, Any]]) -> ModuleType:
    """`defaults` stands in for the program's own, which would read `arrays.npz`."""
    name = f"<isaxc program {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)  # for tracebacks
    module = ModuleType("program")
    exec(compile(source, name, "exec"), vars(module))
    vars(module).update(defaults=defaults, extern_function=lambda _, handle: BY_HANDLE[handle], ParamsError=UsageError)
    vars(module)["compiled_loops"] = partial(compiled_loops, source)
    return module


@lru_cache(maxsize=32)
def shared_module(logic: str) -> Any:
    """For callers that pass every input themselves, so that one compilation serves every value of them.

    It keeps one of the `contracts`.
    """
    module = load_module(logic, dict)
    vars(module)["inputs_for"] = partial(jax.tree.map, jnp.asarray)
    vars(module)["extern_function"] = lambda _, handle: BY_HANDLE[handle].or_nan  # see `Model.raise_extern_failure`
    return module


def jitted(logic: str, function: str | Callable[..., Any], *donated: str, barriers: bool = True, **fixed: Any) -> Any:
    """A program's own function, by name, or one whose first argument is the program."""
    return _jitted(logic, function, donated, frozendict(xla_options(barriers)), **fixed)


@lru_cache(maxsize=256)
def _jitted(logic: str, function: Any, donated: tuple[str, ...], options: Mapping[str, Any], /, **fixed: Any) -> Any:
    program = shared_module(logic)
    bound = getattr(program, function) if isinstance(function, str) else partial(function, program, **fixed)
    return jax.jit(bound, donate_argnames=donated, compiler_options=dict(options))


def _partly(program: ModuleType, *arguments: Any, name: str, without: str | None) -> Any:
    found = getattr(program, name)(*arguments)
    return {key: value for key, value in found.items() if key != without} if without else found


def program_inputs(emitted: Emitted) -> dict[str, Any]:
    """What a contraction's weights are made of. Its schedule is no part of that."""
    return {key: value for key, value in emitted.inputs.items() if ".steps" not in key}


def call(emitted: Emitted, name: str, *arguments: Any, without: str | None = None) -> Any:
    """A compiled function of a contraction's program. The entry `without` of its result is not worked out."""
    found = jitted(emitted.logic, _partly, barriers=False, name=name, without=without)(
        *arguments, program_inputs(emitted)
    )
    for extern in emitted.externs.values():
        jax.block_until_ready(found)
        extern.raise_failure()
    return found


def own_module(emitted: Emitted) -> ModuleType:
    return load_module(emitted.source, lambda: emitted.defaults)


class Program:
    """The emitted module. Its functions are this object's attributes, and they are pure JAX."""

    def __init__(
        self, emitted: Emitted, plan: object, method: Method[Any] | None = None, explain: Callable[[], str] = str
    ) -> None:
        self._method, self._explain = method, explain
        self.source, self.plan = emitted.source, plan
        self.module = own_module(emitted)
        self.params: dict[str, Any] = {name: value.copy() for name, value in self.module.default_params().items()}

    def values(self, state: Any) -> dict[str, Any]:
        """Each variable's values in a sampler's state, as a [chains, *shape] array."""
        return scatter_values(vars(self.module).get("GATHERED", {}), self.module.values_of(state, {}))

    @cached_property
    def blocks(self) -> dict[str, Any]:
        """A sampler's updates by name: `s` for that variable, and `s.0`, `s.1`, ... for its colours."""
        if not (self._method and (found := self._method.blocks(self.plan, self.module))):
            raise UsageError("only a sampler at one temperature has blocks", None, 'compile with method="gibbs"')
        return found

    def _repr_html_(self) -> str:
        return Explanation(self._explain())._repr_html_()

    def __getattr__(self, name: str) -> Any:
        module, method = vars(self).get("module"), vars(self).get("_method")
        if method and not hasattr(module, name) and (why := method.why_missing(self.plan, name)):
            raise AttributeError(why)
        return getattr(module, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *vars(self.module)]
