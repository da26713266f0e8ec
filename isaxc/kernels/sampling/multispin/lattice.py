"""A lattice with 32 sites in a word. It is cut into slabs along its first axis, and each slab is one bit.

The sites of a word are then far apart, and have their neighbours in the same words, except at a slab's ends.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from isaxc.kernels.common.compiling import held
from isaxc.kernels.sampling.lattice import Block, Lattice, Sublattices, halo, join, split
from isaxc.kernels.sampling.multispin.terms import Levels, level
from isaxc.kernels.sampling.multispin.words import Digits, blended, from_words, to_words, turned


def slab(lattice: Lattice) -> tuple[int, int]:
    """The rows of one slab, and of the margin on each side of it."""
    period = lattice.period[0]
    return period * -(-lattice.shape[0] // (32 * period)), period * halo(lattice, 0, 32)


def folded(lattice: Lattice) -> Lattice:
    """The lattice of the words."""
    (height, margin), (shape, periodic, period, reach, rolls) = slab(lattice), lattice
    return Lattice((height + 2 * margin, *shape[1:]), (False, *periodic[1:]), period, (0, *reach[1:]), rolls)


def fold(lattice: Lattice, bits: Array) -> Sublattices:
    bits, (height, margin) = jnp.array(bits, bool, ndmin=len(lattice.shape)), slab(lattice)
    axis = bits.ndim - len(lattice.shape)
    rows = (height * np.arange(32)[:, None] + np.arange(-margin, height + margin)) % lattice.shape[0]
    slabs = jnp.take(bits, rows if bits.shape[axis] > 1 else np.zeros((1, 1), int), axis, mode="clip")
    return split(folded(lattice), held(to_words(slabs, axis)))


def spread_out(parts: Sublattices) -> Sublattices:
    """[chains, bit, *words]"""
    return {cell: from_words(words, 1) for cell, words in parts.items()}


def unfold(lattice: Lattice, parts: Sublattices) -> Array:
    """[chains, *shape], from words or from anything that is laid out as `spread_out` gives it."""
    (height, margin), joined = slab(lattice), held(join(folded(lattice), parts))
    slabs = from_words(joined, 1) if joined.dtype == jnp.uint32 else joined
    return lax.collapse(slabs[:, :, margin : margin + height], 1, 3)[:, : lattice.shape[0]]


class WordBlock(NamedTuple):
    """Sites that share no term. Arrays over them are [chains, *words]."""

    lattice: Lattice
    sites: tuple[range, ...]
    state: Mapping[str, Any]
    name: str

    @property
    def words(self) -> Block:
        (height, margin), rows = slab(self.lattice), self.sites[0]
        own = [margin + row % height for row in (rows[0], rows[: height // rows.step][-1])]
        stored = (range(own[0], own[1] + 1, rows.step), *self.sites[1:])
        return Block(folded(self.lattice), stored, self.state, self.name)

    @property
    def real(self) -> Array:
        """The bits that hold one of the block's sites."""
        masks = self._masks()
        return jnp.asarray(masks[:1] if np.ptp(masks) == 0 else masks).reshape(-1, *[1] * (len(self.sites) - 1))

    def read(self, *offset: int) -> Array:
        return self._read(self.state[self.name], offset)

    def _read(self, parts: Sublattices, offset: tuple[int, ...]) -> Array:
        """Without margins, a row past the end of a slab is in the next bit."""
        block, (height, margin) = self.words, slab(self.lattice)
        words, slabs = block.read(parts, *offset), (np.array(block.sites[0]) + sum(offset[:1])) // height
        if margin or not slabs.any():
            return words
        places = (slabs % 32).astype(np.uint32).reshape(-1, *[1] * (len(self.sites) - 1))
        return jnp.bitwise_or(words >> places, words << (-places % 32))

    def level(self, levels: Levels, offset: tuple[int, ...], product: Array | None = None) -> Digits:
        """Of the terms whose first site is at an offset from each of the block's."""
        return level(Levels(*([self._read(digit, offset) for digit in part] for part in levels)), product)

    def ones(self, words: Array) -> Array:
        return lax.population_count(words).astype(jnp.int32)

    def summed(self, numbers: Array) -> Array:
        """Over the block, for each chain."""
        return held(numbers.astype(float)).reshape(len(numbers), -1).sum(axis=1)

    def write(self, words: Array, observed: Sublattices | None = None) -> dict[str, Any]:
        block = self.words
        if observed is not None or (~self._masks()).any():
            words = blended(self.real if observed is None else self.real & ~block.read(observed), words, block.own)
        parts, period = block.write(words)[self.name], self.lattice.period[0]
        for cell in [cell for cell, part in parts.items() if part is not self.state[self.name][cell]]:
            for (source, target, turn), mask in self._copies().items():
                home = (target % period, *cell[1:])
                new, old = turned(parts[cell][:, source // period], turn), parts[home][:, target // period]
                row = held(blended(jnp.uint32(mask), new, old))
                parts[home] = lax.dynamic_update_index_in_dim(parts[home], row, target // period, 1)
        return {**self.state, self.name: parts}

    def _masks(self) -> np.ndarray:
        (height, margin), rows = slab(self.lattice), self.sites[0]
        places = np.array(self.words.sites[0])[:, None] - margin + height * np.arange(32)
        return np.packbits((rows.start <= places) & (places < rows.stop), axis=1, bitorder="little").view("<u4")

    def _copies(self) -> dict[tuple[int, int, int], int]:
        """Each row that shows past a slab's end, where it shows and how many bits on, with the bits that do."""
        (height, margin), length, reach = slab(self.lattice), self.lattice.shape[0], self.lattice.reach[0]
        found: dict[tuple[int, int, int], int] = defaultdict(int)
        for bit, first in enumerate(range(0, length, height) if margin else ()):
            end = min(first + height, length)
            for row in (*range(first - reach, first), *range(end, end + reach)):
                if (source := row % length if self.lattice.periodic[0] else row) in self.sites[0]:
                    found[margin + source % height, margin + row - first, (bit - source // height) % 32] |= 1 << bit
        return found
