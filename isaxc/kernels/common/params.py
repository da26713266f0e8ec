"""A caller's `params`. What a program cannot honour is refused, also under `jit`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
lazy import jax
lazy import jax.numpy as jnp
lazy from jax import Array, lax

CHECKED = "params.checked"  # a key of inputs, which a program's functions pass to each other in place of `params`
FLOAT32_RANGE = 2.0**15  # float32 keeps a term to 0.4% beside a sum this many times as large

LegalTables = Sequence[tuple[Sequence[str], Array]]  # the variables of a term's sites, whose values are the last axes


class ParamsError(ValueError):
    """`params` holds something that this program was not compiled for."""


def as_inputs(defaults: Mapping[str, Any], params: Mapping[str, Any], tunable: Sequence[str]) -> Mapping[str, Any]:
    if CHECKED in params:
        return params
    if unknown := [name for name in params if name not in tunable]:
        raise ParamsError(
            f"`{unknown[0]}` is not among this program's params, {list(tunable)}: bind it and compile again"
        )
    inputs = {name: jnp.asarray(value) for name, value in {**defaults, **params}.items()}
    for name in params:
        if inputs[name].shape != np.shape(defaults[name]):
            raise ParamsError(f"`{name}` must have the shape {np.shape(defaults[name])}, not {inputs[name].shape}")
    return inputs | {CHECKED: ()}


def in_float64(step: Callable[[Any], Any], state: Any) -> Any:
    """Tables and sums over many sites need float64, whatever the caller's own precision is."""
    with jax.enable_x64(True):
        wide = jax.tree.map(lambda part: part.astype(float) if part.dtype == jnp.float32 else part, state)
        return jax.tree.map(lambda new, old: new.astype(old.dtype), step(wide), state)


def is_resolved(beta: Array, sizes: Sequence[tuple[int, Any]]) -> Array:
    """Whether float32 keeps the small terms beside the large ones, or need not.

    Each array of terms comes with how many of them one site can have, which is 0 for a field.
    """
    largest: Any = 0
    smallest: Any = jnp.inf
    for count, terms in sizes:
        size = jnp.where(terms == -jnp.inf, 0, jnp.abs(terms))
        largest = jnp.maximum(largest, count * size.max(initial=0))
        smallest = jnp.minimum(smallest, jnp.where(size > 0, size, jnp.inf).min(initial=jnp.inf))
    return jnp.logical_or(beta * largest <= FLOAT32_RANGE, largest <= FLOAT32_RANGE * smallest)


def forbids_alike(tables: LegalTables, planned: LegalTables) -> Array:
    return jnp.array([(own == other).all() for (_, own), (_, other) in zip(tables, planned, strict=True)]).all()


def stays_irreducible(tables: LegalTables, planned: LegalTables, beta: Array) -> Array:
    """Single-site moves join all legal assignments if each variable has a value that a site can always change to."""
    safe: dict[str, Array] = {}
    is_tied: dict[str, Array] = {}
    for names, legal in tables:
        for axis, name in enumerate(names, -len(names)):
            kept = jnp.moveaxis(legal | ~legal.any(axis=axis, keepdims=True), axis, 0)
            safe[name] = safe.get(name, True) & kept.reshape(len(kept), -1).all(axis=1)
            is_tied[name] = is_tied.get(name, False) | (~legal.all() & (len(names) > 1))
    has_safe_values = jnp.array([safe[name].any() | ~is_tied[name] for name in safe]).all()
    # Between two-valued sites a new 0 stands as a large penalty, which a beta near 0 would undo.
    return forbids_alike(tables, planned) | (has_safe_values & (beta >= 0.02))


def has_same_signs(inputs: Mapping[str, Array], planned: Mapping[str, Array], names: Sequence[str]) -> Array:
    return jnp.array([jnp.array_equal(jnp.sign(inputs[n]), jnp.sign(planned[n]), equal_nan=True) for n in names]).all()


def required(conditions: Mapping[str, Array], state: dict[str, Any]) -> dict[str, Any]:
    """The state, unless a condition fails. Each one's key says what is then wrong."""

    def refuse(holds: Any) -> np.uint32:
        if failed := [message for message, own in zip(conditions, holds, strict=True) if not own]:
            raise ParamsError(f"{failed[0]}: bind these values and compile again")
        return np.uint32(0)

    if not any(isinstance(holds, jax.core.Tracer) for holds in conditions.values()):
        refuse(conditions.values())
        return state
    # Under `vmap` a conditional would take both branches, and so call back at every sweep.
    everywhere: Any = jax.custom_batching.custom_vmap(lambda holds: holds)
    everywhere.def_vmap(lambda size, batched, holds: (everywhere(holds.all(axis=0)), False))
    holds = everywhere(lax.stop_gradient(jnp.stack(list(conditions.values()))))
    nothing = jnp.uint32(0)
    nothing = lax.cond(holds.all(), lambda: nothing, lambda: jax.pure_callback(refuse, nothing, holds))
    return state | {"chain": state["chain"] + nothing}  # so that the test is not optimised away
