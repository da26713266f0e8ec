"""The native redraws of patches, called from JAX on one variable's codes."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax import Array, lax

from isaxc.kernels.common.noise import noise
from isaxc.kernels.common.variables import Variable, encode, positions_of
from isaxc.kernels.native.patches import Patches, run_patches
from isaxc.kernels.sampling.conditionals import Temperature
from isaxc.kernels.sampling.moves.metropolis import Assess, Codes, metropolis
from isaxc.kernels.sampling.native import call_loops, under_prefix


def redraw_patches(
    key: Array,
    stream: int,
    codes: Codes,
    chain: Array,
    temperature: Temperature,
    variables: Mapping[str, Variable],
    tables: Mapping[str, Array],
    assess: Assess,
    attempts: int,
    members: int,
    memory: int,
    states: int,
    messages: int,
) -> Codes:
    """The loops are reversible under their own fields and pairs, so Metropolis's rule corrects them to the true score.

    The last four numbers are the most that any patch has.
    """
    ((name, variable),) = variables.items()
    size, sites = len(variable.values), codes[name][0].size
    given = under_prefix(tables, "patches.")
    with jax.enable_x64(True):
        words = jnp.stack(noise(key, stream, jnp.uint32(0), chain), 1)
        given |= {
            "site_count": sites,
            "value_count": size,
            "fixed": jnp.broadcast_to(tables.get(f"{name}.observed", -1) >= 0, variable.shape).ravel(),
            "shape_count": len(given["shape_odds"]) - 1,
            "attempts": attempts,
            "chain_count": len(chain),
            "seeds": lax.bitcast_convert_type(words, jnp.int32).ravel(),
            "betas": temperature.beta,
            "given_values": positions_of(codes[name]).ravel(),
        }
        sizes = {"new_values": codes[name].size, "gains": len(chain), "values": sites, "places": sites}
        sizes |= dict.fromkeys(("members", "old_values", "path", "stage_starts"), members + 1)
        sizes |= {"choices": size, "site_weights": members * size, "lag_weights": members * memory * size**2}
        sizes |= {"messages": messages, "recent": states, "distant": states, "mixing": size**2, "powers": memory + 1}
        found = call_loops(run_patches, Patches, given, sizes, ["new_values", "gains"])
    proposal = {name: encode(variable, found["new_values"].reshape(codes[name].shape))}
    word, bias = noise(key, stream + 1, jnp.uint32(0), chain)[0], -temperature.beta * found["gains"]
    return metropolis(word, temperature, (codes, *assess(codes)), proposal, assess, bias)[0]
