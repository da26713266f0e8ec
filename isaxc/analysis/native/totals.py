"""Terms that are a table of one whole number, to which sites and pairs add amounts that depend on their values.

That covers counts, sums of integers, clauses, parities and `distinct`. So is any table, by the place of its entry.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
lazy from scipy.sparse import coo_array

from isaxc.analysis.native.tables import MOST_ENTRIES, Points, Tables, joined, lists
from isaxc.analysis.rows import distinct
from isaxc.analysis.terms.families import as_sums, outermost_aggregates
from isaxc.analysis.terms.simplify import split
from isaxc.model import Term
from isaxc.model.algebra import COMPARISONS, is_truth, minus, op, renamed_apart, rewrite, substitute, with_slots
from isaxc.model.bounds import bounds
from isaxc.model.evaluate import evaluate
from isaxc.model.expr import Expr, Index, Lookup, Op, Position, Reduce, Site, fresh, is_wide, sites_of, volume
from isaxc.model.objects import Floats, Ints

PAIR_VALUES = 4  # the most of a site in an item of two sites
SMALL_TABLE = 64  # entries; it is cheaper than items of two sites, and can be propagated
MOST_TABLE_ENTRIES = 2**12  # for one term of several sites, unless it is given as a table

# From a term's body, and what one item typically adds to its total if it has one: what the engine adds up.
type Reading = Callable[[Expr, float | None], Expr]


class Totals:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.columns: list[tuple[Ints, Ints, Ints]] = []  # cells, totals and amounts
        self.spans: list[tuple[Ints, ...]] = []  # totals, and the first and last place at which each may be legal
        self.pair_items: list[tuple[Ints, ...]] = []  # totals, two cells, and what both together add

    def add_sum(self, term: Term, reading: Reading, is_rule: bool) -> bool:
        tables, total = self.tables, fresh("total", 1, term.axes)
        body = rewrite(as_sums(term.body, tables.tunable), _as_count)
        if not (found := _around_sum(body, total)):
            return False
        parts = split(replace(term, body=found[1], hard=False), tables.tunable)
        if not all(_is_item(part, tables, 2) for part in parts):
            return False
        points, twos = Points.of(term), [part for part in parts if len(sites_of(part.body)) == 2]
        if twos and not is_wide(term.body) and volume(with_slots(term.body)[1].values()) <= SMALL_TABLE:
            return False
        items = [self._items(part, term.axes, points) for part in parts if part not in twos]
        pairs = list(filter(None, (self._pair_items(part, term.axes, points) for part in twos)))
        if len(pairs) < len(twos) or any((amounts % 1 != 0).any() for _, _, amounts in (*items, *pairs)):
            return False
        bases, lows, highs = np.zeros((3, points.count))
        for rows, _, amounts in items:
            if amounts.shape[1] <= 2:  # only one value then has a list to go through
                bases += np.bincount(rows, amounts[:, 0], points.count)
                amounts -= amounts[:, :1].copy()
        for rows, _, amounts in pairs:
            bases += np.bincount(rows, amounts[:, 0, 0], points.count)
            amounts -= amounts[:, :1, :1].copy()
        added = [(rows, amounts.reshape(len(rows), -1)) for rows, _, amounts in (*items, *pairs)]
        for rows, amounts in added:
            lows += np.bincount(rows, amounts.min(axis=1, initial=0), points.count)
            highs += np.bincount(rows, amounts.max(axis=1, initial=0), points.count)
        low, high = (bases + lows).min(), (bases + highs).max()
        if high - low >= MOST_ENTRIES or max(-low, high) >= 2**53:
            return False
        place, spreads = replace(total, size=int(high - low) + 1), joined(np.abs(a).max(axis=1) for _, a in added)
        step = float(spreads[spreads > 0].mean()) if spreads.any() else 1.0
        entry = defined(reading(substitute(found[0], {total: op("+", place, low)}), step))
        if (starts := tables.tables(entry, points, [place], term.span)) is None:
            return False
        first = tables.new_terms(points.count, is_rule, starts + (bases - low).astype(np.int64))
        self.spans.append((first + np.arange(points.count), starts, starts + place.size - 1))
        for rows, sites, amounts in items:
            self._add(sites, first + rows[:, None], amounts, is_rule)
        for rows, sites, amounts in pairs:
            self._add_pairs(sites, first + rows, amounts, is_rule)
        return True

    def add_table(self, term: Term, reading: Reading, is_rule: bool) -> bool:
        tables, points, ((entry,), slots) = self.tables, Points.of(term), with_slots(reading(term.body, None))
        axes = list(slots.values())
        if volume(axes) > MOST_TABLE_ENTRIES and not any(site.size for site in slots):
            return False
        if (starts := tables.tables(entry, points, axes, term.span)) is None:
            return False
        totals = tables.new_terms(points.count, is_rule, starts) + np.arange(points.count)[:, None]
        self.spans.append((totals[:, 0], starts, starts + volume(axes) - 1))
        for k, (site, slot) in enumerate(slots.items()):
            self._add(tables.sites(site, points), totals, volume(axes[k + 1 :]) * np.arange(slot.size), is_rule)
        return True

    def add_distinct(self, term: Term) -> bool:
        """A count of each value, which may be at most 1."""
        if not (term.hard and isinstance(term.body, Reduce) and term.body.name == "distinct"):
            return False
        tables, every = self.tables, renamed_apart(term.body, frozenset(term.axes))
        item = Term((*term.axes, *every.axes), op("and", term.mask, every.mask), every.body, term.span)
        if not (every.body.random and _is_item(item, tables)) or sites_of(item.body)[0].variable.domain.size <= 2:
            return False
        rows, sites, values = self._items(item, term.axes, Points.of(term))
        levels, ranks = np.unique(values, return_inverse=True)
        keys = rows[:, None] * len(levels) + ranks
        used, totals = np.unique(keys, return_inverse=True)
        count = Index("count", volume(every.axes) + 1)
        start = tables.table(op("max", minus(count, 1), 0), [count], term.span)
        first = tables.new_terms(len(used), True, start)
        self._add(sites, first + totals, 1, True)
        is_full = (np.bincount(rows) == len(levels))[rows]
        is_needed = (np.bincount(rows) == len(levels))[used // len(levels)]  # every value must then be taken
        self.spans.append((first + np.arange(len(used)), start + is_needed, np.full(len(used), start + 1)))
        is_new = len(distinct(sites)) == len(sites) and not tables.is_permuted[sites].any()
        if isinstance(every.body, Site) and is_new:
            tables.permutations[sites[is_full]] = first + rows[is_full]
        return True

    def _items(self, part: Term, axes: Sequence[Index], terms: Points) -> tuple[Ints, Ints, Floats]:
        """Each item's term, its site, and what each value adds. A constant stands as a site of one value."""
        points, ((body,), slots) = Points.of(part), with_slots(part.body)
        rows = terms.owners(points, axes)
        sites = self.tables.sites(next(iter(slots)), points) if slots else np.zeros(points.count, np.int64)
        return rows, sites, points.by_value(body, next(iter(slots.values()), Index("no site", 1))).copy()

    def _pair_items(self, part: Term, axes: Sequence[Index], terms: Points) -> tuple[Ints, Ints, Floats] | None:
        """Each item's term, its two sites, and its table, unless the tables are large or two sites are the same."""
        points, ((body,), slots) = Points.of(part), with_slots(part.body)
        sites, (first, second) = np.array([self.tables.sites(site, points) for site in slots]), slots.values()
        if max(first.size, second.size) > PAIR_VALUES or points.count > MOST_ENTRIES // PAIR_VALUES**2:
            return None
        given = {axis: at[:, None, None] for axis, at in points.at.items()}
        given |= {first: np.arange(first.size)[:, None], second: np.arange(second.size)}
        amounts = np.broadcast_to(evaluate(body, given, 3), (points.count, first.size, second.size)).copy()
        rows = terms.owners(points, axes)
        return None if (sites[0] == sites[1]).any() else (rows, sites, amounts)

    def _add_pairs(self, sites: Ints, totals: Ints, amounts: Floats, is_rule: bool) -> None:
        """A table's first row and first column are amounts of single sites, which leaves fewer items of two."""
        self._add(sites[0], totals[:, None], amounts[:, :, 0], is_rule)
        self._add(sites[1], totals[:, None], amounts[:, 0], is_rule)
        amounts = amounts - amounts[:, :, :1] - amounts[:, :1]
        items, *values = np.nonzero(amounts)
        cells = self.tables.cells[sites[:, items]] + values
        kept = (cells < self.tables.cells[sites[:, items] + 1]).all(axis=0)
        self.pair_items.append((totals[items[kept]], *cells[:, kept], amounts[items, *values][kept].astype(np.int64)))
        self.tables.scopes += [(totals, own) for own in sites] * is_rule

    def _add(self, sites: Ints, totals: Any, amounts: Any, is_rule: bool) -> None:
        """`totals` and `amounts` broadcast to [sites, values]."""
        sites, totals, amounts = np.broadcast_arrays(sites[:, None], totals, amounts)
        values = np.arange(amounts.shape[1])
        kept = (amounts != 0) & (values < self.tables.sizes[sites[:, :1]])
        self.columns.append(((self.tables.cells[sites] + values)[kept], totals[kept], amounts[kept].astype(np.int64)))
        self.tables.scopes += [(totals[kept], sites[kept])] * is_rule

    def matrix(self) -> Any:
        """[cells, terms]. The only zeros that it stores are places for the items of pairs to add to."""
        cells, totals, amounts = (joined(each[k] for each in self.columns) for k in range(3))
        found = coo_array((amounts, (cells, totals)), (self.tables.cell_count, self.tables.term_count)).tocsr()
        found.eliminate_zeros()
        if not self.pair_items:
            return found
        (totals, cells, _, _), old = self._pairs_both_ways(), found.tocoo()
        places = np.append(old.row, cells), np.append(old.col, totals)
        return coo_array((np.append(old.data, 0 * cells), places), found.shape).tocsr()

    def arrays(self, matrix: Any) -> dict[str, Any]:
        found = {"amount_starts": matrix.indptr, "amount_totals": matrix.indices}
        if not self.pair_items:
            return found | {"amounts": matrix.data}
        (totals, own, other, amounts), span = self._pairs_both_ways(), self.tables.term_count
        keys = np.repeat(np.arange(self.tables.cell_count), np.diff(matrix.indptr)) * span + matrix.indices
        starts, order = lists(own, self.tables.cell_count)
        return found | {
            "amounts.size": matrix.nnz,
            "first_amounts": matrix.data,
            "item_starts": starts,
            "item_places": keys.searchsorted(other * span + totals)[order],
            "item_amounts": amounts[order],
        }

    def _pairs_both_ways(self) -> tuple[Ints, Ints, Ints, Ints]:
        totals, first, second, amounts = (joined(each[k] for each in self.pair_items) for k in range(4))
        return np.tile(totals, 2), np.append(first, second), np.append(second, first), np.tile(amounts, 2)


def defined(entry: Expr) -> Expr:
    """A NaN or +inf that no check could prove attracts the chain, so that the run meets it and reports it."""
    return entry if bounds(entry).finite else op("where", op("<", entry, math.inf), entry, 1e30)


def _is_item(part: Term, tables: Tables, most_sites: int = 1) -> bool:
    is_local = not (part.hard or is_wide(part.body)) and len(sites_of(part.body)) <= most_sites
    return is_local and tables.is_fixed(part.body) and bounds(part.body).finite


def _as_count(expr: Expr) -> Expr | None:
    """A clause, by how many of its literals are true."""
    if not (isinstance(expr, Op) and expr.name in ("and", "or") and len(expr.arguments) > 2):
        return None
    if not all(is_truth(part) and not is_wide(part) and len(sites_of(part)) == 1 for part in expr.arguments):
        return None
    return op(">=", op("+", *expr.arguments), 1 if expr.name == "or" else len(expr.arguments))


def _around_sum(body: Expr, total: Index) -> tuple[Expr, Expr] | None:
    """The body as a function of `total`, and the sum that this stands for, if all its sites are in one."""
    sums = outermost_aggregates(body)
    if len(sums) == 1 and not (outer := substitute(body, {sums[0]: total})).random:
        return (outer, sums[0]) if isinstance(sums[0], Reduce) and sums[0].name == "sum" else None
    random = [part for part in dict.fromkeys(body.children) if part.random]
    match body:
        case Op("+", parts) if len(random) > 1:
            fixed = (part for part in parts if not part.random)
            return op("+", total, *fixed), op("+", *(part for part in parts if part.random))
        case Op(name, (left, right, *slack)) if name in COMPARISONS and random == [left, right]:
            return op(name, total, 0, *slack), minus(left, right)
        case Op() | Lookup() | Position() if len(random) == 1 and (found := _around_sum(random[0], total)):
            return substitute(body, {random[0]: found[0]}), found[1]
    return None
