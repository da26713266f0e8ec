"""What all kinds of term add to: the numbering of sites, the one array of numbers, and the list of terms."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from isaxc import limits
from isaxc.analysis.rows import distinct_rows
from isaxc.diagnostics import Span
from isaxc.model import Term
from isaxc.model.algebra import substitute
from isaxc.model.evaluate import evaluate, list_points, site_numbers, tabulate_fully
from isaxc.model.expr import Expr, Index, Lookup, Site, fresh, inputs_of, ordered, sites_of, volume
from isaxc.model.objects import Bools, Floats, Input, Ints, Variable

MOST_ENTRIES = 2**23  # in the tables of one statement; more are cheaper to work out than to look up
LARGEST_SUMMED = 2.0**30  # a larger score would wipe out the digits of others in a sum that is kept up to date


@dataclass(frozen=True)
class Points:
    """The terms of a family that exist, by the values of their indices."""

    at: Mapping[Index, Ints]
    count: int

    @staticmethod
    def of(term: Term) -> Points:
        hint = "only a lattice, with the same offsets at every site, can be larger"
        limits.require_within(volume(term.axes), limits.LISTED_TERMS, "listed terms", term.span, hint)
        return Points(*list_points(term.axes, term.mask))

    def numbers(self, axes: Sequence[Index]) -> Ints:
        """Each one's row-major number in a box."""
        found = np.zeros(self.count, np.int64)
        for axis in axes:
            found = found * axis.size + self.at[axis]
        return found

    def owners(self, items: Points, axes: Sequence[Index]) -> Ints:
        """For each of some items, the place here of the term that it belongs to. `axes` are the terms'."""
        return self.numbers(axes).searchsorted(items.numbers(axes))

    def by_value(self, expr: Expr, slot: Index) -> Floats:
        """[points, values]"""
        given = {axis: at[:, None] for axis, at in self.at.items()} | {slot: np.arange(slot.size)}
        return np.broadcast_to(evaluate(expr, given, 2), (self.count, slot.size))


@dataclass(frozen=True)
class Stretch:
    """A part of the array of numbers: an expression at every point of some axes."""

    start: int
    expr: Expr
    axes: tuple[Index, ...]
    span: Span

    @property
    def stop(self) -> int:
        return self.start + volume(self.axes)


class Tables:
    def __init__(self, variables: Sequence[Variable], terms: Sequence[Term], tunable: Set[Input]) -> None:
        self.tunable = tunable
        self.first_sites = dict(zip(variables, starts_of([v.size for v in variables]).tolist(), strict=False))
        self.sizes = np.repeat([v.domain.size for v in variables], [v.size for v in variables])
        for term in terms:
            for site in (site for site in sites_of(term.body) if site.size):
                self.sizes[self.sites(site, Points.of(term))] = site.size
        self.cells = starts_of(self.sizes)
        self.permutations = np.full(len(self.sizes), -1)  # for each site, one `distinct` that uses every value
        self.stretches: dict[tuple[Expr, tuple[Index, ...]], Stretch] = {}
        self.number_count, self.term_count = 0, 0
        self.is_rule: list[Any] = []
        self.first_totals: list[Ints] = []
        self.scopes: list[tuple[Ints, Ints]] = []  # rules, and their sites

    @property
    def cell_count(self) -> int:
        return int(self.cells[-1])

    @property
    def is_permuted(self) -> Bools:
        return self.permutations >= 0

    @property
    def tunable_stretches(self) -> list[Stretch]:
        return [each for each in self.stretches.values() if not self.is_fixed(each.expr)]

    def is_fixed(self, *exprs: Expr) -> bool:
        """Whether no caller can change what they come to."""
        return self.tunable.isdisjoint(inputs_of(*exprs))

    def sites(self, site: Site, points: Points) -> Ints:
        return np.asarray(self.first_sites[site.variable] + site_numbers(site, points.at, points.count))

    def sites_of(self, variable: Variable) -> slice:
        return slice(self.first_sites[variable], self.first_sites[variable] + variable.size)

    def new_terms(self, count: int, is_rule: Any, first_totals: Any = -1) -> int:
        """The number of the first. `first_totals` is where each stands in the numbers before any site adds to it."""
        self.is_rule.append(np.full(count, is_rule))
        self.first_totals.append(np.broadcast_to(first_totals, count))
        self.term_count += count
        return self.term_count - count

    def table(self, expr: Expr, axes: Sequence[Index], span: Span) -> int:
        """Where the table starts in the numbers."""
        key = expr, tuple(axes)
        if key not in self.stretches:
            self.stretches[key] = Stretch(self.number_count, *key, span)
            self.number_count += volume(axes)
        return self.stretches[key].start

    def tables(self, expr: Expr, points: Points, slots: Sequence[Index], span: Span) -> Ints | None:
        """Where each term's table over `slots` starts, unless they are too large. Terms share what tables they can."""
        axes = [axis for axis in points.at if axis in expr.free]
        rows, kinds = distinct_rows((points.at[axis] for axis in axes), points.count)
        if slots and len(rows) * volume(slots) > MOST_ENTRIES:
            return None
        if len(rows) < volume(axes):
            row = fresh("row", len(rows), (*axes, *slots))
            listed = {a: Lookup(Input(a.name, points.at[a][rows].astype(float)), (row,)) for a in ordered(axes)}
            expr, axes = substitute(expr, listed), [row]
        return self.table(expr, (*axes, *slots), span) + kinds * volume(slots)

    @cached_property
    def numbers(self) -> Floats:
        """At the parameters' present values. Read it only once every table has been added."""
        found = np.zeros(self.number_count)
        for each in self.stretches.values():
            found[each.start : each.stop] = tabulate_fully(each.expr, each.axes).ravel()
        return found


def starts_of(counts: Any) -> Ints:
    return np.append(0, np.cumsum(counts, dtype=np.int64))


def joined(arrays: Any) -> Ints:
    return np.concatenate([np.zeros(0, np.int64), *arrays], axis=None)


def lists(owners: Ints, count: int) -> tuple[Ints, Ints]:
    """Where each owner's list starts, and the order that sorts entries into those lists."""
    return starts_of(np.bincount(owners, minlength=count)), np.argsort(owners, kind="stable")
