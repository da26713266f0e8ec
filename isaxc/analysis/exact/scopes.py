"""Which sites each term still joins, once others have lost values. A satisfied clause, for one, joins none."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from isaxc.analysis.exact import orders
from isaxc.analysis.exact.network import Network
from isaxc.analysis.exact.tables import Table
from isaxc.model.objects import Bools, Ints

MOST_COMPARED = 2**24  # entries of one table's terms


@dataclass(frozen=True)
class Scopes:
    network: Network
    included: Bools  # for each site
    terms: list[Ints]  # for each table, the numbers of its terms that are included
    joined: list[Ints]  # for each table, [sites of a term, those terms], with -1 where a site's value does not matter

    @staticmethod
    def of(network: Network) -> Scopes:
        left, joined = network.allowed.sum(axis=1), []
        for table in network.tables:
            sites = table.uses[1]
            joined.append(np.where(left[sites] > 1, sites, -1))
            if network.is_settled(table):
                is_narrowed = (left[sites] < np.array(table.sizes)[:, None]).any(axis=0) & (joined[-1] >= 0).any(axis=0)
                if 0 < len(terms := np.flatnonzero(is_narrowed)) * table.choices <= MOST_COMPARED:
                    joined[-1][:, terms] = np.where(_matter(table, terms, network.allowed), joined[-1][:, terms], -1)
        return Scopes(network, np.ones(len(left), bool), [np.arange(each.shape[1]) for each in joined], joined)

    def among(self, sites: Bools) -> Scopes:
        """Without the other sites, and their terms."""
        kept = [((each < 0) | sites[each]).all(axis=0) for each in self.joined]
        terms, joined = (
            [a[..., own] for a, own in zip(parts, kept, strict=True)] for parts in (self.terms, self.joined)
        )
        return Scopes(self.network, sites, terms, joined)

    @cached_property
    def sizes(self) -> Ints:
        """The values that each site has left."""
        return self.network.allowed.sum(axis=1)

    @cached_property
    def free(self) -> Ints:
        return np.flatnonzero(self.included & (self.sizes > 1))

    @cached_property
    def pairs(self) -> Ints:
        found = [np.stack(pair) for scope in self.joined for pair in combinations(scope, 2)]
        pairs = np.concatenate([np.zeros((2, 0), np.int64), *found], axis=1)
        return pairs[:, (pairs >= 0).all(axis=0)]

    @cached_property
    def graph(self) -> dict[int, set[int]]:
        return orders.neighbour_sets(self.pairs, self.free.tolist())


def _matter(table: Table, terms: Ints, allowed: Bools) -> Bools:
    """[sites of a term, terms]: whether a site's value can change the term, among the values that are left."""
    rows, sites = (part[..., terms] for part in table.uses)
    logs, possible = table.values()[rows].reshape(len(rows), *table.sizes), table.among(sites, allowed)
    highs, lows = np.where(possible, logs, -np.inf), np.where(possible, logs, np.inf)
    differ = (~(highs.max(axis=axis) <= lows.min(axis=axis)) for axis in range(1, logs.ndim))
    return np.array([each.reshape(len(rows), -1).any(axis=1) for each in differ])
