"""Many sweeps in one call, measuring along the way."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from isaxc.kernels.common.variables import Variable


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


def sample_chains(
    cycle: Callable[[Array, Array, Any], Any],
    measure: Callable[[Any], Any],
    values_of: Callable[[Any], Any],
    counted: Mapping[str, Variable],
    key: Array,
    state: Any,
    run: SweepRange,
    draws: int,
) -> tuple[Any, Any, Any]:
    """All measurements, the marginals of the `counted` variables, and [chains, draws, ...] values.

    The sweeps before `run` are its warm-up, and the draws are evenly spaced over it.
    """
    sweeps, stops = run.stop - run.start, max(draws, 1)

    def shares(state: Any) -> dict[str, Array]:
        values = values_of(state)
        return {name: (values[name][..., None] == jnp.asarray(v.values)).mean(0, float) for name, v in counted.items()}

    def until(carry: tuple[Any, Any, Any], stop: Array) -> tuple[tuple[Any, Any, Any], Any]:
        start, state, seen = carry
        taken = jnp.maximum(start - run.start, 0) // run.thin

        def observe(number: Array, state: Any, seen: Any) -> Any:
            series = jax.tree.map(lambda rows, row: rows.at[taken + number].set(row), seen[0], measure(state))
            return series, jax.tree.map(jnp.add, seen[1], shares(state))

        part = SweepRange(start, stop, run.first_measured + taken * run.thin, run.thin)
        state, seen = run_sweeps(cycle, observe, key, part, state, seen)
        return (stop, state, seen), values_of(state)

    series = jax.tree.map(lambda row: jnp.zeros((sweeps // run.thin, *row.shape)), jax.eval_shape(measure, state))
    first = (0, state, (series, jax.tree.map(jnp.zeros_like, shares(state))))
    (_, _, (series, totals)), kept = lax.scan(until, first, run.start + jnp.arange(1, stops + 1) * sweeps // stops)
    return (
        {name: lax.collapse(rows, 0, 2) for name, rows in series.items()},
        {name: total / (sweeps // run.thin) for name, total in totals.items()},
        {name: array.swapaxes(0, 1) for name, array in kept.items()},
    )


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
