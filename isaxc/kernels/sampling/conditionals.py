"""The distribution of one site given all the others, and a draw from it.

The values that a site might take are always the first axis.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from isaxc.kernels.common.compiling import staged
from isaxc.kernels.common.expressions import add_up
from isaxc.kernels.common.noise import Noise, numerator, uniform, uniform_below

LOG2_E = 1.4426950408889634
MOST_UNROLLED_VALUES = 16


class Temperature(NamedTuple):
    """Where each chain is on the path: its log weight is `beta` * score - `penalty` * violations."""

    beta: Array
    penalty: Array


def penalise(penalty: Array, violations: Array) -> Array:
    return jnp.where(violations == 0, 0, penalty * violations)


class Scores(NamedTuple):
    """For each value of a site: the sum of its finite terms, and of its violations."""

    finite: Array
    broken: Array | None = None

    def plus(self, other: Scores) -> Scores:
        counts = [part.broken for part in (self, other) if part.broken is not None]
        return Scores(self.finite + other.finite, reduce(jnp.add, counts) if counts else None)


def split_scores(scores: Array, present: Array, gives: str) -> Scores:
    """Keeps -inf apart, since beta may be 0. NaN attracts the chain, so that the run meets and reports it.

    A term `gives` a finite "score", a "score or -inf", 0 or "-inf", or the size of a "violation".
    """
    if gives == "violation":
        return Scores(jnp.zeros_like(scores, jnp.float32), jnp.where(present, scores, 0))
    finite = jnp.where(present, jnp.nan_to_num(scores, nan=1e30, posinf=1e30, neginf=0), 0)
    return Scores(finite, None if gives == "score" else (present & (scores == -jnp.inf)).astype(jnp.float32))


def centred(table: Array, axes: int = 1) -> Array:
    """A table less its largest entry over the last axes, so that float32 keeps the differences."""
    top = jnp.max(table, axis=tuple(range(-axes, 0)), keepdims=True)
    return table - jnp.where(jnp.isfinite(top), top, 0)


def slope(table: Array, low: int) -> Array:
    """The field on a spin or a bit that has the same effect as a table of its two values."""
    return (table[..., 1] - table[..., 0]) / (1 - low)


def values_first(table: Array, rank: int) -> Array:
    """A centred table over the sites of `rank` axes and their values, with the values moved to the front."""
    return jnp.moveaxis(jnp.array(centred(table), ndmin=rank + 1), -1, 0)


def power_of_two(power: Array) -> Array:
    """To float32's precision, for powers from -126 to 127. It takes half the operations of `exp`."""
    power = power.astype(jnp.float32)
    # This sum keeps the nearest whole number in its last bits. A cast would also test for overflow and NaN.
    whole = (power + 1.5 * 2**23).view(jnp.int32) - 0x4B400000
    series = (0.0013264727, 0.0096715127, 0.055507337, 0.24022242, 0.69314698, 1.0)  # fitted to 2**x within 1/2 of 0
    fraction: Array = reduce(lambda total, term: total * (power - whole) + term, series[1:], jnp.float32(series[0]))
    return (fraction.view(jnp.int32) + (whole << 23)).view(jnp.float32)


def weight_of(logit: Array) -> Array:
    """`exp` from 0 down. What no random number could resolve is 0."""
    return jnp.where(logit > -64, power_of_two(logit * LOG2_E), 0)


class Bernoulli(NamedTuple):
    """A spin or a bit: 1 against `low`."""

    log_odds: Array
    low: int

    def draw(self, words: Noise) -> Array:
        # The rarer value is the one tested, because a probability near 1 has no digits left.
        point, odds = numerator(words[0], 31), power_of_two(jnp.minimum(jnp.abs(self.log_odds) * LOG2_E, 64))
        rare = point * odds + point < 2.0**31
        return jnp.where(rare != (self.log_odds > 1e-20), 1, self.low)  # less is beta = 0: see `bernoulli`


def bernoulli(temperature: Temperature, field: Array, low: int, scores: Scores | None = None) -> Bernoulli:
    """`field` multiplies the site's value. It is infinite where only one value is allowed."""
    if scores is not None:
        field += (scores.finite[1] - scores.finite[0]).astype(temperature.beta.dtype) / (1 - low)
    if scores is None or scores.broken is None:
        return Bernoulli(
            (1 - low) * jnp.maximum(temperature.beta, 1e-36) * field, low
        )  # infinity stays infinite at beta = 0
    pressure = penalise(temperature.penalty, (scores.broken[1] - scores.broken[0]).astype(temperature.beta.dtype))
    return Bernoulli(jnp.where(jnp.isinf(field), field, (1 - low) * temperature.beta * field - pressure), low)


def in_eights(array: Array, fill: float) -> Array:
    """[values, ...] as [groups, 8, ...]. XLA unrolls a reduction over 8, and so vectorises it over the sites."""
    if short := -len(array) % 8:
        array = jnp.concatenate([staged(array), jnp.full((short, *array.shape[1:]), fill, array.dtype)])
    return staged(array).reshape(-1, 8, *array.shape[1:])


def over_first(operation: Callable[[Array, Array], Array], array: Array, neutral: float) -> Array:
    while len(array) > MOST_UNROLLED_VALUES:
        array = staged(lax.reduce(in_eights(array, neutral), np.array(neutral, array.dtype), operation, (1,)))
    found: Array = reduce(operation, array)
    return found


def position_at(weights: Array | Sequence[Array], share: Array) -> tuple[Array, Array]:
    """Where a share of the total falls among weights laid end to end, and at what share of the weight there."""
    if len(weights) > MOST_UNROLLED_VALUES:
        groups = in_eights(jnp.asarray(weights), 0)
        group, share = staged(position_at(staged(groups.sum(axis=1)), share))
        numbers = jnp.arange(len(groups), dtype=jnp.int32).reshape(-1, *[1] * (groups.ndim - 1))
        place, share = position_at(staged(add_up(jnp.where(numbers == group, groups, 0), longest=8)), share)
        return 8 * group + place, share
    *ends, total = accumulate(weights)
    point = share * total
    position, low, high = jnp.zeros(point.shape, jnp.int32), 0 * total, total
    for end in ends:
        position, low = position + (point >= end), jnp.where(point >= end, end, low)
        high = jnp.where(point >= end, high, jnp.minimum(high, end))
    return position, jnp.minimum((point - low) / (high - low), 1 - 2.0**-23)


class Categorical(NamedTuple):
    logits: Array

    def draw(self, words: Noise) -> Array:
        logits = staged(self.logits)
        if len(logits) <= MOST_UNROLLED_VALUES:  # this is then one fused loop over the sites
            top = reduce(jnp.maximum, logits)
            return staged(position_at([weight_of(logit - top) for logit in logits], uniform(words[0]))[0])
        top, share = staged((over_first(lax.max, logits, -jnp.inf), uniform(words[0])))
        position = position_at(weight_of(logits - top), share)[0]
        return staged(jnp.minimum(position, len(logits) - 1))  # with no weight at all, it would be a pad


def categorical(temperature: Temperature, field: Array, scores: Scores | None = None) -> Categorical:
    """From an illegal start, a site takes one of the values that break the rules least."""
    barred = field == -jnp.inf
    if scores is not None:
        scores = staged(scores)
        field += (scores.finite - staged(over_first(lax.max, scores.finite, -jnp.inf))).astype(temperature.beta.dtype)
    logits = temperature.beta * field
    if scores is not None and scores.broken is not None:
        broken = jnp.where(barred, jnp.inf, scores.broken)
        least = staged(over_first(lax.min, broken, jnp.inf))
        logits -= penalise(temperature.penalty, (broken - least).astype(temperature.beta.dtype))
    return Categorical(jnp.where(barred, -jnp.inf, logits))


class Potts(NamedTuple):
    """A site whose terms only reward or punish agreement. A draw costs the same for any number of colours."""

    neighbours: Sequence[Array]
    couplings: Sequence[Array]  # times beta
    colours: int

    def draw_attractive(self, words: Noise) -> Array:
        """A colour's weight is 1, plus the excess that each of its neighbours adds to those before it."""
        factors = [jnp.exp(coupling) for coupling in self.couplings]
        weights = []
        for k, own in enumerate(self.neighbours):
            earlier = (
                jnp.where(other == own, factor, 1) for other, factor in zip(self.neighbours[:k], factors, strict=False)
            )
            weights.append(reduce(jnp.multiply, earlier, factors[k] - 1))
        return self._pick(words[0], jnp.float32(self.colours), uniform_below(words[1], self.colours), weights)

    def draw(self, words: Noise) -> Array:
        """Each neighbouring colour has its own weight, and all the other colours share one."""
        taken, logits = [], []
        for k, own in enumerate(self.neighbours):
            first = reduce(jnp.logical_and, (other != own for other in self.neighbours[:k]), jnp.ones_like(own, bool))
            agreeing = (
                jnp.where(other == own, j, 0) for other, j in zip(self.neighbours[k:], self.couplings[k:], strict=True)
            )
            taken.append(jnp.where(first, own.astype(jnp.int32), self.colours))
            logits.append(jnp.where(first, reduce(jnp.add, agreeing), -jnp.inf))
        spare = self.colours - sum(colour < self.colours for colour in taken)
        unused = jnp.where(spare > 0, 0, -jnp.inf)
        top = reduce(jnp.maximum, logits, unused)
        apart = rank = uniform_below(words[1], spare)
        for _ in taken:  # step over the colours that are taken
            apart = rank + sum(colour <= apart for colour in taken)
        return self._pick(words[0], spare * jnp.exp(unused - top), apart, [jnp.exp(logit - top) for logit in logits])

    def _pick(self, word: Array, other_weight: Array, other: Array, weights: Sequence[Array]) -> Array:
        *ends, total = accumulate(weights, initial=other_weight)
        point, colour = uniform(word) * total, other.astype(self.neighbours[0].dtype)
        for end, own in zip(ends, self.neighbours, strict=True):
            colour = jnp.where(point >= end, own, colour)
        return colour


def potts(temperature: Temperature, bonds: Sequence[tuple[Array, Array]], colours: int) -> Potts:
    """`bonds` pairs each coupling with its neighbour."""
    return Potts([neighbour for _, neighbour in bonds], [temperature.beta * coupling for coupling, _ in bonds], colours)


def attractive(beta: Array, extremes: Array, neighbours: int) -> Array:
    """Whether `Potts.draw_attractive` applies: no coupling is negative, and no weight can overflow."""
    return (extremes[0] >= 0) & (jnp.max(beta) * extremes[1] * neighbours < 80)


def extremes(*couplings: Any) -> Array:
    arrays = jax.tree.leaves(couplings)
    return jnp.array([reduce(jnp.minimum, map(jnp.min, arrays)), reduce(jnp.maximum, map(jnp.max, arrays))])
