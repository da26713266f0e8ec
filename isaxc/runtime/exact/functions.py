"""The functions of a contraction's program, in float64. Their text runs on NumPy where their arrays are small."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
lazy import jax

from isaxc.analysis.exact.plan import ExactPlan
from isaxc.analysis.terms.observables import observables
from isaxc.backend.emit import Emitted
from isaxc.backend.library import definitions_reached
from isaxc.kernels.exact.contraction import Factors
from isaxc.model.expr import volume, walk
from isaxc.runtime.exact.numpy_arrays import Array, Functions, Primitives, as_array, plain
from isaxc.runtime.program import call, program_inputs

MOST_ENTRIES, MOST_MEASURED = 2**20, 2**22  # numbers in one array, past which XLA repays its start
NEEDS_JAX = re.compile(r"\bjax\.|\blax\.(?!scan\b|stop_gradient\b)|\bjnp\.\w+\.")


def log_weights(plan: ExactPlan, emitted: Emitted, name: str) -> Factors:
    """From the program's `factors` or `weights`."""
    network = plan.network
    choices = max((math.prod(table.sizes) for table in network.tables), default=1)
    size = max(_widest(plan) * max(choices, network.numbering.widest), network.numbers)
    return Factors(*map(plain, _called(emitted, name, size <= MOST_ENTRIES)))


def of_assignments(plan: ExactPlan, emitted: Emitted, name: str, values: Mapping[str, np.ndarray]) -> Any:
    """The program's `score` or `measure`, as NumPy's arrays."""
    is_small = len(next(iter(values.values()))) * max(_widest(plan), plan.model.site_count) <= MOST_MEASURED
    found = _called(emitted, name, is_small, values)
    return {key: np.asarray(part) for key, part in found.items()} if isinstance(found, dict) else np.asarray(found)


def variables_of(emitted: Emitted) -> Any:
    return _on_numpy(emitted.logic, "VARIABLES")


def _widest(plan: ExactPlan) -> int:
    """The most combinations of indices in any part of the model."""
    roots = [*(part for term in plan.terms for part in (term.mask, term.body)), *observables(plan.model)]
    boxes = [*(term.axes for term in plan.terms), *(part.free for part in walk(*roots, into_arrays=True))]
    return max(map(volume, boxes), default=1)


def _called(emitted: Emitted, name: str, is_small: bool, *arguments: Mapping[str, Any]) -> Any:
    if is_small and (function := _on_numpy(emitted.logic, name)):
        given = (*arguments, program_inputs(emitted))
        with np.errstate(all="ignore"):
            return function(*({key: as_array(part) for key, part in each.items()} for each in given))
    with jax.enable_x64(True):
        return call(emitted, name, *arguments)


@lru_cache(maxsize=64)
def _on_numpy(logic: str, name: str) -> Any:
    """A definition of a program, or None if it needs more of JAX than `numpy_arrays` has."""
    jnp = Functions()
    given = {"jnp": jnp, "lax": Primitives, "Array": Array, "namespace": lambda _: jnp, "inputs_for": dict}
    definitions, imports = definitions_reached(logic, name, without=given)
    source = "\n".join([*(line for line in imports if not re.match(r"\w+ jax\b", line)), *definitions])
    if NEEDS_JAX.search(source):
        return None
    exec(compile(source, "<isaxc program>", "exec"), scope := dict[str, Any](given))
    return scope[name]
