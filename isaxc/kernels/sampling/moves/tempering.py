"""Ladders of chains along the path from the uniform distribution to the model. Chains swap rungs, not states."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from isaxc.kernels.common.noise import noise
from isaxc.kernels.sampling.conditionals import Heat
from isaxc.kernels.sampling.moves.metropolis import accepted


def replicas(ladders: Array, rungs: int) -> Array:
    """The chain numbers of some ladders."""
    return (ladders[:, None] * rungs + jnp.arange(rungs, dtype=jnp.uint32)).ravel()


def new_ladders(chains: int, rungs: int) -> dict[str, Array]:
    """Each array is [ladders, rungs]. `score` and `violations` are by rung, as of the last swaps."""
    places = jnp.tile(jnp.arange(rungs, dtype=jnp.int32), (chains // rungs, 1))
    zeros = jnp.zeros(places.shape)
    return {
        "rung": places,
        "holder": places,
        "heading": 0 * places,
        "trips": 0 * places,
        "round": 0 * places,
        "score": zeros,
        "violations": zeros,
    }


def rung_heats(tables: Mapping[str, Any]) -> Heat:
    """The ladder stretches to end at a beta other than the one that it was built for."""
    stretch = (tables["beta"] - tables["ladder.built_for"]) * tables["ladder.places"]
    return Heat(tables["ladder.betas"] + stretch, tables["ladder.strictness"])


def heat_on(ladders: Mapping[str, Array], tables: Mapping[str, Any], dtype: Any) -> Heat:
    return Heat(*(part[ladders["rung"].ravel()].astype(dtype) for part in rung_heats(tables)))


def swap_rungs(
    key: Array,
    stream: int,
    ladders: Mapping[str, Array],
    chain: Array,
    tables: Mapping[str, Any],
    strain: tuple[Array, Array],
) -> dict[str, Array]:
    """Even and odd pairs of rungs take turns, which carries a chain along the ladder rather than to and fro."""
    rung, holder = ladders["rung"], ladders["holder"]
    own = jnp.arange(rung.shape[1], dtype=jnp.int32)
    partner = jnp.clip(own + 1 - 2 * ((own + ladders["round"][0, 0]) % 2), 0, len(own) - 1)
    score, violations = (jnp.take_along_axis(part.reshape(rung.shape), holder, axis=1) for part in strain)
    low, high = jnp.minimum(own, partner), jnp.maximum(own, partner)
    betas, strictness = rung_heats(tables)
    stricter = jnp.where(strictness[high] == strictness[low], 0, strictness[high] - strictness[low])
    word = noise(key, stream, low, chain.reshape(rung.shape)[:, :1])[0]
    taken = accepted(
        word,
        (betas[high] - betas[low]) * (score[:, low] - score[:, high]),
        stricter,
        violations[:, low] - violations[:, high],
    )
    rung = jnp.where(jnp.take_along_axis(taken, rung, axis=1), partner[rung], rung)
    holder, score, violations = (jnp.where(taken, part[:, partner], part) for part in (holder, score, violations))
    # A round trip is from the uniform end to the model and back.
    heading = jnp.where(
        rung == 0, 1, jnp.where((rung == len(own) - 1) & (ladders["heading"] == 1), -1, ladders["heading"])
    )
    trips = ladders["trips"] + ((rung == 0) & (ladders["heading"] == -1))
    moved = {"rung": rung, "holder": holder, "heading": heading, "trips": trips, "round": ladders["round"] ^ 1}
    return moved | {"score": score, "violations": violations}


def on_rungs(stored: Any, ladders: Mapping[str, Array], rungs: Array, axis: int) -> Any:
    """The chains that are on some rungs, rung after rung. `axis` is the one over chains."""
    holder = ladders["holder"]
    chosen = (holder[:, rungs] + holder.shape[1] * jnp.arange(len(holder))[:, None]).T.ravel()
    return jax.tree.map(lambda array: jnp.take(array, chosen, axis, mode="clip"), stored)
