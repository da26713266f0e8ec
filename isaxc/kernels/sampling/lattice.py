"""Block updates on a lattice.

Each sublattice of the unit cell is an array of its own with a halo, so that every neighbour is a plain
slice. On a CPU, XLA vectorises that, but neither a stride nor a roll. On a GPU a roll is free, whereas each
copy into a halo is a launch.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from isaxc.kernels.common.compiling import held
from isaxc.kernels.common.expressions import selected
from isaxc.kernels.common.noise import Noise, noise
from isaxc.kernels.common.variables import CLAMPED, every_position, positions_of
from isaxc.kernels.sampling.conditionals import Scores, Temperature, split_scores

Offset = tuple[int, ...]
Sublattices = dict[Offset, Array]


class Lattice(NamedTuple):
    shape: tuple[int, ...]
    periodic: tuple[bool, ...]
    period: tuple[int, ...]  # the unit cell
    reach: tuple[int, ...]  # how far apart two sites of a term can be
    rolls: bool = False  # whether neighbours are rolled into place, along each axis where that can be done


class Stencil(NamedTuple):
    """The sites of a term, as offsets from its first one, whose first place is `origin`."""

    origin: tuple[int, ...]
    sites: tuple[tuple[str, tuple[int, ...]], ...]
    gives: str = "score"
    sizes: tuple[int, ...] = ()  # of its sites' domains, if it is one small table at every place


def halo(lattice: Lattice, axis: int, cells: int = 1) -> int:
    """An axis is stored in multiples of `cells` unit cells. A roll would bring in any sites that pad it."""
    is_padded = lattice.shape[axis] % (cells * lattice.period[axis])
    return -(-lattice.reach[axis] // lattice.period[axis]) if is_padded or not lattice.rolls else 0


def split(lattice: Lattice, array: Array) -> Sublattices:
    """The sublattices of an array whose last axes are the lattice's. An axis of length 1 stands for all."""
    array = jnp.array(array, ndmin=len(lattice.shape))
    parts: Sublattices = {(): array}
    for axis, (length, period) in enumerate(zip(lattice.shape, lattice.period, strict=True)):
        own = array.ndim - len(lattice.shape) + axis
        if array.shape[own] < length:
            parts = {(*cell, k): part for cell, part in parts.items() for k in range(period)}
            continue
        margin = period * halo(lattice, axis)
        widths = [(margin, margin + -length % period) if k == own else (0, 0) for k in range(array.ndim)]
        padded = {cell: jnp.pad(part, widths, mode="wrap") for cell, part in parts.items()}
        parts = {
            (*cell, k): lax.slice_in_dim(part, k, None, period, own)
            for cell, part in padded.items()
            for k in range(period)
        }
    return parts


def join(lattice: Lattice, parts: Sublattices) -> Array:
    """The array that `split` took apart."""
    for axis in reversed(range(len(lattice.shape))):
        length, period, margin = lattice.shape[axis], lattice.period[axis], halo(lattice, axis)
        joined = {}
        for cell in product(*map(range, lattice.period[:axis])):
            own = parts[*cell, 0].ndim - len(lattice.shape) + axis
            inner = [
                lax.slice_in_dim(parts[*cell, k], margin, margin - (-length // period), 1, own) for k in range(period)
            ]
            joined[cell] = lax.slice_in_dim(lax.collapse(jnp.stack(inner, own + 1), own, own + 2), 0, length, 1, own)
        parts = joined
    return parts[()]


def place(lattice: Lattice, values: ArrayLike, origin: Offset, extent: Offset) -> Array:
    """A value for each term of a box, at the place of the term's first site, and 0 where there is no term."""
    array = jnp.array(values, ndmin=len(lattice.shape))
    for axis, length in enumerate(lattice.shape):
        if extent[axis] < length:
            array = jnp.broadcast_to(array, (*array.shape[:axis], extent[axis], *array.shape[axis + 1 :]))
            array = jnp.pad(array, [(0, length - extent[axis] if k == axis else 0) for k in range(array.ndim)])
        array = jnp.roll(array, origin[axis], axis) if origin[axis] else array
    return array


class Block(NamedTuple):
    """Sites of one variable that share no term. Arrays over them are [chains, *sites]."""

    lattice: Lattice
    sites: tuple[range, ...]
    state: Mapping[str, Any]
    name: str

    def read(self, parts: Sublattices, *offset: int) -> Array:
        """What each site of the block sees at an offset."""
        steps = offset or (0,) * len(self.sites)
        firsts, cell = zip(*(divmod(r.start + d, r.step) for r, d in zip(self.sites, steps, strict=True)), strict=True)
        array = parts[cell]
        for axis, (first, sites) in enumerate(zip(firsts, self.sites, strict=True)):
            own, start = array.ndim - len(self.sites) + axis, first + halo(self.lattice, axis)
            if array.shape[own] > 1:
                if not 0 <= start <= array.shape[own] - len(sites):
                    array, start = jnp.roll(array, -start, own), 0
                array = lax.slice_in_dim(array, start, start + len(sites), 1, own)
        return array

    @property
    def own(self) -> Array:
        return self.read(self.state[self.name])

    def reader(self, parts: Sublattices) -> Callable[..., Array]:
        return lambda *offset: self.read(parts, *offset)

    def by_value(self, parts: Sublattices) -> Array:
        """A table that was split with the site's values as its first axis."""
        return self.read(parts)[:, None]

    def per_chain(self, values: Array) -> Array:
        return values.reshape(-1, *[1] * len(self.sites))

    def temperature(self, temperature: Temperature) -> Temperature:
        return Temperature(*map(self.per_chain, temperature))

    def candidates(self, size: int) -> Array:
        return jnp.arange(size, dtype=jnp.int32).reshape(size, 1, *[1] * len(self.sites))

    def coordinates(self) -> tuple[Array, ...]:
        return jnp.ix_(*(r.start + r.step * jnp.arange(len(r), dtype=jnp.int32) for r in self.sites))

    def noise(self, key: Array, stream: int) -> Noise:
        number = jnp.int32(0)
        for length, coordinate in zip(self.lattice.shape, self.coordinates(), strict=True):
            number = number * length + coordinate
        words: Noise = noise(key, stream, number, self.per_chain(self.state["chain"]))
        return words

    def scores(self, term: Callable[..., Array], stencil: Stencil, present: Sublattices, size: int) -> Scores:
        """The terms of one family that touch each site, for each of its `size` values."""
        found = []
        for role, (name, own) in enumerate(stencil.sites):
            if name == self.name:
                starts = zip(self.coordinates(), own, stencil.origin, self.lattice.shape, strict=True)
                indices = [(here - offset - origin) % length for here, offset, origin, length in starts]
                positions = [
                    positions_of(self.read(self.state[other], *(b - a for a, b in zip(own, offset, strict=True))))
                    for other, offset in stencil.sites
                ]
                positions[role] = self.candidates(size)
                if stencil.sizes:
                    table = jnp.moveaxis(
                        term(*indices, *every_position(stencil.sizes, 1 + len(own))), role, -2 - len(own)
                    )
                    scores = selected(held(table), positions[:role] + positions[role + 1 :])
                else:
                    scores = term(*indices, *positions)
                scores += jnp.zeros_like(positions[role], jnp.float32)
                found.append(split_scores(scores, self.read(present, *(-offset for offset in own)), stencil.gives))
        return reduce(Scores.plus, found)

    def write(self, codes: Array, observed: Sublattices | None = None) -> dict[str, Any]:
        """The state with new codes in this block, and in the halos that mirror it."""
        parts = dict(self.state[self.name])
        for kept in (observed, self.state.get(CLAMPED, {}).get(self.name)):
            codes = codes if kept is None else jnp.where(self.read(kept), self.read(parts), codes)
        cell = tuple(sites.start % sites.step for sites in self.sites)
        starts = [sites.start // sites.step + halo(self.lattice, axis) for axis, sites in enumerate(self.sites)]
        parts[cell] = lax.dynamic_update_slice(parts[cell], codes.astype(parts[cell].dtype), (0, *starts))
        parts[cell] = held(parts[cell])  # or XLA draws the block again for each reader
        changed = [cell]
        for axis in range(len(cell)):
            for source, (first, count, kind, to) in product(list(changed), self._mirrors(axis)):
                target = (*source[:axis], kind, *source[axis + 1 :])
                edge = lax.slice_in_dim(parts[source], first, first + count, 1, axis + 1)
                parts[target] = lax.dynamic_update_slice_in_dim(parts[target], edge, to, axis + 1)
                changed += [target] if target not in changed else []
        return {**self.state, self.name: parts}

    def _mirrors(self, axis: int) -> Iterator[tuple[int, int, int, int]]:
        """Each run of the block that shows in a halo: its start and length, then the halo's sublattice and start."""
        sites, length, reach = self.sites[axis], self.lattice.shape[axis], self.lattice.reach[axis]
        margin = halo(self.lattice, axis)
        for shift in (length, -length) if self.lattice.periodic[axis] and margin else ():
            near = sites[:reach] if shift > 0 else sites[-reach:]
            if run := [site for site in near if -reach <= site + shift < length + reach]:
                to, kind = divmod(run[0] + shift, sites.step)
                yield run[0] // sites.step + margin, len(run), kind, to + margin
