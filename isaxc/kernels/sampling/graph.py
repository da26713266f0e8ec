"""Block updates on an irregular graph.

A variable is stored as [rows, chains], tile after tile, so one gathered row serves every chain and a tile is
written as one slice. Tiles of the same shape form a group, which is one loop.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from isaxc.kernels.common.compiling import is_on_cpu, settled, staged
from isaxc.kernels.common.expressions import add_up, selected
from isaxc.kernels.common.noise import Noise, noise
from isaxc.kernels.common.variables import CLAMPED, PART, Variable, decode, encode, positions_of
from isaxc.kernels.sampling.conditionals import Scores, split_scores

Group = dict[str, Array]


class Family(NamedTuple):
    """The box of a term's indices, and the variable of each of its sites."""

    name: str
    shape: tuple[int, ...]
    sites: tuple[str, ...]
    gives: str = "score"


def listed(*families: tuple[ArrayLike, tuple[int, ...]]) -> Array:
    """The coefficients of several families in one list, and then the 0 that a pad reads."""
    return jnp.append(jnp.concatenate([jnp.broadcast_to(values, shape).ravel() for values, shape in families]), 0)


def arrange(inputs: Mapping[str, Array], name: str, field: Array, **coefficients: Array) -> list[Group]:
    """A variable's groups of tiles, with its field and its coefficients laid out to match.

    The field's last axes are the variable's, or have length 1.
    """
    groups: list[Group] = []
    shape = inputs[f"{name}.rows"].shape
    by_value = field.shape[: field.ndim - len(shape)]
    field = jnp.broadcast_to(field, by_value + shape).reshape(*by_value, -1)
    while f"{name}.{len(groups)}.sites" in inputs:
        prefix = f"{name}.{len(groups)}."
        group = {key.removeprefix(prefix): array for key, array in inputs.items() if key.startswith(prefix)}
        group["field"] = jnp.moveaxis(field[..., group["sites"]], -2, 0)
        groups.append(group | {kind: values[group.pop(f"{kind}.terms")] for kind, values in coefficients.items()})
    return groups


def to_rows(codes: Array, sites: Array) -> Array:
    """[chains, *shape] as stored. `sites` holds each row's site."""
    return codes.reshape(len(codes), -1).T[sites]


def from_rows(stored: Array, rows: Array) -> Array:
    """The inverse of `to_rows`. `rows` holds each site's row."""
    return jnp.moveaxis(stored[rows], -1, 0)


def term_indices(family: Family, terms: Array) -> list[Array]:
    """The indices of some terms, from their numbers. A pad stands for the first term."""
    return [jnp.maximum(terms, 0) // prod(family.shape[k + 1 :]) % n for k, n in enumerate(family.shape)]


class Tile(NamedTuple):
    """Sites of one variable that share no term. Arrays over them are [sites, chains]."""

    arrays: Group
    state: Mapping[str, Any]
    name: str

    @property
    def field(self) -> Array:
        return self.arrays["field"][..., None]

    @property
    def rows(self) -> Array:
        return self.arrays["first_row"] + jnp.arange(len(self.arrays["sites"]), dtype=jnp.uint32)

    @property
    def own(self) -> Array:
        height = len(self.arrays["sites"])
        return lax.dynamic_slice_in_dim(self.state[self.name], self.arrays["first_row"], height)

    def candidates(self, size: int) -> Array:
        return jnp.arange(size, dtype=jnp.int32).reshape(size, 1, 1)

    def noise(self, key: Array, stream: int) -> Noise:
        words: Noise = noise(key, stream, self.rows[:, None], self.state["chain"])
        return words

    def thrifty_noise(self, key: Array, stream: int) -> Noise:
        """For a draw that reads only the first word. Each half of the tile takes one of the generator's two."""
        height, chain = len(self.rows), self.state["chain"]
        rows, nothing = self.rows[: -(-height // 2), None], jnp.uint32(0)
        twice = tuple(jnp.broadcast_to(word, (2, len(rows), len(chain))) for word in noise(key, stream, rows, chain))
        # On a CPU only a reduction can have two outputs. Without it, each word would be worked out apart.
        both = lax.reduce(twice, (nothing, nothing), lambda a, b: (a[0] | b[0], a[1] | b[1]), (0,))
        if len(chain) < 16:  # too few to fill a vector, so the draw must run along the rows
            word = staged(jnp.concatenate(both))[:height]
        else:
            word = jnp.where(jnp.arange(2)[:, None, None] == 0, both[0], both[1]).reshape(-1, len(chain))[:height]
        return word, word

    def arrays_of(self, family: str) -> Group:
        """They are held apart, since a loop that also cut them out of their group would not vectorise."""
        prefix = f"{family}."
        return staged({key.removeprefix(prefix): a for key, a in self.arrays.items() if key.startswith(prefix)})

    def read(self, name: str, rows: Array) -> Array:
        codes: Array = self.state[name].at[rows].get(mode="promise_in_bounds")
        return codes

    def products(self, kind: str, *others: str) -> Array:
        """The sum, over each site's edges, of the coefficient times the edge's other sites."""
        rows = self.arrays[f"{kind}.sites"]
        if len(others) > 1 and len(set(others)) == 1:
            # XLA vectorises a gather only within a reduction, so the product is one too.
            product = staged(self.read(others[0], rows).prod(axis=0, dtype=jnp.int8))
        else:
            product = reduce(jnp.multiply, map(self.read, others, rows, strict=True))
        return add_up(self.arrays[kind][..., None] * product, longest=8)

    def bonds(self, kind: str, other: str) -> list[tuple[Array, Array]]:
        """Each coupling of each site, with the neighbour at its other end."""
        return list(zip(self.arrays[kind][..., None], self.read(other, self.arrays[f"{kind}.sites"][0]), strict=True))

    def agreements(self, kind: str, other: str, size: int) -> Array:
        """For each value, the sum of the couplings to the neighbours that have it."""
        same = self.read(other, self.arrays[f"{kind}.sites"][0]) == self.candidates(size)[:, None]
        return add_up(jnp.where(same, self.arrays[kind][..., None], 0), (1,), 8)

    def scores(self, term: Callable[..., Array], family: Family, size: int) -> Scores:
        """The terms of one family that touch each site, for each of its `size` values."""
        scores, present = self._evaluate(term, family, self.candidates(size))
        finite, broken = split_scores(scores, present, family.gives)
        summed, is_rule = partial(add_up, axis=(1,), longest=8), family.gives == "-inf"
        finite = jnp.zeros((len(finite), *finite.shape[2:]), finite.dtype) if is_rule else summed(finite)
        return Scores(finite, jax.tree.map(summed, broken))

    def tabulated(self, family: Family, size: int) -> Scores:
        """As `scores`, from the tables that `with_tables` made."""
        if f"{family.name}.others" not in self.arrays:
            return Scores(jnp.zeros((size, 1, 1), jnp.float32))
        names = list(family.sites)
        del names[len(names) - 1 - names[::-1].index(self.name)]
        arrays = self.arrays_of(family.name)
        others = [jnp.maximum(codes, 0) for codes in map(self.read, names, arrays["others"], strict=True)]

        def total(part: str) -> Array | None:
            if (table := arrays.get(part)) is None:
                return None
            entries = selected(table[..., None], others)
            is_short = prod(table.shape[: len(others)]) <= 8  # or else LLVM would not unroll the sum
            sums = staged(add_up(entries if is_short else staged(entries), (1,), 8))
            sums = jnp.broadcast_to(sums, (len(sums), *self.own.shape))
            return sums if len(sums) == size else jnp.stack([jnp.zeros_like(sums[0]), sums[0]])

        finite, broken = total("finite"), total("broken")
        finite = jnp.zeros((size, 1, 1), jnp.float32) if finite is None else finite
        return Scores(finite, None if broken is None else broken.astype(jnp.float32))

    def whole_scores(
        self, term: Callable[..., Array], gives: str, variable: Variable, values: Mapping[str, Array]
    ) -> Scores:
        """A family evaluated whole for each value of this tile's one site. `term` gives [..., chains]."""
        candidates, chains = self.candidates(len(variable.values)), len(self.state["chain"])
        size = len(candidates)
        trials = {name: jnp.concatenate([array] * size) for name, array in values.items()}
        tried = decode(variable, encode(variable, jnp.broadcast_to(candidates, (size, 1, chains)).ravel()))
        own = trials[self.name].reshape(size * chains, -1).at[:, self.arrays["sites"][0]].set(tried)
        scores = term(trials | {self.name: own.reshape(size * chains, *variable.shape)}).reshape(-1, size, 1, chains)
        found: Scores = jax.tree.map(add_up, split_scores(scores, jnp.array(True), gives))
        return found

    def write(self, codes: Array) -> dict[str, Any]:
        """The state with new codes in this tile."""
        if len(self.state[self.name]) > 1:
            return self.put(codes)
        # XLA would fuse a lone site's draw into that of every later variable. Its row is 0, which must seem to be used.
        row, codes = settled(self.arrays["first_row"], codes)
        return self.put(codes + row.astype(codes.dtype))

    def put(self, codes: Array) -> dict[str, Any]:
        state = dict(self.state)
        if CLAMPED in state:
            clamped = state[CLAMPED][self.name][self.rows]
            codes = jnp.where(clamped, self.own, codes)
        if "clauses.slopes" in self.arrays:
            codes = staged(codes)
            arrays, flips = self.arrays_of("clauses"), staged((codes == 1).astype(jnp.int16) - (self.own == 1))
            change, counts = staged(arrays["slopes"][..., None] * flips), state[f"{self.name}.literals"]
            state[f"{self.name}.literals"] = counts.at[arrays["numbers"]].add(change, mode="promise_in_bounds")
        stored, first = state[self.name], self.arrays["first_row"]
        return state | {self.name: lax.dynamic_update_slice_in_dim(stored, codes.astype(stored.dtype), first, 0)}

    def _evaluate(self, term: Callable[..., Array], family: Family, own: Array) -> tuple[Array, Array]:
        """Each listed term with `own` wherever it names the tile's site, and which terms are no pads."""
        arrays = self.arrays_of(family.name)
        terms = arrays["terms"][..., None]
        own = jnp.expand_dims(own, range(1, terms.ndim - 1))
        indices = term_indices(family, terms)
        positions = []
        for name, rows in zip(family.sites, arrays["sites"], strict=True):
            stored = positions_of(self.read(name, rows))
            positions.append(jnp.where((rows == self.rows)[..., None], own, stored) if name == self.name else stored)
        shape = (len(own), *terms.shape[:-1], len(self.state["chain"]))
        return jnp.broadcast_to(term(*indices, *positions), shape), terms >= 0


def through_tiles(work: Callable[[Any, Any], Any], group: Any, state: Any) -> Any:
    # On a GPU each turn of a loop waits for the host, so short loops are unrolled.
    unroll = not is_on_cpu() and len(jax.tree.leaves(group)[0]) <= 32
    return lax.scan(lambda state, arrays: (work(arrays, state), None), state, group, unroll=unroll)[0]


def through_part(work: Callable[[Any, Any], Any], group: Any, state: dict[str, Any]) -> Any:
    """Through the part of the tiles that the state names, or else through all."""
    if PART not in state:
        return through_tiles(work, group, state)
    (part, parts), count = state[PART], len(jax.tree.leaves(group)[0])

    def visit(k: Array, state: Any) -> Any:
        return work(jax.tree.map(lambda array: array[k], group), state)

    return lax.fori_loop(count * part // parts, count * (part + 1) // parts, visit, state)


def redraw_tiles(
    update: Callable[[Tile], dict[str, Any]], groups: Sequence[Group], state: dict[str, Any], name: str
) -> dict[str, Any]:
    for group in groups:
        state = through_part(lambda arrays, state: update(Tile(arrays, state, name)), group, state)
    return state
