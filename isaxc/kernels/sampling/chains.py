"""Many sweeps in one call, measuring along the way."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax


class SweepRange(NamedTuple):
    """Sweeps `start` to `stop` - 1. Measurements follow sweep `first_measured` and every `thin`-th one on."""

    start: Any
    stop: Any
    first_measured: Any
    thin: Any


def run_sweeps(
    cycle: Callable[[Array, Array, Any], Any],
    observe: Callable[[Array, Any, Any], Any],
    key: Array,
    sweeps: SweepRange,
    state: Any,
    seen: Any,
) -> tuple[Any, Any]:
    """The state after some sweeps, and `seen` as `observe(number, state, seen)` has updated it.

    All lengths are run-time values, so one compilation serves a whole run.
    """

    def until_measured(carry: tuple[Array, Array, Any, Any]) -> tuple[Array, Array, Any, Any]:
        start, number, state, seen = carry
        due = sweeps.first_measured + number * sweeps.thin + 1
        stop = jnp.minimum(due, sweeps.stop)
        state = lax.fori_loop(start, stop, lambda sweep, state: cycle(key, sweep, state), state)
        # A loop of no turns or one updates `seen` in place, which a conditional does not.
        seen = lax.fori_loop(number, number + (stop == due), lambda number, seen: observe(number, state, seen), seen)
        return stop, number + 1, state, seen

    start = jnp.asarray(sweeps.start)
    return lax.while_loop(
        lambda carry: carry[0] < sweeps.stop, until_measured, (start, jnp.zeros_like(start), state, seen)
    )[2:]


def now_and_then(period: int, sweep: Array, move: Callable[[Any], Any], state: Any) -> Any:
    """A move after every `period`-th sweep."""
    if period == 1:
        return move(state)
    return lax.fori_loop(0, jnp.int32(sweep % period == period - 1), lambda _, state: move(state), state)


def empty_counts(stored: Any, size: int) -> Any:
    return jax.tree.map(lambda codes: jnp.zeros((size - 1, *codes.shape), jnp.int32), stored)


def count_values(counts: Mapping[str, Any], state: Mapping[str, Any]) -> dict[str, Any]:
    """Adds a state to counts of the codes from 1 up, which are each array's first axis."""

    def add(count: Array, codes: Array) -> Array:
        return count + (codes == jnp.arange(1, len(count) + 1, dtype=codes.dtype).reshape(-1, *[1] * codes.ndim))

    return {name: jax.tree.map(add, count, state[name]) for name, count in counts.items()}


def halves(values: Mapping[str, Array]) -> tuple[dict[str, Array], dict[str, Array]]:
    """The chains that are measured, and their twins."""
    first, second = ({name: jnp.split(array, 2)[k] for name, array in values.items()} for k in range(2))
    return first, second
