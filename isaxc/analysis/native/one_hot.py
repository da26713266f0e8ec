"""Groups of bits of which just one should be 1, as a rule, as clauses, or as the penalties of a QUBO.

A search tries the groups as single sites, beside the bits themselves, so a group may be a mere guess.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.sparse import coo_array

from isaxc.analysis.native.terms import NativeTerms
from isaxc.model.objects import Bools, Floats, Ints

FEWEST_MEMBERS = 3


@dataclass(frozen=True)
class BitPairs:
    """The pairs of a model of two-valued sites, each once."""

    ends: Ints  # [2, pairs]
    tables: Floats  # [pair, first's value, second's value]
    is_rule: Bools

    @staticmethod
    def of(engine: NativeTerms) -> BitPairs:
        arrays = engine.arrays
        own = np.repeat(np.arange(arrays["site_count"]), np.diff(arrays["link_starts"]))
        links = np.flatnonzero(own < arrays["link_sites"])
        starts = arrays["link_tables"][links, None]
        tables = np.where(starts < 0, [1, 0, 0, 1], arrays["numbers"].take(starts + np.arange(4), mode="clip"))
        return BitPairs(
            np.stack([own[links], arrays["link_sites"][links]]),
            (arrays["link_weights"][links, None] * tables).reshape(-1, 2, 2),
            arrays["link_cells"][links] >= arrays["cell_count"],
        )

    @property
    def is_conflict(self) -> Bools:
        """Which are rules that bar only two ones."""
        return np.asarray(self.is_rule & ((self.tables != 0).reshape(-1, 4) == [0, 0, 0, 1]).all(axis=1))

    def quadratic_form(self, fields: Floats) -> tuple[float, Floats, Floats]:
        """The score of these and of `fields`: with all bits 0, what each bit adds, and what each pair then adds."""
        tables, finite = self.tables * ~self.is_rule[:, None, None], np.nan_to_num(fields, neginf=0)
        slopes, base = finite[1::2] - finite[:-1:2], tables[:, 0, 0]
        for ends, one in zip(self.ends, (tables[:, 1, 0], tables[:, 0, 1]), strict=True):
            slopes = slopes + np.bincount(ends, one - base, len(slopes))
        return finite[::2].sum() + base.sum(), slopes, tables[:, 1, 1] - tables[:, 1, 0] - tables[:, 0, 1] + base


def one_hot_groups(engine: NativeTerms, pairs: BitPairs) -> tuple[list[Ints], bool] | None:
    """Disjoint groups that hold most of the bits, and whether they are the rows of a permutation matrix."""
    count = len(engine.tables.sizes)
    stated, repulsions = _stated_groups(engine, pairs), _repulsions(engine, pairs)
    groups = _disjoint(stated, count) or _cliques(repulsions)
    if 2 * sum(map(len, groups)) < count:
        return None
    if any(len(group) != len(groups) for group in groups):
        return groups, False
    rows, known = np.array(groups), {tuple(group) for group in stated}
    if not all(
        tuple(np.sort(own)) in known or repulsions[own][:, own].nnz == len(own) ** 2 - len(own) for own in rows.T
    ):
        return groups, False
    # A tour has few pairs of places, but many of cities.
    return list(min(rows, rows.T, key=lambda each: _joined_pairs(each, pairs, count))), True


def _stated_groups(engine: NativeTerms, pairs: BitPairs) -> list[Ints]:
    """Counts that are best at 1. A count of at least 1 will do, if its bits conflict or are in no other such count."""
    ones, numbers = engine.amounts[1::2].T.tocsr(), engine.arrays["numbers"]  # [terms, bits]
    terms = np.flatnonzero(np.diff(ones.indptr) >= FEWEST_MEMBERS)
    ones, firsts = ones[terms], engine.arrays["first_totals"][terms]
    if not len(terms):
        return []
    steps, sizes = ones.data[ones.indptr[:-1]], np.diff(ones.indptr)
    is_even = np.maximum.reduceat(ones.data, ones.indptr[:-1]) == np.minimum.reduceat(ones.data, ones.indptr[:-1])
    entries = numbers[firsts + np.outer([0, 1, 2], steps * is_even)]
    none, one, two = np.where(engine.arrays["is_rule"][terms], -1.0 * (entries > 0), entries)
    members = 1 * (ones != 0)
    is_clause = (none < one) & (one == two) & (one == 0)
    conflicts = _symmetric(pairs.ends[:, pairs.is_conflict], 1, ones.shape[1]).sign()
    is_exclusive = ((members @ conflicts) * members).sum(axis=1) == sizes * (sizes - 1)
    is_alone = members @ (is_clause @ members) == sizes
    chosen = np.flatnonzero(((none < one) & (two < one)) | (is_clause & (is_exclusive | is_alone)))
    return [np.sort(ones.indices[ones.indptr[row] : ones.indptr[row + 1]]) for row in chosen]


def _disjoint(groups: list[Ints], count: int) -> list[Ints]:
    """Bits that are declared side by side are the likeliest to be meant as one variable."""
    is_taken, found = np.zeros(count, bool), []
    for group in sorted(groups, key=lambda group: (group[-1] - group[0] - len(group), group[0])):
        if not is_taken[group].any():
            is_taken[group] = True
            found.append(group)
    return sorted(found, key=lambda group: group[0])


def _repulsions(engine: NativeTerms, pairs: BitPairs) -> Any:
    """[bits, bits]: the pairs that take away a good part of what each of their bits gains alone."""
    _, slopes, products = pairs.quadratic_form(engine.arrays["fields"])
    found = _symmetric(pairs.ends, -products, len(slopes)).tocoo()
    kept = (found.data > 0) & (found.data >= 0.45 * np.maximum(slopes[found.row], slopes[found.col]))
    return coo_array((found.data[kept], (found.row[kept], found.col[kept])), found.shape).tocsr()


def _cliques(repulsions: Any) -> list[Ints]:
    """Disjoint ones of one size, each grown from its first bit along the strongest pairs."""
    is_taken, found, misses = np.zeros(repulsions.shape[0], bool), list[Ints](), 0

    def neighbours(bit: int) -> Ints:
        own = slice(*repulsions.indptr[bit : bit + 2])
        return np.asarray(repulsions.indices[own][np.argsort(-repulsions.data[own].astype(np.float32), stable=True)])

    for seed in range(len(is_taken)):
        clique, left = [seed], neighbours(seed)[:0] if is_taken[seed] else neighbours(seed)
        while len(left := left[~is_taken[left]]):
            clique.append(left[0])
            left = left[np.isin(left, neighbours(left[0]))]
        if len(clique) >= FEWEST_MEMBERS and len(clique) == len(found[0] if found else clique):
            is_taken[clique] = True
            found.append(np.sort(clique))
        elif (misses := misses + (not is_taken[seed])) > 8 + len(found):
            break
    return found


def _joined_pairs(rows: Ints, pairs: BitPairs, count: int) -> int:
    """How many pairs of rows have a term between bits of different columns."""
    places = np.full(count, -1)
    places[rows.ravel()] = np.arange(rows.size)
    row, column = np.divmod(places[pairs.ends], len(rows))
    return int(np.count_nonzero(np.bincount(((row[0] + 1) * (len(rows) + 1) + row[1] + 1)[column[0] != column[1]])))


def _symmetric(ends: Ints, values: Any, count: int) -> Any:
    half = coo_array((np.broadcast_to(values, ends.shape[1]), ends), (count, count))
    return (half + half.T).tocsr()
