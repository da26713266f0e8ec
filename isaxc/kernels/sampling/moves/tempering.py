"""Parallel tempering, from the uniform distribution to the model. Replicas swap temperatures, not states."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from isaxc.kernels.common.noise import noise
from isaxc.kernels.sampling.conditionals import Temperature
from isaxc.kernels.sampling.moves.metropolis import accepted


def replicas(ladders: Array, temperatures: int) -> Array:
    """The chain numbers of some ladders."""
    return (ladders[:, None] * temperatures + jnp.arange(temperatures, dtype=jnp.uint32)).ravel()


def new_ladders(chains: int, temperatures: int) -> dict[str, Array]:
    """Each array is [ladders, temperatures]. `score` and `violations` are by temperature, as of the last swaps."""
    places = jnp.tile(jnp.arange(temperatures, dtype=jnp.int32), (chains // temperatures, 1))
    zeros = jnp.zeros(places.shape)
    return {
        "temperature": places,
        "replica": places,
        "heading": 0 * places,
        "trips": 0 * places,
        "round": 0 * places,
        "score": zeros,
        "violations": zeros,
    }


def ladder_temperatures(tables: Mapping[str, Any]) -> Temperature:
    """The ladder stretches to end at a beta other than the one that it was built for."""
    stretch = (tables["beta"] - tables["ladder.built_for"]) * tables["ladder.places"]
    return Temperature(tables["ladder.betas"] + stretch, tables["ladder.penalty"])


def aimed_at_beta(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The ladder of a scan has a target for each beta. This keeps only the nearest, and stretches it to `beta`."""
    betas, places, targets = (inputs[f"ladder.{part}"] for part in ("betas", "places", "targets"))
    target = targets[jnp.abs(betas[targets] - inputs["beta"]).argmin()]
    aimed = {
        "ladder.targets": target[None],
        "ladder.built_for": betas[target],
        "ladder.places": places / places[target],
    }
    return {**inputs, **aimed}


def chain_temperatures(ladders: Mapping[str, Array], tables: Mapping[str, Any], dtype: Any) -> Temperature:
    return Temperature(*(part[ladders["temperature"].ravel()].astype(dtype) for part in ladder_temperatures(tables)))


def swap_temperatures(
    key: Array,
    stream: int,
    ladders: Mapping[str, Array],
    chain: Array,
    tables: Mapping[str, Any],
    assessed: tuple[Array, Array],
) -> dict[str, Array]:
    """Even and odd pairs of temperatures take turns, which carries a chain along the ladder rather than to and fro."""
    temperature, replica = ladders["temperature"], ladders["replica"]
    own = jnp.arange(temperature.shape[1], dtype=jnp.int32)
    partner = jnp.clip(own + 1 - 2 * ((own + ladders["round"][0, 0]) % 2), 0, len(own) - 1)
    score, violations = (jnp.take_along_axis(part.reshape(temperature.shape), replica, axis=1) for part in assessed)
    low, high = jnp.minimum(own, partner), jnp.maximum(own, partner)
    betas, penalty = ladder_temperatures(tables)
    extra_penalty = jnp.where(penalty[high] == penalty[low], 0, penalty[high] - penalty[low])
    word = noise(key, stream, low, chain.reshape(temperature.shape)[:, :1])[0]
    taken = accepted(
        word,
        (betas[high] - betas[low]) * (score[:, low] - score[:, high]),
        extra_penalty,
        violations[:, low] - violations[:, high],
    )
    temperature = jnp.where(jnp.take_along_axis(taken, temperature, axis=1), partner[temperature], temperature)
    replica, score, violations = (jnp.where(taken, part[:, partner], part) for part in (replica, score, violations))
    # A round trip is from the uniform end to the model and back.
    heading = jnp.where(
        temperature == 0,
        1,
        jnp.where((temperature == len(own) - 1) & (ladders["heading"] == 1), -1, ladders["heading"]),
    )
    trips = ladders["trips"] + ((temperature == 0) & (ladders["heading"] == -1))
    moved = {
        "temperature": temperature,
        "replica": replica,
        "heading": heading,
        "trips": trips,
        "round": ladders["round"] ^ 1,
    }
    return moved | {"score": score, "violations": violations}


def at_temperatures(stored: Any, ladders: Mapping[str, Array], temperatures: Array, axis: int) -> Any:
    """The replicas that are at some temperatures, in the order of those. `axis` is the one over chains."""
    replica = ladders["replica"]
    chosen = (replica[:, temperatures] + replica.shape[1] * jnp.arange(len(replica))[:, None]).T.ravel()
    return jax.tree.map(lambda array: jnp.take(array, chosen, axis, mode="clip"), stored)
