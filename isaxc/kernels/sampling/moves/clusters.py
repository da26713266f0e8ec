"""The native cluster move, called from JAX on one variable's codes."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from isaxc.kernels.common.noise import noise
from isaxc.kernels.common.variables import Variable, encode, positions_of
from isaxc.kernels.native.clusters import Clusters, run_clusters
from isaxc.kernels.sampling.conditionals import Temperature
from isaxc.kernels.sampling.native import call_loops, under_prefix


def move_clusters(
    key: Array,
    stream: int,
    codes: Array,
    chain: Array,
    temperature: Temperature,
    variable: Variable,
    bonds: Mapping[str, Array],
    **schedule: float,
) -> Array:
    """`bonds` and `schedule` have the names of `Clusters`."""
    size, sites, couplings = len(variable.values), codes[0].size, len(bonds["couplings"])
    with jax.enable_x64(True):
        given = {
            "site_count": sites,
            "value_count": size,
            "mirror_count": len(bonds["mirrors"]) // size,
            "coupling_count": couplings,
            "kind_count": len(bonds["kind_tables"]),
            "field_stride": size * (len(bonds["fields"]) > size),
            "side_count": len(bonds["across"]),
            "border_count": len(bonds["border"]),
            "chain_count": len(chain),
            "seeds": lax.bitcast_convert_type(
                jnp.stack(noise(key, stream, jnp.uint32(0), chain), 1), jnp.int32
            ).ravel(),
            "betas": temperature.beta,
            "given_values": positions_of(codes).ravel(),
        }
        sizes = dict.fromkeys(("values", "is_free", "members", "roots", "gains"), sites + 1)
        sizes |= {"new_values": codes.size, "weights": couplings, "reached": len(bonds["link_sites"]) + 2}
        sizes |= {"chances": len(bonds["kind_tables"]) * size**2}
        sizes |= dict.fromkeys(("toggles", "is_cut"), len(bonds["across"]))
        found = call_loops(run_clusters, Clusters, {**bonds, **schedule, **given}, sizes, ["new_values"])
    return encode(variable, found["new_values"].reshape(codes.shape))


def cluster_bonds(
    inputs: Mapping[str, Array], prefix: str, variable: Variable, couplings: Array, fields: Array | None
) -> dict[str, Any]:
    """What the move reads. `fields` is [site, value], or None where no mirror changes them."""
    own = under_prefix(inputs, prefix)
    if "margins" in own:  # the part of a pair table that depends on one site alone is a field
        kinds, margins = own["link_kinds"], own.pop("margins")
        owners = jnp.repeat(
            jnp.arange(len(own["link_starts"]) - 1), jnp.diff(own["link_starts"]), total_repeat_length=len(kinds)
        )
        totals = jnp.zeros((len(own["link_starts"]) - 1, len(margins)))
        totals = totals.at[owners, own["kind_tables"][kinds] // margins.shape[1] ** 2].add(couplings[kinds >> 1])
        fields = totals @ margins + (0 if fields is None else fields)
    return own | {
        "couplings": couplings,
        "fields": jnp.zeros(len(variable.values)) if fields is None else fields.ravel(),
    }


def site_fields(variable: Variable, field: Array | None, observed: Array | None) -> Array:
    """From a sweep's field, [site, value] scores in which an observation bars the other values."""
    size, field = len(variable.values), jnp.zeros(()) if field is None else field
    if variable.is_binary:  # a slope, which may be infinite
        gain = jnp.broadcast_to(field * (1 - variable.values[0]), variable.shape)
        field = jnp.minimum(jnp.stack([-gain, gain]), 0)
    full = jnp.broadcast_to(field, (size, *variable.shape)).reshape(size, -1).T
    if observed is None:
        return full
    return jnp.where((observed.reshape(-1, 1) < 0) | (observed.reshape(-1, 1) == jnp.arange(size)), full, -jnp.inf)
