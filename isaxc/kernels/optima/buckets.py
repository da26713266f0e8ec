"""Mini-bucket elimination (Dechter and Rish, 2003) with moment matching (Ihler and others, 2012), and a beam search
that it guides. A *function* is a sorted scope of sites, and a table with an axis for each.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from isaxc.kernels.optima.messages import DualAscent
from isaxc.kernels.optima.network import CostNetwork, Incumbent

BUCKET_ROUNDS = ((2**8, 2**5), (2**12, 2**8), (2**16, 2**11), (2**19, 2**13), (2**22, 2**15))  # entries and beams
BUCKET_PASSES = 1000
MOST_BUCKET_TERMS = 2**17
MOST_FILL_DEGREE = 40  # with more neighbours, a site is rated as if none of them were joined


def bucket_search(network: CostNetwork, incumbent: Incumbent, run_messages: Callable[[int], int]) -> None:
    close_gap(DualAscent(network, incumbent, run_messages), BUCKET_ROUNDS)


def close_gap(dual: DualAscent, rounds: Sequence[tuple[int, int]]) -> None:
    """Each round rules out what it can by messages, and searches the rest with larger tables and a wider beam."""
    network, incumbent = dual.network, dual.incumbent
    for most_entries, beam_width in rounds:
        dual.ascend(BUCKET_PASSES, prunes=True)
        if incumbent.is_over() or dual.lower >= dual.cutoff or len(network.arrays["weights"]) > MOST_BUCKET_TERMS:
            return
        live, functions = dual.remainder()
        buckets = MiniBuckets([len(own) for own in live], functions, incumbent)
        if not buckets.eliminate(most_entries):
            return
        incumbent.tighten(min(buckets.lower, dual.cutoff))
        lower, choices = buckets.beam_search(beam_width)
        if choices is not None:
            incumbent.offer(np.array([own[k] for own, k in zip(live, choices, strict=True)]))
        incumbent.tighten(min(lower, dual.cutoff))


class MiniBuckets:
    """Inside it, sites are numbered by their place in the order of elimination. Those with one value have none."""

    def __init__(self, sizes: Sequence[int], functions: Iterable[Any], incumbent: Incumbent) -> None:
        self.incumbent, self.site_count = incumbent, len(sizes)
        free = [([site for site in scope if sizes[site] > 1], table.squeeze()) for scope, table in functions]
        self.order = min_fill_order(sizes, [scope for scope, _ in free], incumbent)
        places = {site: place for place, site in enumerate(self.order)}
        self.sizes = [sizes[site] for site in self.order]
        self.buckets: list[dict[tuple[int, ...], Any]] = [{} for _ in self.order]  # by the first site of each scope
        self.outgoing: list[list[Any]] = [[] for _ in self.order]
        self.lower = 0.0
        for scope, table in free:
            own = [places[site] for site in scope]
            self.file(tuple(sorted(own)), table.transpose(np.argsort(own)))

    def file(self, scope: tuple[int, ...], table: Any) -> None:
        if scope:
            bucket = self.buckets[scope[0]]
            bucket[scope] = bucket[scope] + table if scope in bucket else table
        else:
            self.lower += float(table)

    def eliminate(self, most_entries: int) -> bool:
        """False if the time or the memory ran out."""
        room = self.incumbent.memory / 8 - 16 * most_entries
        for site, bucket in enumerate(self.buckets):
            parts = self.partition(bucket, most_entries)
            room -= sum(2 * self.entry_count(scope[1:]) for scope, _ in parts)
            if room < 0 or self.incumbent.is_over():
                return False
            sums = [self.summed(scope, members, bucket) for scope, members in parts]
            if len(sums) > 1:  # the parts agree on each value's least cost, which tightens the bound
                margins = [table.reshape(len(table), -1).min(axis=1) for table in sums]
                mean = np.mean(margins, axis=0)
                for table, margin in zip(sums, margins, strict=True):
                    table.T[...] += mean - np.where(margin < np.inf, margin, 0)
            for (scope, _), table in zip(parts, sums, strict=True):
                self.outgoing[site].append((scope[1:], table.min(axis=0)))
                self.file(*self.outgoing[site][-1])
        return True

    def entry_count(self, scope: Iterable[int]) -> int:
        return math.prod(self.sizes[site] for site in scope)

    def partition(self, scopes: Iterable[tuple[int, ...]], most_entries: int) -> list[tuple[tuple[int, ...], Any]]:
        """Largest first, each scope joins the part that it enlarges least, if there is room."""
        parts: list[tuple[set[int], list[tuple[int, ...]]]] = []
        for scope in sorted(scopes, key=self.entry_count, reverse=True):
            growths = [(self.entry_count(set(scope) - sites), self.entry_count(sites)) for sites, _ in parts]
            fits = [(grown, k) for k, (grown, size) in enumerate(growths) if grown == 1 or grown * size <= most_entries]
            if not fits:
                parts.append((set(), []))
            sites, members = parts[min(fits)[1] if fits else -1]
            sites.update(scope)
            members.append(scope)
        return [(tuple(sorted(sites)), members) for sites, members in parts]

    def summed(self, scope: tuple[int, ...], members: Sequence[tuple[int, ...]], bucket: Mapping[Any, Any]) -> Any:
        """The smallest tables come first, so that few additions are of full size."""
        total = np.zeros(())
        for member in reversed(members):
            total = total + bucket[member].reshape([self.sizes[site] if site in member else 1 for site in scope])
        return total

    def beam_search(self, width: int) -> tuple[float, Any]:
        """A lower bound, and the best assignment found. Each state's estimate never exceeds the cost of completing it,
        so only the states that were dropped from the beam can do better.
        """
        last_use = {
            site: own for own in reversed(range(len(self.order))) for scope in self.buckets[own] for site in scope
        }
        estimates, lower, steps = np.array([self.lower]), self.incumbent.cutoff(), []
        columns: dict[int, Any] = {}  # each state's values, for the sites that some later bucket reads
        keys, multipliers = np.zeros(1, np.int64), np.random.default_rng(0).integers(2**63, size=len(self.order))
        for site in reversed(range(len(self.order))):
            if self.incumbent.is_over():
                return self.lower, None
            for scope, table in self.outgoing[site]:
                estimates = estimates - table[tuple(columns[other] for other in scope)]
            children = np.repeat(estimates[None], self.sizes[site], axis=0)
            for scope, table in self.buckets[site].items():
                children += table[:, *(columns[other] for other in scope[1:])].reshape(len(table), -1)
            ranked = np.flatnonzero(children < self.incumbent.cutoff())
            ranked = ranked[np.argsort(children.ravel()[ranked])]
            if not len(ranked):
                return lower, None
            values, parents = np.divmod(ranked, len(estimates))
            for other in [other for other in columns if last_use[other] == site]:
                keys = keys - multipliers[other] * columns.pop(other)
            keys = keys[parents] + multipliers[site] * values * (last_use[site] < site)
            kept = np.sort(np.unique(keys, return_index=True)[1])  # of states with one future, the cheapest
            if len(kept) > width:
                lower, kept = min(lower, children.flat[ranked[kept[width]]]), kept[:width]
            estimates, keys = children.ravel()[ranked[kept]], keys[kept]
            values, parents = values[kept].astype(np.min_scalar_type(self.sizes[site])), parents[kept]
            columns = {other: column[parents] for other, column in columns.items()}
            columns |= {site: values} if last_use[site] < site else {}
            steps.append((values, parents.astype(np.uint16)))
        choices, state = np.zeros(self.site_count, int), 0
        for site, (values, parents) in zip(self.order, reversed(steps), strict=True):
            choices[site], state = values[state], parents[state]
        return min(lower, float(estimates[0])), choices


def min_fill_order(sizes: Sequence[int], scopes: Iterable[Sequence[int]], incumbent: Incumbent) -> list[int]:
    """Least fill first, and then rearranged so that each subtree of the elimination tree is in one piece."""
    around: dict[int, set[int]] = {site: set() for site, size in enumerate(sizes) if size > 1}
    for scope in scopes:
        for site in scope:
            around[site].update(set(scope) - {site})

    def rating(site: int) -> tuple[float, float, int]:
        others = around[site]
        is_counted = len(others) <= MOST_FILL_DEGREE
        fill = sum(len(others - around[other]) - 1 for other in others) if is_counted else len(others) ** 2
        return fill, sum(math.log(sizes[other]) for other in others), site

    ratings = {site: rating(site) for site in around}
    heap, later = sorted(ratings.values()), dict[int, set[int]]()
    while heap:
        if ratings.get(site := (top := heapq.heappop(heap))[-1]) != top:
            continue
        if len(around[site]) > 4 * MOST_FILL_DEGREE or incumbent.is_over():  # the rest is all but one clique
            return [*later, *sorted(ratings, key=ratings.__getitem__)]
        del ratings[site]
        later[site] = others = around.pop(site)
        for other in others:
            around[other] |= others
            around[other] -= {site, other}
        for other in others:
            ratings[other] = rating(other)
            heapq.heappush(heap, ratings[other])
    places, children = {site: place for place, site in enumerate(later)}, {site: list[int]() for site in (*later, -1)}
    for site, others in later.items():
        children[min(others, key=places.__getitem__, default=-1)].append(site)
    stack, order = children[-1][::-1], []
    while stack:
        order.append(stack.pop())
        stack += children[order[-1]][::-1]
    return order[::-1]
