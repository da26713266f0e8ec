"""A model of bits as the engine holds it, written again with one site for each one-hot group."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.sparse import coo_array

from isaxc.analysis.native.one_hot import BitPairs, one_hot_groups
from isaxc.analysis.native.tables import MOST_ENTRIES, Tables, joined, starts_of
from isaxc.analysis.native.terms import NativeTerms, Sorter, assembled
from isaxc.analysis.rows import distinct
from isaxc.analysis.sampling.moves.move import Move
from isaxc.analysis.sampling.moves.pairs import PairMoves
from isaxc.analysis.sampling.moves.reversals import MOST_TOUR_TERMS, Reversals
from isaxc.diagnostics import Span
from isaxc.model import Term
from isaxc.model.expr import ONE, Index, Lookup, Reduce, Site
from isaxc.model.objects import Domain, Floats, Input, Ints, Variable


@dataclass(frozen=True)
class Grouped:
    engine: NativeTerms
    moves: tuple[Move, ...]
    members: Ints  # for each cell, the bit that it sets, or -1
    group_count: int


def grouped(bits: NativeTerms, observed: Ints, span: Span) -> Grouped | None:
    """A bit in no group stays a site of two values."""
    if (
        bits.features & {"HAS_MANY_VALUES", "HAS_PAIR_ITEMS", "HAS_LINES", "HAS_FORMULAS"}
        or bits.tables.sizes.min() < 2
    ):
        return None
    if not (found := one_hot_groups(bits, pairs := BitPairs.of(bits))):
        return None
    groups, is_permutation = sorted(found[0], key=len, reverse=True), found[1]
    loose = np.setdiff1d(np.arange(len(observed)), joined(groups))
    members = joined([*groups, np.stack([0 * loose - 1, loose], axis=1)])
    sizes = np.unique_counts([*map(len, groups), *[2] * len(loose)])
    variables = [
        Variable("groups", (int(count),), Domain(tuple(map(float, range(size)))), (False,), (None,))
        for size, count in zip(sizes.values[::-1], sizes.counts[::-1], strict=True)
    ]
    writer = _Writer(Sorter(Tables(variables, (), set()), set(variables)), members, span, is_permutation)
    constant, slopes, products = pairs.quadratic_form(bits.arrays["fields"])
    writer.add_totals(bits, pairs)
    is_open = writer.add_fields(bits.arrays["fields"], observed, constant, slopes)
    if not (is_open and writer.add_pairs(pairs.ends[:, ~pairs.is_rule], products[~pairs.is_rule], False)):
        return None
    joins = writer.joins
    if not writer.add_pairs(pairs.ends[:, pairs.is_conflict], pairs.tables[pairs.is_conflict, 1, 1], True):
        return None
    if is_permutation:
        place = Index("place", len(groups))
        writer.sorter.add(Term((), ONE, Reduce((place,), ONE, Site(variables[0], (place,)), "distinct"), span, True))
    engine = assembled(writer.sorter)
    tours = [Reversals(variables[0], *joins)] if joins else []
    return Grouped(engine, (*_pair_moves(engine, variables[0]), *tours), members, len(groups))


def _pair_moves(engine: NativeTerms, first: Variable) -> list[Move]:
    """Among the sites of each total that has several. They are numbered from the first variable's."""
    tables, amounts = engine.tables, engine.amounts.tocoo()
    sites = np.repeat(np.arange(len(tables.sizes)), tables.sizes)[amounts.row]
    partners = np.stack(np.divmod(distinct(amounts.col * np.int64(len(tables.sizes)) + sites), len(tables.sizes)))
    is_wide = np.bincount(partners[0], minlength=1)[partners[0]] > 4
    if tables.is_permuted.any():
        is_wide = partners[0] == tables.term_count - 1
    return [PairMoves(first, partners[:, is_wide])] if is_wide.any() else []


class _Writer:
    def __init__(self, sorter: Sorter, members: Ints, span: Span, is_permutation: bool) -> None:
        self.sorter, self.tables, self.span, self.is_permutation = sorter, sorter.tables, span, is_permutation
        self.cells = np.argsort(members, stable=True)[np.count_nonzero(members < 0) :]  # of each bit
        self.sites = np.repeat(np.arange(len(self.tables.sizes)), self.tables.sizes)  # of each cell
        self.joins: tuple[Floats, bool] | None = None  # if the last pairs make a tour

    def stored(self, numbers: Any) -> int:
        """Where they start in the engine's numbers."""
        place = Index("place", len(numbers))
        return self.tables.table(Lookup(Input("numbers", numbers), (place,)), [place], self.span) if place.size else 0

    def add_fields(self, fields: Floats, observed: Ints, constant: float, slopes: Floats) -> bool:
        """False if the observations and the rules on single bits leave some group no value."""
        must_be_0, must_be_1 = ((fields[1 - value : -1 : 2] == -np.inf) | (observed == value) for value in (0, 1))
        own = self.sorter.fields.fixed
        rivals = np.bincount(self.sites[self.cells], must_be_1, len(self.tables.sizes))[self.sites]
        rivals[self.cells] += 1.0 * must_be_0 - must_be_1
        own[self.cells], own[-1] = slopes, constant
        own[:-1][rivals > 0] = -np.inf
        return bool(np.isfinite(np.maximum.reduceat(own[:-1], self.tables.cells[:-1])).all())

    def add_totals(self, bits: NativeTerms, pairs: BitPairs) -> None:
        """A rule on two bits that is no conflict becomes a total too."""
        tables, ones, others = self.tables, bits.amounts[1::2].tocoo(), pairs.is_rule & ~pairs.is_conflict
        count = np.count_nonzero(others)
        self.stored(bits.arrays["numbers"])
        starts = self.stored(pairs.tables[others].ravel()) + 4 * np.arange(count)
        firsts, is_rule = np.append(bits.arrays["first_totals"], starts), np.append(bits.arrays["is_rule"], [1] * count)
        cells = self.cells[joined([ones.row, pairs.ends[:, others]])]
        terms = joined([ones.col, np.tile(bits.tables.term_count + np.arange(count), 2)])
        amounts = joined([ones.data, np.repeat([2, 1], count)])
        # What a group adds whatever its value is, as it does to its own count, is a constant.
        kinds = np.unique(
            np.stack([terms, self.sites[cells], amounts]), axis=1, return_inverse=True, return_counts=True
        )
        is_constant = kinds[2] == tables.sizes[kinds[0][1]]
        np.add.at(firsts, kinds[0][0, is_constant], kinds[0][2, is_constant])
        cells, terms, amounts = (part[~is_constant[kinds[1]]] for part in (cells, terms, amounts))
        tables.new_terms(len(firsts), is_rule, firsts)
        self.sorter.has_wide_scores = not is_rule.all()
        self.sorter.totals.columns += [(cells, terms, amounts)] * bool(len(firsts))
        self.sorter.totals.spans.append((np.arange(len(firsts)), *np.hstack([bits.spans, [starts, starts + 3]])))
        tables.scopes.append((terms[is_rule[terms] == 1], self.sites[cells[is_rule[terms] == 1]]))

    def add_pairs(self, ends: Ints, weights: Floats, is_rule: bool) -> bool:
        """As agreements where they are such, and otherwise as tables. False if those would be too large."""
        tables, cells = self.tables, np.sort(self.cells[ends], axis=0)
        matrix = coo_array((weights, cells), (tables.cell_count,) * 2).tocsr().tocoo()
        cells, weights = np.stack(matrix.coords).astype(np.int64), np.sign(matrix.data) if is_rule else matrix.data
        sites = self.sites[cells]
        values = cells - tables.cells[sites]
        is_equal = values[0] == values[1]
        is_idle = self.is_permutation & is_equal & (tables.sizes[sites] > 2).all(axis=0)
        kept = (sites[0] != sites[1]) & (weights != 0) & ~is_idle
        sites, values, weights, is_equal = sites[:, kept], values[:, kept], weights[kept], is_equal[kept]
        keys, pairs = np.unique(sites[0] * len(tables.sizes) + sites[1], return_inverse=True)
        ends = np.stack(np.divmod(keys, len(tables.sizes)))
        levels, sizes = np.zeros(len(keys)), tables.sizes[ends]
        levels[pairs[is_equal]] = weights[is_equal]
        is_level = is_equal & (weights == levels[pairs])
        agrees = (np.bincount(pairs, is_level, len(keys)) == sizes).all(axis=0)
        self._link(ends[:, agrees], is_rule, self.stored(levels[agrees]) + np.arange(agrees.sum()), (-1, -1))
        is_left = ~(is_level & agrees[pairs])
        pairs, values, weights = pairs[is_left], values[:, is_left], weights[is_left]
        has_table = np.bincount(pairs, minlength=len(keys)) > 0
        starts = starts_of(sizes.prod(axis=0) * has_table)
        if starts[-1] > MOST_ENTRIES:
            return False
        numbers = np.zeros((2, starts[-1]))
        for own, other in (0, 1), (1, 0):
            numbers[own, starts[pairs] + values[own] * sizes[other, pairs] + values[other]] = weights
        firsts = self.stored(numbers.ravel()) + np.add.outer([0, starts[-1]], starts[:-1][has_table])
        self._link(ends[:, has_table], is_rule, self.stored(np.ones(1)), firsts)
        size, steps = tables.sizes[0], np.diff(ends[:, has_table], axis=0)[0]
        is_tour = self.is_permutation and (sizes == size).all() and 0 < len(steps) <= MOST_TOUR_TERMS * size
        if is_tour and (steps == 1).any():
            self.joins = numbers[0].reshape(-1, size, size)[steps == 1][0], bool((steps == size - 1).any())
        return True

    def _link(self, ends: Ints, is_rule: bool, weights: Any, starts: Any) -> None:
        for own, other, start in zip(ends, ends[::-1], starts, strict=True):
            self.sorter.links.columns.append(list(np.broadcast_arrays(own, other, is_rule, weights, start)))
        self.sorter.links.has_rules |= is_rule and ends.size > 0
