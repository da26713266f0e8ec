"""Thirty-two two-valued sites in a word. A small number is a list of words, one for each binary digit."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from isaxc.kernels.common.compiling import staged
from isaxc.kernels.common.noise import Noise, noise

LEADING_DIGITS = 12  # of each bit's own random number; they settle all but one bit in 4096
TIE_BREAKS = 3  # a word has more ties than this once in 10**10 draws

Digits = list[Array]


def to_words(bits: Array, axis: int) -> Array:
    """Packs an axis of at most 32, or takes one of length 1 to stand for all 32."""
    if bits.shape[axis] == 1:
        return -bits.squeeze(axis).astype(jnp.uint32)
    places = lax.broadcasted_iota(jnp.uint32, bits.shape, axis % bits.ndim)
    return (bits.astype(jnp.uint32) << places).sum(axis, jnp.uint32)


def from_words(words: Array, axis: int) -> Array:
    """Each word's bits as 0 and 1, along a new axis."""
    spread = jnp.expand_dims(words, axis)
    places = jnp.arange(32, dtype=jnp.uint32).reshape(-1, *[1] * (spread.ndim - 1 - axis % spread.ndim))
    return (spread >> places & 1).astype(jnp.int8)


def packed_along(bits: Array, axis: int) -> Array:
    """An axis of any length as words, with 0 in the bits that are left over."""
    padded = jnp.pad(bits, [(0, -bits.shape[k] % 32 * (k == axis)) for k in range(bits.ndim)])
    return to_words(padded.reshape(*bits.shape[:axis], -1, 32, *bits.shape[axis + 1 :]), axis + 1)


def turned(words: Array, places: int) -> Array:
    return words << places | words >> (32 - places) if places else words


def blended(mask: Array, chosen: Array, other: Array) -> Array:
    return other ^ (mask & (chosen ^ other))


def in_all(words: Iterable[Array]) -> Array:
    found: Array = reduce(jnp.bitwise_and, words, ~jnp.uint32(0))
    return found


def digit_sum(numbers: Sequence[Digits], largest: int) -> Digits:
    """Adds by columns, three words at a time."""
    digits: Digits = []
    carries: Digits = []
    for place in range(largest.bit_length()):
        column, carries = [number[place] for number in numbers if place < len(number)] + carries, []
        while len(column) > 1:
            a, b, c = (*column, jnp.uint32(0))[:3]
            column = [*column[3:], a ^ b ^ c]
            carries.append(a & b | c & (a ^ b))
        digits.append(column[0] if column else jnp.uint32(0))
    return digits


def random_words(first: Noise, second: Noise) -> Iterator[Array]:
    """xoshiro128++ (Blackman and Vigna, 2021). From a state that Threefry fills, a word costs a third as much."""
    a, b, c, d = *first, *second
    while True:
        yield turned(a + d, 7) + a
        c, d = c ^ a, d ^ b
        a, b, c, d = a ^ d, b ^ c, c ^ (b << 9), turned(d, 11)


class Odds(NamedTuple):
    """The chance of a 1 in each of a few cases. A bit or a digit is a word of all zeros or all ones."""

    likely: Array  # [cases, ...]: the likelier bit
    leading: Array  # [digits, cases, ...]: the chance of the other, since one near 1 has no digits left
    trailing: Array  # [cases, ...]: its next 32 digits, as one number


def odds_of(log_odds: Array) -> Odds:
    leading, rest = jnp.divmod(jax.nn.sigmoid(-jnp.abs(log_odds)) * 2**LEADING_DIGITS, 1)
    digits = from_words(leading.astype(jnp.uint32), 0)[LEADING_DIGITS - 1 :: -1].astype(jnp.uint32)
    return Odds(-(log_odds > 0).astype(jnp.uint32), -digits, (rest * 2.0**32).astype(jnp.uint32))


def draw_words(
    key: Array,
    stream: int,
    site: Array,
    chain: Array,
    counts: Sequence[tuple[Digits, int]],
    odds: Odds,
    mirrored: bool = False,
) -> Array:
    """Each bit compares a random number of its own with the threshold of its case.

    `counts` has some numbers with the largest value of each. The cases are their combinations, in row-major order.
    If they are `mirrored`, reversing them negates the log odds, so one threshold serves two cases.
    """

    def is_equal(digits: Digits, value: int) -> Array:
        return in_all(digit if value >> place & 1 else ~digit for place, digit in enumerate(digits))

    by_count = ([is_equal(digits, value) for value in range(largest + 1)] for digits, largest in counts)
    cases = list(map(in_all, product(*by_count)))
    groups = [cases[k] | cases[~k] for k in range(-(-len(cases) // 2))] if mirrored else cases

    def by_case(masks: list[Array], table: Array) -> Array:
        found: Array = reduce(jnp.bitwise_or, map(jnp.bitwise_and, masks, table, strict=False))
        return found

    words = random_words(*(noise(key, stream + k, site, chain) for k in range(2)))
    below, tied = jnp.uint32(0), ~jnp.uint32(0)
    for table in odds.leading:
        digit = by_case(groups, table)
        below, tied = blended(tied, digit, below), tied & (digit ^ next(words))  # a set bit stands for a random 0
    for left in reversed(range(TIE_BREAKS)):  # each tie gets a whole word; the last serves all that remain
        turn, word = tied & -tied if left else tied, next(words)
        wins = (jnp.where(word < threshold, group, 0) for group, threshold in zip(groups, odds.trailing, strict=False))
        below, tied = blended(turn, reduce(jnp.bitwise_or, wins), below), tied ^ turn
    drawn: Array = staged(below ^ by_case(cases, odds.likely))
    return drawn
