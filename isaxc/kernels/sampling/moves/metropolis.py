"""Moves beyond redrawing one site: pairs, windows of a line, and flips of everything.

Each picks its sites without looking at the state, and is accepted by Metropolis's rule on the same path as the
rest: beta times the score, less strictness times the violations.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from isaxc.kernels.common.noise import noise, uniform, uniform_below
from isaxc.kernels.common.variables import Variable, encode, positions_of
from isaxc.kernels.sampling.conditionals import Heat, penalty
from isaxc.kernels.sampling.graph import Group, Tile, through_part

IDLE = 2**28  # a random word below this passes a move over
Codes = dict[str, Array]
Strain = Callable[[Codes], tuple[Array, Array]]  # each chain's score and violations


def accepted(word: Array, gain: Array, strictness: Array, violations: Array) -> Array:
    """Metropolis's rule. A gain of NaN or -inf, as from a value that a site may never take, is refused."""
    return jnp.log(uniform(word, 31)) < gain - penalty(strictness, violations)


def shared_choice(key: Array, stream: int, number: Array, count: Array | int, word: int = 0) -> Array:
    """A random number below `count` that all chains share, so that they can read the same sites."""
    return uniform_below(noise(key, stream, number, jnp.uint32(2**32 - 1))[word], count)


class Partners(NamedTuple):
    """The sites of each term of some rules, as numbers of tiles. For each: where its term's sites start and end."""

    members: Array
    starts: Array
    stops: Array


def redraw_pairs(
    key: Array,
    stream: int,
    state: dict[str, Any],
    heat: Heat,
    conditional: Callable[..., Any],
    tables: Any,
    group: Group,
    name: str,
    variable: Variable,
    partners: Partners,
) -> dict[str, Any]:
    """Changes two sites of one rule at once: swaps them, moves an amount between them, or shifts each at random."""
    size, chain = len(variable.values), state["chain"]
    soft, rules = Heat(heat.beta, 0 * heat.beta), Heat(0 * heat.beta, 0 * heat.beta + 1)

    def tile_of(arrays: Group, state: dict[str, Any]) -> tuple[Tile, Array]:
        tile = Tile(arrays, state, name, {})
        return tile, positions_of(tile.own)

    def change(tile: Tile, old: Array, new: Array) -> tuple[Tile, Array, Array]:
        """What a site's change adds to the heated score and to the violations."""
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
        passes = accepted(verdict, gain + more_gain, heat.strictness, violations + more_violations)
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


def metropolis(
    word: Array, heat: Heat, old: tuple[Codes, Array, Array], codes: Codes, strain: Strain, bias: Any = 0
) -> tuple[Codes, Array, Array]:
    """The codes, score and violations of each chain after a proposal of whole new codes."""
    new = (codes, *strain(codes))
    # A chain that is not yet legal takes any step towards it, which a proposal may have no way to take back.
    relieved = (heat.strictness == jnp.inf) & (new[2] < old[2])
    taken = (accepted(word, heat.beta * (new[1] - old[1]) + bias, heat.strictness, new[2] - old[2]) | relieved) & (
        new[2] < jnp.inf
    )
    kept: tuple[Codes, Array, Array] = jax.tree.map(
        lambda a, b: jnp.where(taken.reshape(-1, *[1] * (a.ndim - 1)), a, b), new, old
    )
    return kept


def relabel(
    key: Array,
    stream: int,
    codes: Codes,
    chain: Array,
    heat: Heat,
    variables: Mapping[str, Variable],
    observed: Mapping[str, Any],
    strain: Strain,
) -> Codes:
    """Exchanges two values at every free site: in all variables, or in each with probability one half."""
    (first, second), (verdict, kind) = (noise(key, stream, jnp.uint32(k), chain) for k in range(2))
    proposal = {}
    for k, (name, variable) in enumerate(variables.items()):
        size, shape, positions = len(variable.values), (-1, *[1] * len(variable.shape)), positions_of(codes[name])
        a = uniform_below(first, size)
        b = (a + 1 + uniform_below(second, max(size - 1, 1))) % size
        joins = ((kind & 1 == 1) | (kind >> (1 + k % 30) & 1 == 1)).reshape(shape) & (
            observed.get(f"{name}.observed", -1) < 0
        )
        a, b = a.reshape(shape), b.reshape(shape)
        proposal[name] = jnp.where(
            joins & ((positions == a) | (positions == b)), encode(variable, a + b - positions), codes[name]
        )
    return metropolis(verdict, heat, (codes, *strain(codes)), proposal, strain)[0]


class Lines(NamedTuple):
    """Lines of sites under patterns or forbidden neighbours, with a chain model that is near the true one."""

    sites: Array  # [lines, length]
    moves: Array  # [1 or length, states, values]; the automaton starts in state 0
    accepting: Array
    fields: Array  # [sites of the variable, values]
    pairs: Array  # [values, values]


def redraw_windows(
    key: Array,
    stream: int,
    codes: Codes,
    chain: Array,
    heat: Heat,
    name: str,
    variable: Variable,
    lines: Lines,
    strain: Strain,
) -> Codes:
    """Redraws stretches of a line, from two sites to all of it, by contracting the chain model."""
    (count, length), size, chains = lines.sites.shape, len(variable.values), jnp.arange(len(chain))

    def heated(logs: Array) -> Array:
        return jnp.where(logs[..., None] == -jnp.inf, -jnp.inf, jnp.nan_to_num(logs)[..., None] * heat.beta)

    pairs, steps = heated(lines.pairs), jnp.arange(length)

    def logits(at: Array, field: Array, after: Array) -> Array:
        """[states, previous values, values, chains]"""
        ahead = after[lines.moves[at % len(lines.moves)], jnp.arange(size)] + field
        return ahead[:, None] + jnp.where(at > 0, pairs, 0)

    def move(number: Array, current: tuple[Codes, Array, Array]) -> tuple[Codes, Array, Array]:
        sites, flat = lines.sites[shared_choice(key, stream, number, count)], current[0][name].reshape(len(chain), -1)
        width = jnp.minimum(2 << shared_choice(key, stream, number, max(length - 1, 1).bit_length(), 1), length)
        first = jnp.clip(shared_choice(key, stream + 1, number, length + width - 1) - width + 1, 0, length - width)
        old = positions_of(flat[:, sites]).T
        is_open = ((steps >= first) & (steps < first + width))[:, None, None] | (
            jnp.arange(size)[:, None] == old[:, None]
        )
        fields = jnp.where(is_open, heated(lines.fields[sites]), -jnp.inf)
        last = jnp.where(lines.accepting[:, None, None] != 0, jnp.zeros((size, len(chain)), fields.dtype), -jnp.inf)
        _, afters = lax.scan(
            lambda after, step: (jax.nn.logsumexp(logits(*step, after), axis=2), after),
            last,
            (steps, fields),
            reverse=True,
        )

        def walk(carry: tuple[Array, Array, Array], step: tuple[Array, ...]) -> tuple[Any, Array]:
            """Two walkers, along the old values and the new, each with the log probability of its way."""
            (states, previous, ways), (at, field, after, was) = carry, step
            options = jax.nn.log_softmax(logits(at, field, after)[states, previous, :, chains], axis=-1)
            gumbel = -jnp.log(
                -jnp.log(
                    uniform(noise(key, stream + 2, (number * length + at) * size + jnp.arange(size), chain[:, None])[0])
                )
            )
            values = jnp.stack([was, jnp.argmax(options[1] + gumbel, axis=-1).astype(was.dtype)])
            ways += jnp.take_along_axis(options, values[..., None], axis=-1)[..., 0]
            return (lines.moves[at % len(lines.moves), states, values].astype(was.dtype), values, ways), values[1]

        zeros = jnp.zeros((2, len(chain)), old.dtype)
        (_, _, ways), new = lax.scan(walk, (zeros, zeros, zeros.astype(fields.dtype)), (steps, fields, afters, old))
        new = jnp.where(jnp.isfinite(ways[1]), new, old)
        proposal = current[0] | {name: flat.at[:, sites].set(encode(variable, new.T)).reshape(current[0][name].shape)}
        return metropolis(noise(key, stream, number, chain)[0], heat, current, proposal, strain, ways[0] - ways[1])

    moved: Codes = lax.fori_loop(0, min(4 * count, 32), move, (codes, *strain(codes)))[0]
    return moved
