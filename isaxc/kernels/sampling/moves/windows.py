"""Windows of a line, redrawn by forward filtering and backward sampling."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from isaxc.kernels.common.noise import noise, uniform
from isaxc.kernels.common.variables import Variable, encode, positions_of
from isaxc.kernels.sampling.conditionals import Temperature
from isaxc.kernels.sampling.moves.metropolis import Assess, Codes, metropolis, shared_choice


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
    temperature: Temperature,
    name: str,
    variable: Variable,
    lines: Lines,
    assess: Assess,
) -> Codes:
    """Redraws stretches of a line, from two sites to all of it, by contracting the chain model."""
    (count, length), size, chains = lines.sites.shape, len(variable.values), jnp.arange(len(chain))

    def tempered_logs(logs: Array) -> Array:
        return jnp.where(logs[..., None] == -jnp.inf, -jnp.inf, jnp.nan_to_num(logs)[..., None] * temperature.beta)

    pairs, steps = tempered_logs(lines.pairs), jnp.arange(length)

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
        fields = jnp.where(is_open, tempered_logs(lines.fields[sites]), -jnp.inf)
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
        return metropolis(
            noise(key, stream, number, chain)[0], temperature, current, proposal, assess, ways[0] - ways[1]
        )

    moved: Codes = lax.fori_loop(0, min(4 * count, 32), move, (codes, *assess(codes)))[0]
    return moved
