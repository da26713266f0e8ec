"""Emitted source as a live module."""

from __future__ import annotations

import hashlib
import linecache
from collections.abc import Callable
from functools import lru_cache
from types import ModuleType
from typing import Any

from isaxc.backend.emit import Emitted
from isaxc.model.externs import BY_HANDLE


def load_module(source: str, defaults: Callable[[], dict[str, Any]]) -> ModuleType:
    """`defaults` stands in for the program's own, which would read `arrays.npz`."""
    name = f"<isaxc program {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)  # for tracebacks
    module = ModuleType("program")
    exec(compile(source, name, "exec"), vars(module))
    vars(module).update(defaults=defaults, extern_function=lambda _, handle: BY_HANDLE[handle])
    return module


@lru_cache(maxsize=32)
def shared_module(logic: str) -> ModuleType:
    """For callers that pass every input themselves, so that one compilation serves every value of them."""
    module = load_module(logic, dict)
    vars(module)["extern_function"] = lambda _, handle: BY_HANDLE[handle].or_nan  # see `externs.raise_failure`
    return module


class Program:
    """The emitted module. Its functions are this object's attributes, and they are pure JAX."""

    def __init__(self, emitted: Emitted, plan: object) -> None:
        self.source, self.plan = emitted.source, plan
        self.module = load_module(emitted.source, lambda: emitted.inputs)
        self.params: dict[str, Any] = {name: value.copy() for name, value in self.module.default_params().items()}

    def values(self, state: Any) -> dict[str, Any]:
        """Each variable's values in a sampler's state, as a [chains, *shape] array."""
        found: dict[str, Any] = self.module.values_of(state, {})
        return found

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("module"), name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *vars(self.module)]
