"""Orders of the sites: along lines for a tensor train, and greedy ones for elimination."""

import heapq
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from itertools import combinations, permutations

import numpy as np
lazy from scipy.sparse import coo_array, csgraph

from isaxc.analysis.exact.network import Network
from isaxc.analysis.exact.tables import Numbering
from isaxc.model.objects import Ints

MOST_PERMUTED_AXES = 3
LARGEST_RATED_DEGREE = 60  # no site with more neighbours can be eliminated, so its fill is not worth counting
TREE_LIKE_DEGREE = 3  # ordering such sites is a part of the cost of each site, which a contraction's estimate holds
SECONDS_PER_RATING, SECONDS_PER_PAIR = 4e-6, 32e-9


def axis_orders(numbering: Numbering) -> Iterator[Ints]:
    """As declared, and then along each choice of axes, with the variables interleaved and single sites first."""
    yield np.arange(numbering.count)
    rank = max(len(variable.shape) for variable in numbering.variables)
    if rank == 0 or (rank == 1 and len(numbering.variables) == 1):
        return
    places = [np.indices(v.shape, np.int32).reshape(len(v.shape), v.size) for v in numbering.variables]
    coordinates = np.concatenate(
        [np.pad(own, ((0, rank - len(own)), (0, 0)), constant_values=-1) for own in places], axis=1
    )
    for axes in permutations(range(rank)) if rank <= MOST_PERMUTED_AXES else [tuple(range(rank))]:
        yield np.lexsort(coordinates[list(axes[::-1])])


def neighbour_pairs(network: Network, lines: bool = False) -> Ints:
    """[2, pairs] of sites that share a table or an item and, with `lines`, that follow each other in a formula."""
    scopes = [table.uses[1] for table in network.tables]
    for formula in network.formulas:
        for items in (items for accumulator in formula.accumulators for items in accumulator.items):
            scopes += [items.sites] + [np.stack([items.sites[0, :-1], items.sites[0, 1:]])] * lines
    pairs = [np.stack(pair) for scope in scopes for pair in combinations(scope, 2)]
    return np.concatenate([np.zeros((2, 0), np.int64), *pairs], axis=1)


def graph_orders(pairs: Ints, count: int) -> Iterator[Ints]:
    """Breadth first from an end of the graph, which suits strips, and depth first, which suits trees."""
    graph = coo_array((np.ones(pairs.shape[1], bool), pairs.astype(np.int32)), shape=(count, count)).tocsr()
    graph = graph + graph.T
    order = csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True)
    yield order
    yield order[::-1]
    if count <= 20_000 and csgraph.connected_components(graph)[0] == 1:
        yield csgraph.depth_first_order(graph, int(np.argmax(np.diff(graph.indptr))), return_predecessors=False)


def most_constrained_first(network: Network) -> Ints:
    """Each next site is the one that brings the rules nearest to being complete, so that they cut states early."""
    scopes, count = [table.uses[1] for table in network.rules], network.numbering.count
    is_open, order = network.allowed.sum(axis=1) > 1, []
    while is_open.any():
        gains = np.zeros(count)
        for sites in scopes:
            gains += np.bincount(sites.ravel(), np.tile(0.25 ** is_open[sites].sum(axis=0), len(sites)), count)
        order.append(int(np.where(is_open, gains, -1).argmax()))
        is_open[order[-1]] = False
    return np.append(np.setdiff1d(np.arange(count), order), order).astype(np.int64)


def hidden_first(pairs: Ints, count: int, declared: int) -> Ints:
    """As declared, with each hidden site just before its last declared neighbour, so that chains advance together."""
    keys, (low, high) = np.where(np.arange(count) < declared, np.arange(count), -1.0), np.sort(pairs, axis=0)
    np.maximum.at(keys, high[(is_link := (low < declared) & (high >= declared))], low[is_link] - 0.5)
    is_last = np.isin(np.arange(count), low[low >= declared], invert=True) & (np.arange(count) >= declared)
    return np.argsort(keys + is_last, kind="stable")


def neighbour_sets(pairs: Ints, free: Sequence[int]) -> dict[int, set[int]]:
    around: dict[int, set[int]] = {site: set() for site in free}
    for a, b in pairs.T.tolist():
        if a != b and a in around and b in around:
            around[a].add(b)
            around[b].add(a)
    return around


def least_width(graph: dict[int, set[int]], enough: int) -> int:
    """In any order, some site has this many neighbours when it is eliminated. It stops at `enough`.

    This is the minor-min-width bound: merging a site into a neighbour never adds to the treewidth.
    """
    around = {site: set(others) for site, others in graph.items()}
    heap, width = sorted((len(others), site) for site, others in around.items()), 0
    while heap and width < enough:
        degree, site = heapq.heappop(heap)
        if site not in around or len(around[site]) != degree:
            continue
        others, width = around.pop(site), max(width, degree)
        heir = min(others, key=lambda other: len(around[other]), default=site)
        for other in others:
            around[other].discard(site)
            if other != heir:
                around[other].add(heir)
                around[heir].add(other)
        for other in others:
            heapq.heappush(heap, (len(around[other]), other))
    return width


def minor_density(pairs: Ints, count: int, enough: int) -> int:
    """A weaker bound than `least_width`, in array operations: no minor has more edges per site than the treewidth.

    In each round, about half of the sites merge, each into the neighbour that has the fewest edges.
    """
    generator, width = np.random.default_rng(0), 0
    while width < enough and count > 2 * width and (pairs := pairs[:, pairs[0] != pairs[1]]).size:
        ends = np.minimum(*pairs), np.maximum(*pairs)
        pairs = np.stack(coo_array((np.ones(pairs.shape[1], bool), ends)).tocsr().nonzero())
        degrees = np.bincount(pairs.ravel())
        pairs, degrees = (np.cumsum(degrees > 0) - 1)[pairs], degrees[degrees > 0]
        count = len(degrees)
        width = max(width, math.ceil(pairs.shape[1] / count))
        merges = generator.random(count) < np.where(degrees > degrees.mean(), 0.25, 0.6)
        sites, last = np.arange(count), count * count
        offers, choices = np.where(merges, last, degrees * count + sites), np.full(count, last)
        for site, other in (pairs, pairs[::-1]):
            np.minimum.at(choices, site, offers[other])
        pairs = np.where(merges & (choices < last), choices % count, sites)[pairs]
    return width


def greedy_order(
    graph: dict[int, set[int]],
    bits: Sequence[float],
    seed: int,
    limit: float,
    seconds: float,
    last: Set[int] = frozenset(),
) -> tuple[list[int], float, float]:
    """Least fill first, the entries of all its steps, and the seconds of work that it counted.

    It gives up once the entries pass `limit` or the work passes `seconds`, and then the order is incomplete.
    `bits` is the logarithm of each site's size. Seeds above 0 add noise, and some weigh size instead of fill.
    The sites in `last` come after all others.
    """
    around = {site: set(others) for site, others in graph.items()}
    noise, depth, work = random.Random(seed), dict.fromkeys(graph, 0), 0.0

    def rating(site: int) -> tuple[bool, float, int, float, int]:
        nonlocal work
        others = around[site]
        if len(others) > LARGEST_RATED_DEGREE:
            return site in last, math.inf, len(others), 0, site
        if seed or len(others) > TREE_LIKE_DEGREE:
            work += SECONDS_PER_RATING + SECONDS_PER_PAIR * len(others) * (len(others) + 10)
        fill = sum(len(others - around[other]) - 1 for other in others) / 2 if len(others) > 1 else 0
        size = sum(bits[other] for other in others)
        score = (size if seed % 4 == 3 else fill) * (1 + 0.4 * noise.random() * (seed > 1))
        return site in last, score if fill else -1, 0 if fill else depth[site], size + noise.random() * bool(seed), site

    ratings = {site: rating(site) for site in around if work <= seconds}
    heap, order, entries = sorted(ratings.values()), [], 0.0
    while heap and entries <= limit and work <= seconds:
        if ratings.get(site := (best := heapq.heappop(heap))[-1]) != best:
            continue
        del ratings[site]
        others = around.pop(site)
        order.append(site)
        entries += 2 ** min(bits[site] + sum(bits[other] for other in others), 1000)
        changed = set(others)
        for other in others:
            around[other].discard(site)
            depth[other] = max(depth[other], depth[site] + 1)
            for new in others - around[other] - {other}:
                around[other].add(new)
                if other < new and len(graph) < 5000:
                    changed |= around[other] & around[new]
                    work += SECONDS_PER_PAIR * min(len(around[other]), len(around[new]))
        for other in changed - {site}:
            ratings[other] = rating(other)
            heapq.heappush(heap, ratings[other])
    return order, entries, work


def cliques_along(graph: dict[int, set[int]], order: Sequence[int]) -> Iterator[tuple[int, set[int]]]:
    """Each site of an order, and its neighbours when it is eliminated. Sites that the order lacks are ignored."""
    place = {site: k for k, site in enumerate(order)}
    fill = defaultdict[int, set[int]](set)
    for k, site in enumerate(order):
        yield site, (others := fill.pop(site, set()) | {other for other in graph[site] if place.get(other, -1) > k})
        if others:
            parent = min(others, key=place.__getitem__)
            fill[parent] |= others - {parent}


def entries_along(graph: dict[int, set[int]], bits: Sequence[float], order: Sequence[int], limit: float) -> float:
    """The entries of all steps of eliminating in an order, or something over `limit`."""
    entries = 0.0
    for site, others in cliques_along(graph, order):
        entries += 2 ** min(bits[site] + sum(bits[other] for other in others), 1000)
        if entries > limit:
            break
    return entries
