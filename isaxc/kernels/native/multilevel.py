"""Coarser copies of a model of attractive bonds, in which neighbours are merged so that whole regions move at once.

This is the multilevel scheme of graph partitioners (Hendrickson and Leland, 1995).
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from isaxc.kernels.native.search import ANNEAL
from isaxc.kernels.native.searcher import Searcher
from isaxc.kernels.native.strategies import anneal

LEVEL_SWEEPS = 100
FEWEST_MERGED = 32  # sites


def matched_sites(arrays: Mapping[str, Any], masses: Any, random: np.random.Generator) -> Any:
    """Each site's group. Neighbours pair up where their bond is heavy, and outweighs what their fields lose by it."""
    count, others = len(masses), arrays["link_sites"]
    own, fields = np.repeat(np.arange(count), np.diff(arrays["link_starts"])), arrays["fields"][:-1].reshape(count, -1)
    own, others, weights = (part[own < others] for part in (own, others, arrays["link_weights"]))
    tops = fields.max(axis=1)
    worths = weights + (fields[own] + fields[others]).max(axis=1) - tops[own] - tops[others]
    ratings = worths * random.uniform(0.5, 1, len(own)) / (masses[own] * masses[others]) ** 0.5
    is_free, leaders = arrays["fixed"] == 0, np.arange(count)
    for _ in range(4):
        own, others, ratings = (part[is_free[own] & is_free[others] & (ratings > 0)] for part in (own, others, ratings))
        best = np.zeros(count)
        np.maximum.at(best, np.append(own, others), np.tile(ratings, 2))
        is_mutual = (ratings == best[own]) & (ratings == best[others])
        leaders[others[is_mutual]] = own[is_mutual]
        is_free[own[is_mutual]] = is_free[others[is_mutual]] = False
    return np.unique(leaders, return_inverse=True)[1]


def merged_lists(owners: Any, members: Any, weights: Any, count: int) -> tuple[Any, Any, Any]:
    """Where each owner's list starts, its distinct members, and the total weight of each."""
    span = int(members.max(initial=0)) + 1
    keys, places = np.unique(owners * span + members, return_inverse=True)
    return keys.searchsorted(np.arange(count + 1) * span), keys % span, np.bincount(places, weights, len(keys))


def merged_model(arrays: Mapping[str, Any], groups: Any) -> dict[str, Any]:
    """The model in which all sites of a group have one value. It makes no exchanges."""
    count, size = int(groups.max()) + 1, int(arrays["cells"][1])
    cells, leaders = (groups[:, None] * size + np.arange(size)).ravel(), np.unique(groups, return_index=True)[1]
    own, others = np.repeat(groups, np.diff(arrays["link_starts"])), groups[arrays["link_sites"]]
    between = own != others
    starts, sites, weights = merged_lists(own[between], others[between], arrays["link_weights"][between], count)
    owners = np.repeat(cells, np.diff(arrays["amount_starts"]))
    amounts = merged_lists(owners, arrays["amount_totals"], arrays["amounts"], count * size)
    return {
        **arrays,
        **dict(zip(("amount_starts", "amount_totals", "amounts"), amounts, strict=True)),
        **{name: arrays[name][leaders] for name in ("observed", "fixed", "is_tied", "permutations")},
        "site_count": count,
        "cell_count": count * size,
        "exchange_count": 0,
        "partner_count": 0,
        "neighbour_count": 0,
        "cells": size * np.arange(count + 1),
        "fields": np.append(np.bincount(cells, arrays["fields"][:-1]), 0),
        "link_starts": starts,
        "link_sites": sites,
        "link_cells": size * sites,
        "link_weights": weights,
        "goal": np.inf,
        "best.size": count,
    }


def coarse_values(searcher: Searcher, model: Mapping[str, Any], masses: Any, sweeps: int) -> Any:
    """A start for a model whose sites stand for `masses` sites each."""
    groups, random = matched_sites(model, masses, searcher.random), searcher.random
    if len(masses) < FEWEST_MERGED or groups.max() > 0.9 * len(masses) or searcher.is_over():
        return np.where(model["fixed"], model["observed"], random.integers(searcher.sizes[0], size=len(masses)))
    coarse, masses = merged_model(model, groups), np.bincount(groups, masses)
    level, weight = Searcher(coarse, searcher.loops, random, sweeps, math.inf), masses.mean() ** 0.5
    level.restart(coarse_values(searcher, coarse, masses, sweeps))
    level.hot, level.cold = searcher.hot / weight, searcher.cold
    level.scale, level.prices = searcher.scale, searcher.prices / weight
    anneal(level, 0 if searcher.is_over() else 1)
    return level.arrays["values"][groups]


def anneal_by_levels(searcher: Searcher, share: float) -> None:
    """Short anneals, each from the answer of a coarser model."""
    end, hot, cold = min(searcher.spent() + share, 1), searcher.hot, searcher.cold
    while not searcher.is_over() and (left := end - searcher.spent()) > 1e-12:
        sweeps = int(min(max(left * searcher.total_sweeps(ANNEAL) / 3, 1), LEVEL_SWEEPS))
        searcher.arrays["values"][:] = coarse_values(searcher, searcher.model, np.ones(len(searcher.sizes)), sweeps)
        anneal(searcher, min(end - searcher.spent(), sweeps / searcher.total_sweeps(ANNEAL)))
        searcher.hot, searcher.cold = hot, cold
