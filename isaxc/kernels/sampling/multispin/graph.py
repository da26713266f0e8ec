"""A graph with 32 chains in a word. A variable is stored as [words, rows], so one gathered word serves 32 updates."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from isaxc.kernels.common.compiling import staged
from isaxc.kernels.common.expressions import add_up
from isaxc.kernels.sampling.graph import Group, through_tiles
from isaxc.kernels.sampling.multispin.terms import Count, Levels, level, levels_of, product_of
from isaxc.kernels.sampling.multispin.words import Digits, from_words


def tile_levels(weights: Array, count: Count, low: int) -> Levels:
    """From [tiles, terms, rows] weights."""
    return levels_of(weights, count, low, lambda digit: -digit.astype(jnp.int8))


def chain_bits(words: Array, chains: int) -> Array:
    return lax.collapse(from_words(words, 1), 0, 2)[:chains]


class WordTile(NamedTuple):
    """Sites that share no term. Arrays over them are [words, sites]."""

    arrays: dict[str, Any]
    state: Mapping[str, Any]
    name: str

    def read(self) -> Array:
        return lax.dynamic_slice_in_dim(self.state[self.name], self.arrays["first_row"], len(self.arrays["sites"]), 1)

    @property
    def real(self) -> Array:
        real: Array = self.arrays["real"]
        return real

    def levels(self, kind: str, low: int) -> list[Digits]:
        """Of each of a site's terms."""
        levels, rows = staged((self.arrays[kind], self.arrays[f"{kind}.sites"]))
        words = Levels(*([digit.astype(jnp.int32).view(jnp.uint32) for digit in part] for part in levels))
        # From a flat array, or XLA would gather columns and then transpose them.
        stored = self.state[self.name]
        places = rows[:, :, None] + stored.shape[1] * jnp.arange(len(stored), dtype=jnp.uint32)[:, None]
        others = staged(stored.ravel().at[places].get(mode="promise_in_bounds"))
        found = level(Levels(*([digit[:, None] for digit in part] for part in words)), product_of(list(others), low))
        return [list(digits) for digits in zip(*found, strict=True)]

    def ones(self, words: Array) -> Array:
        return from_words(words, -1).astype(jnp.int32)

    def summed(self, numbers: Array) -> Array:
        """Over the tile, for each chain."""
        return add_up(numbers, (1,), 8).ravel()[: len(self.state["chain"])].astype(float)

    def write(self, words: Array) -> dict[str, Any]:
        stored = lax.dynamic_update_slice_in_dim(self.state[self.name], words, self.arrays["first_row"], 1)
        return {**self.state, self.name: stored}


def word_tiles(inputs: Mapping[str, Array], name: str, group: Group, **levels: Levels) -> dict[str, Any]:
    rows = group["first_row"][:, None] + jnp.arange(group["sites"].shape[1], dtype=jnp.uint32)
    is_real = inputs[f"{name}.rows"].ravel()[group["sites"]] == rows
    indices = {key: array for key, array in group.items() if key.endswith(("sites", "first_row"))}
    return indices | levels | {"real": -is_real.astype(jnp.uint32)}


def each_word_tile(work: Callable[[WordTile], dict[str, Any]], tiles: Any, state: Any, name: str) -> Any:
    return through_tiles(lambda arrays, state: work(WordTile(arrays, state, name)), tiles, state)
