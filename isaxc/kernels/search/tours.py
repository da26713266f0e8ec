"""Moves that rearrange a stretch of a line, and so change only a few of its neighbours."""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from isaxc.kernels.common.noise import noise, uniform_below
from isaxc.kernels.sampling.conditionals import Temperature
from isaxc.kernels.sampling.moves.metropolis import Assess, Codes, metropolis
from isaxc.kernels.search.annealing import FROZEN

REARRANGEMENTS = 8  # for each site, in a sweep
MOST_UNCHECKED = 2**22  # moves times sites, so that a sweep of a long line stays short
MOST_CHECKED = 2**17  # the same, for moves that each count the violations


def rearrange(
    key: Array, stream: int, codes: Codes, chain: Array, temperature: Temperature, name: str, assess: Assess
) -> Codes:
    """Reverses a stretch, or takes up to three sites from one of its ends to the other."""
    length = codes[name].shape[1]
    places = jnp.arange(length, dtype=jnp.int32)

    def move(assess: Assess, number: Array, current: Any) -> Any:
        ends, (verdict, kind) = (noise(key, stream + k, number, chain[:, None]) for k in range(2))
        a, b = (uniform_below(word, length) for word in ends)
        first, last = jnp.minimum(a, b), jnp.maximum(a, b)
        shift = uniform_below(kind, 13) - 3
        rotated = first + (places - first + shift) % (last - first + 1)
        sources = jnp.where(
            (first <= places) & (places <= last), jnp.where(shift > 3, first + last - places, rotated), places
        )
        proposal = current[0] | {name: jnp.take_along_axis(current[0][name], sources, axis=1)}
        return metropolis(verdict[:, 0], temperature, current, proposal, assess)

    def moved(assess: Assess, most_work: int) -> Any:
        count = jnp.where(temperature.beta.min() < FROZEN, min(REARRANGEMENTS * length, max(most_work // length, 1)), 0)
        return lax.fori_loop(0, count, partial(move, assess), (codes, score, violations))[0]

    # Counting violations is most of a move's cost, and these moves change none unless there are further rules.
    score, violations = assess(codes)
    unchecked = moved(lambda proposal: (assess(proposal)[0], violations), MOST_UNCHECKED)
    is_safe = (assess(unchecked)[1] == violations).all()
    found: Codes = lax.cond(is_safe, lambda: unchecked, lambda: moved(assess, MOST_CHECKED))
    return found
