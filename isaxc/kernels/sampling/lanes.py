"""A variable stored as [sites, chains], and swept by native loops that have a chain in each lane of a vector."""

from collections.abc import Mapping

import jax.numpy as jnp
from jax import Array

from isaxc.kernels.common.noise import noise
from isaxc.kernels.common.variables import Variable
from isaxc.kernels.native.gibbs import LaneSweep, run_lane_sweep
from isaxc.kernels.native.lanes import LANES
from isaxc.kernels.sampling.conditionals import LOG2_E, centred, split_scores
from isaxc.kernels.sampling.native import call_loops, under_prefix


def in_whole_vectors(array: Array) -> Array:
    """Flat, with room for a vector to be read from its last entry."""
    return jnp.pad(array.ravel(), (0, LANES))


def visited_fields(field: Array, variable: Variable, visited: Array) -> Array:
    """From a field whose last axes are the variable's, or have length 1."""
    by_value = field.shape[: field.ndim - len(variable.shape)]
    return in_whole_vectors(jnp.broadcast_to(field, by_value + variable.shape).reshape(*by_value, -1).T[visited])


def tables_by_site(width: int, order: Array, *tables: tuple[Array, int]) -> Array:
    """Each table comes with the number of its sites. It is listed once for each, as [value of that site, width]."""
    listed = []
    for table, sites in tables:
        finite = centred(split_scores(table, jnp.array(True), "score").finite, sites)
        for own in range(-sites, 0):
            rows = jnp.moveaxis(finite, own, -sites).reshape(-1, table.shape[-1] ** (sites - 1))
            listed.append(jnp.pad(rows, ((0, 0), (0, width - rows.shape[1]))).reshape(-1, table.shape[-1] * width))
    return in_whole_vectors(jnp.concatenate(listed)[order])


def with_spare_row(codes: Array, variable: Variable) -> Array:
    """That row changes neither a product nor the place in a table."""
    return jnp.pad(codes.reshape(len(codes), -1).T, ((0, 1), (0, 0)), constant_values=int(variable.is_binary))


def redraw_in_lanes(
    key: Array, codes: Array, chain: Array, tables: Mapping[str, Array], beta: Array, variable: Variable
) -> Array:
    def padded(array: Array) -> Array:
        return jnp.pad(array, ((0, 0), (0, -len(chain) % LANES))).ravel()

    seeds = jnp.concatenate(noise(key, 0, jnp.arange(2, dtype=jnp.uint32)[:, None], chain)).view(jnp.int32)
    step = 1 - variable.values[0] if variable.is_binary else 1
    slopes = padded(step * LOG2_E * jnp.maximum(beta, 1e-36)[None])  # infinity stays infinite at beta = 0
    given = under_prefix(tables, "lanes.")
    given |= {"given_codes": padded(codes), "seeds": padded(seeds), "slopes": slopes}
    counts = {"chain_count": len(slopes), "row_count": len(codes)}
    work = {"values": 2 * LANES * len(codes)} if variable.is_binary else {"random": 4 * len(slopes)}
    sizes = work | {"codes": len(codes) * len(slopes)}
    found = call_loops(run_lane_sweep, LaneSweep, given | counts, sizes, ["codes"])["codes"]
    return found.reshape(len(codes), -1)[:, : len(chain)]
