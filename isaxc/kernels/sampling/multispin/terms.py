"""Terms as small whole numbers, for sites that are packed into words."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from isaxc.kernels.common.compiling import staged
from isaxc.kernels.sampling.multispin.words import Digits, Odds, blended, digit_sum, draw_words, odds_of


class Count(NamedTuple):
    """A site's like terms. Each adds a scale times (`least` + `step` * its level) to the site's field."""

    sites: int  # of a term
    terms: int
    least: float
    step: float
    top: int  # the highest level


class Levels(NamedTuple):
    """The digits of each term's level: where the product of its other sites is 1, and where it is not."""

    high: Any
    low: Any


def levels_of(weights: ArrayLike, count: Count, low: int, as_words: Callable[[Array], Any]) -> Levels:
    def digits(values: Array) -> list[Any]:
        level = jnp.rint((values - count.least) / count.step).astype(jnp.int8)
        return [as_words(level >> place & 1) for place in range(count.top.bit_length())]

    return Levels(digits(jnp.asarray(weights)), digits(low * jnp.asarray(weights)) if count.sites > 1 else [])


def level(levels: Levels, product: Array | None = None) -> Digits:
    return list(levels.high) if product is None else [blended(product, *pair) for pair in zip(*levels, strict=True)]


def product_of(words: Sequence[Array], low: int) -> Array:
    """Where the product of some spins, or of some bits, is 1."""
    return reduce(lambda a, b: ~(a ^ b) if low else a & b, words)


def odds_by_case(counts: Sequence[Count], scales: Sequence[Array], beta: Array, low: int) -> Odds:
    field = jnp.zeros(1)
    for count, scale in zip(counts, scales, strict=True):
        own = count.terms * count.least + count.step * jnp.arange(count.terms * count.top + 1)
        field = (field[:, None] + scale * own).ravel()
    return odds_of(beta * (1 - low) * field)


def draw_packed(
    key: Array,
    stream: Any,
    own: Array,
    chain: Array,
    counts: Sequence[Count],
    terms: Sequence[list[Digits]],
    odds: Odds,
) -> Array:
    """New words in place of `own`, whose first axis goes with `chain`. `terms` has the levels of each count."""

    def flat(digit: Array) -> Array:  # short rows would end in scalar code
        return staged(jnp.broadcast_to(digit, own.shape)).reshape(len(own), -1)

    largest = [count.terms * count.top for count in counts]
    sums = [(list(map(flat, digit_sum(each, most))), most) for each, most in zip(terms, largest, strict=True)]
    site = jnp.arange(own[0].size, dtype=jnp.uint32)
    mirrored = all(2 * count.least + count.step * count.top == 0 for count in counts)
    return draw_words(key, 2 * stream, site, chain[:, None], sums, odds, mirrored).reshape(own.shape)


def packed_totals(
    part: Any, low: int, counts: Sequence[Count], scales: Sequence[Array], terms: Sequence[list[Digits]]
) -> Array:
    """A block's or a tile's share of each chain's score, and the sum of its sites."""
    own = part.read()

    def signed(where: Array) -> Array:
        found: Array = (1 - low) * part.ones(own & where) + low * part.ones(where)
        return found

    plain, score = part.summed(signed(part.real)), jnp.zeros(())
    for count, scale, each in zip(counts, scales, terms, strict=True):
        digits = staged([part.real & digit for digit in digit_sum(each, count.terms * count.top)])
        weighted = part.summed(sum(signed(digit) << place for place, digit in enumerate(digits))) if digits else 0
        score += scale * (count.terms * count.least * plain + count.step * weighted) / count.sites
    return jnp.stack([jnp.broadcast_to(score, plain.shape), plain])


def as_codes(bits: Array, low: int) -> Array:
    return (1 - low) * bits + low
