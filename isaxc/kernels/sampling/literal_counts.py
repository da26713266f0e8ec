"""Clauses of any length, from each one's number of true literals, which the state keeps as [clauses, chains]."""

from collections.abc import Mapping, Sequence

import jax.numpy as jnp
from jax import Array

from isaxc.kernels.common.compiling import staged
from isaxc.kernels.common.expressions import add_up
from isaxc.kernels.sampling.conditionals import Scores
from isaxc.kernels.sampling.graph import Group, Tile


def with_clauses(groups: Sequence[Group], inputs: Mapping[str, Array], name: str, weights: Array) -> list[Group]:
    """Each site's clauses. A pad has the last, which is spare, and a slope of 0."""
    numbers, slopes, rules = (inputs[f"{name}.clauses.{part}"] for part in ("numbers", "slopes", "rules"))

    def arranged(literals: Array) -> Group:
        own = numbers[literals]
        found = {"numbers": own, "slopes": slopes[literals], "weights": weights[own], "rules": rules[own]}
        return {f"clauses.{part}": array for part, array in found.items()}

    return [
        {k: a for k, a in group.items() if not k.startswith("clauses.")} | arranged(group["clauses.terms"])
        for group in groups
    ]


def count_literals(codes: Array, inputs: Mapping[str, Array], name: str) -> Array:
    numbers, slopes, sites, bases = (
        inputs[f"{name}.clauses.{part}"] for part in ("numbers", "slopes", "sites", "bases")
    )
    bits = (codes.reshape(len(codes), -1).T == 1)[sites]
    return jnp.broadcast_to(bases[:, None], (len(bases), len(codes))).at[numbers].add(slopes[:, None] * bits)


def clause_scores(tile: Tile) -> Scores:
    arrays, bits = tile.arrays_of("clauses"), staged((tile.own == 1).astype(jnp.int16))
    slopes = arrays["slopes"][..., None]
    without = staged(tile.read(f"{tile.name}.literals", arrays["numbers"])) - slopes * bits
    changes = staged((without + slopes == 0).astype(jnp.int16) - (without == 0))

    def total(part: str) -> Array:
        found = staged(add_up(arrays[part][..., None] * changes, longest=8))
        return jnp.stack([jnp.zeros_like(found), found])

    return Scores(total("weights"), total("rules").astype(jnp.float32))
