"""Terms over a few sites as small tables. A chain picks its entries by selects, which vectorise as no look-up does."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from isaxc.kernels.common.variables import Variable, every_position
from isaxc.kernels.sampling.conditionals import split_scores
from isaxc.kernels.sampling.graph import Family, Group, term_indices


def with_tables(
    groups: Sequence[Group],
    name: str,
    term: Callable[..., Array],
    family: Family,
    variables: Mapping[str, Variable],
    dtype: Any,
) -> list[Group]:
    """Adds each term of each site, for every value of the term's other sites and then of the site itself."""
    roles = [k for k, variable in enumerate(family.sites) if variable == name]
    others = [k for k in range(len(family.sites)) if k != roles[-1]]
    sizes = [len(variables[family.sites[k]].values) for k in (*others, roles[-1])]
    *values, own = every_position(sizes, 2)

    def tabulate(sites: Array, terms: Array, first_row: Array) -> Group:
        is_own = {k: sites[k] == first_row + jnp.arange(terms.shape[-1], dtype=sites.dtype) for k in roles}
        positions, rows = dict(zip(others, values, strict=True)), {k: sites[k] for k in others}
        # The last role takes the place of the first one that is the site itself.
        last, seen = own, jnp.zeros(terms.shape, bool)
        for k in roles[:-1]:
            moves = is_own[k] & ~seen
            last = jnp.where(moves & ~is_own[roles[-1]], positions[k], last)
            rows[k], positions[k] = jnp.where(moves, sites[roles[-1]], rows[k]), jnp.where(is_own[k], own, positions[k])
            seen |= is_own[k]
        positions[roles[-1]] = last
        scores = term(*term_indices(family, terms), *(positions[k] for k in range(len(family.sites))))
        finite, broken = split_scores(jnp.broadcast_to(scores, (*sizes, *terms.shape)), terms >= 0, family.gives)
        found = {"others": jnp.stack([rows[k] for k in others])}
        if family.gives != "-inf":
            found["finite"] = relative(finite, variables[name]).astype(dtype)
        if broken is not None:
            found["broken"] = relative(broken, variables[name]).astype("int16" if len(terms) < 2**15 else "int32")
        return {f"{family.name}.{part}": array for part, array in found.items()}

    listed = f"{family.name}.sites", f"{family.name}.terms", "first_row"
    return [
        {key: array for key, array in group.items() if key not in listed[:2]}
        | (jax.vmap(tabulate)(*(group[key] for key in listed)) if prod(group[listed[1]].shape) else {})
        for group in groups
    ]


def relative(table: Array, variable: Variable) -> Array:
    """Only the differences between a site's values matter, and a spin or a bit has just one."""
    if variable.is_binary:
        return jnp.diff(table, axis=-3)
    return table - table.max(axis=-3, keepdims=True)
