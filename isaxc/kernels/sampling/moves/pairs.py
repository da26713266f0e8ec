"""Pair moves, which keep a count, a parity or a permutation as no change of one site can."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from isaxc.kernels.common.noise import noise, uniform_below
from isaxc.kernels.common.variables import Variable, encode, positions_of
from isaxc.kernels.sampling.conditionals import Temperature
from isaxc.kernels.sampling.graph import Group, Tile, through_part
from isaxc.kernels.sampling.moves.metropolis import IDLE, accepted, shared_choice


class Partners(NamedTuple):
    """The sites of each term of some rules, as numbers of tiles. For each: where its term's sites start and end."""

    members: Array
    starts: Array
    stops: Array


def redraw_pairs(
    key: Array,
    stream: int,
    state: dict[str, Any],
    temperature: Temperature,
    conditional: Callable[..., Any],
    tables: Any,
    group: Group,
    name: str,
    variable: Variable,
    partners: Partners,
) -> dict[str, Any]:
    """Changes two sites of one rule at once: swaps them, moves an amount between them, or shifts each at random."""
    size, chain = len(variable.values), state["chain"]
    soft, rules = (
        Temperature(temperature.beta, 0 * temperature.beta),
        Temperature(0 * temperature.beta, 0 * temperature.beta + 1),
    )

    def tile_of(arrays: Group, state: dict[str, Any]) -> tuple[Tile, Array]:
        tile = Tile(arrays, state, name, {})
        return tile, positions_of(tile.own)

    def change(tile: Tile, old: Array, new: Array) -> tuple[Tile, Array, Array]:
        """What a site's change adds to beta times the score and to the violations."""
        if variable.is_binary:
            gain, relief = ((new - old) * conditional(tile, tables, each).log_odds for each in (soft, rules))
        else:
            tile = tile._replace(only=jnp.stack([old, new]))
            gain, relief = (jnp.diff(conditional(tile, tables, each).logits, axis=0)[0] for each in (soft, rules))
        return tile, gain, -relief

    def move(chosen: tuple[Any, ...], state: dict[str, Any]) -> dict[str, Any]:
        *pair, verdict, is_tried, swap, up, aside = chosen
        (first, a), (_, b) = (tile_of(arrays, state) for arrays in pair)
        new_a, new_b = jnp.where(swap, b, (a + up) % size), jnp.where(swap, a, (b + aside) % size)
        first, gain, violations = change(first, a, new_a)
        first, (a, b, new_a, new_b, gain, violations) = first.settle((a, b, new_a, new_b, gain, violations))
        second, _ = tile_of(pair[1], first.put(encode(variable, new_a)))
        second, more_gain, more_violations = change(second, b, new_b)
        passes = accepted(verdict, gain + more_gain, temperature.penalty, violations + more_violations)
        second, taken = second.settle(passes & is_tried)
        state = second.put(encode(variable, jnp.where(taken, new_b, b)))
        return first.after(new_a, state).put(encode(variable, jnp.where(taken, new_a, a)))

    numbers = jnp.arange(len(group["sites"]), dtype=jnp.uint32)
    entry = shared_choice(key, stream, numbers, len(partners.members))
    start, count = partners.starts[entry], (partners.stops - partners.starts)[entry]
    other = start + (entry - start + 1 + shared_choice(key, stream, numbers, count - 1, 1)) % count
    pairs = ({part: array[partners.members[at]] for part, array in group.items()} for at in (entry, other))
    (verdict, kind), steps = (noise(key, stream + k, numbers[:, None], chain) for k in range(2))
    up, aside = (1 + uniform_below(word, size - 1) for word in steps)
    # Now and then a move is passed over, or one that always succeeded would make the chain periodic.
    proposals = verdict, kind >= IDLE, (kind % 4 < 2) & (size > 2), up, jnp.where(kind % 4 == 2, size - up, aside)
    moved: dict[str, Any] = through_part(move, (*pairs, *proposals), state)
    return moved
