"""Sweeps as the temperature falls, which remember each chain's best legal state."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from isaxc.kernels.common.noise import Noise, uniform
from isaxc.kernels.common.variables import CLAMPED, PART, THRESHOLDS, positions_of
from isaxc.kernels.sampling.conditionals import Bernoulli, Categorical, Temperature
from isaxc.kernels.search.cooling import STAGE_SWEEPS, Pool, Probe, adapted_penalties, first_penalties

FROZEN = 1e20  # at this beta a site changes only to gain


class AnnealSegment(NamedTuple):
    """`count` sweeps from number `first`, at `betas`. Scores are looked at every `period` sweeps, and at the end."""

    first: Any
    count: Any
    period: Any
    betas: Any
    least_betas: Any  # each chain is never hotter than its own
    penalties: Any  # what a violation costs each chain


class Found(NamedTuple):
    """Some states, with each chain's score and violations."""

    state: Any
    score: Array
    violations: Array


def search_step(given: Bernoulli | Categorical, own: Array, temperature: Temperature, words: Noise) -> Array:
    """A site's next code. Metropolis's rule moves a two-valued site more often than a fresh draw would."""
    is_frozen = temperature.beta >= FROZEN
    if isinstance(given, Bernoulli):
        gain = jnp.where(own == 1, -given.log_odds, given.log_odds)
        return jnp.where(gain > jnp.where(is_frozen, 0, jnp.log(uniform(words[0]))), 1 + given.low - own, own)
    values = jnp.arange(len(given.logits), dtype=jnp.int32).reshape(-1, *[1] * own.ndim)
    is_best = given.logits == given.logits.max(axis=0)
    best = jnp.where((is_best & (values == positions_of(own))).any(axis=0), own, (is_best * values).max(axis=0))
    return jnp.where(is_frozen, best, given.draw(words))


def by_chain(chosen: Array, new: Any, old: Any, axis: int) -> Any:
    """`new` for the chosen chains and `old` for the rest. The chains are each array's first axis, or its last."""
    return jax.tree.map(lambda a, b: jnp.where(chosen.reshape(-1, *[1] * (a.ndim - 1) * (axis == 0)), a, b), new, old)


def cool(
    cycle: Callable[..., Any],
    assess: Callable[[Any], Any],
    axis: int,
    key: Array,
    segment: AnnealSegment,
    now: Found,
    best: Found,
) -> tuple[Found, Found]:
    """The chains after a segment, and their best states. Fewer violations are better, and then a higher score."""

    def sweep(k: Array, state: Any) -> Any:
        beta = jnp.maximum(segment.betas[k], segment.least_betas)
        temperature = Temperature(beta, jnp.where(beta >= FROZEN, jnp.inf, beta * segment.penalties))
        return cycle(key, segment.first + k, state, temperature=temperature)

    def one_period(number: Array, carry: tuple[Found, Found]) -> tuple[Found, Found]:
        (now, best), start = carry, number * segment.period
        state = lax.fori_loop(start, jnp.minimum(start + segment.period, segment.count), sweep, now.state)
        now = Found(state, *assess(state))
        # A NaN counts as better, so that it is kept and reported.
        higher = (now.violations == best.violations) & ~(now.score <= best.score) & ~jnp.isnan(best.score)
        seen = now._replace(state={name: state[name] for name in best.state})
        return now, by_chain((now.violations < best.violations) | higher, seen, best, axis)

    cooled: tuple[Found, Found] = lax.fori_loop(
        0, jnp.maximum(-(-segment.count // segment.period), 1), one_period, (now, best)
    )
    return cooled


def nothing_found(state: Any, whole: bool = True) -> Found:
    """Unless `whole`, without the tables that a state carries, which are the same in all of a chain's states."""
    kept = {name: part for name, part in state.items() if whole or name not in (CLAMPED, PART, THRESHOLDS)}
    return Found(kept, *(jnp.full(state["chain"].shape, worst, float) for worst in (-jnp.inf, jnp.inf)))


def anneal_once(
    advance: Callable[[AnnealSegment, Found, Found], tuple[Found, Found]],
    codes_of: Callable[[Any], Any],
    scattered: Any,
    start: Any,
    sweeps: int,
    warmup: int,
    schedule: Any,
    random: np.random.Generator,
) -> Found:
    """Each chain's best state over one anneal, polished. `advance` is `cool` for one program and key.

    Up to `warmup` sweeps from the random states `scattered` measure the penalties and the default schedule.
    """
    done, zeros = 0, np.zeros(len(start["chain"]))

    def run(state: Any, betas: Any, penalties: Any = zeros, best: Found | None = None) -> tuple[Found, Found]:
        nonlocal done
        padded = np.pad(np.array(betas, float), (0, max(sweeps, STAGE_SWEEPS) - len(betas)))  # so it compiles once
        segment, done = AnnealSegment(done, len(betas), 4, padded, zeros, penalties), done + len(betas)
        return advance(segment, nothing_found(state), best or nothing_found(state, whole=False))

    def as_pool(found: Found) -> Pool:
        return Pool(*jax.device_get((codes_of(found.state), found.score, found.violations)))

    now, best = run(scattered, [])[0], run(start, [])[1]

    def stage(beta: float) -> Pool | None:
        nonlocal now, best
        if done >= warmup:
            return None
        now, best = run(now.state, [beta] * min(max(warmup // 64, 1), STAGE_SWEEPS), penalties, best)
        return as_pool(now)

    hot = as_pool(now)
    sites = sum(codes[0].size for codes in hot.codes.values())
    penalties = first_penalties(hot.score, sites)
    probe = Probe(hot, penalties, sites, stage, lambda: False)
    ended, shares = probe.freeze(), np.linspace(0, 1, sweeps)
    if schedule is None:
        state, betas = scattered, probe.cooling().at(shares)
    else:
        state, betas = start, np.interp(shares, np.linspace(0, 1, len(schedule)), schedule)
    best = run(state, betas, adapted_penalties(penalties, ended, 1, random), best)[1]
    while True:
        before, best = best, run(start | best.state, [FROZEN], zeros, best)[1]
        if all(map(partial(np.array_equal, equal_nan=True), before[1:], best[1:], strict=True)):
            return best
