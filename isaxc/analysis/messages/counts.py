"""Terms that are a table of one whole number, to which each site adds an amount: counts, sums and clauses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isaxc.analysis.exact.tables import Numbering
from isaxc.analysis.messages.parities import Parities
from isaxc.analysis.terms.families import score_of
from isaxc.model import Term
from isaxc.model.objects import Bools, Floats, Ints, Variable
lazy from isaxc.analysis.native.tables import MOST_ENTRIES, Tables, joined
lazy from isaxc.analysis.native.totals import Totals


@dataclass(frozen=True)
class Counts:
    """An *item* is one site of one term. They are sorted by term."""

    owners: Ints  # [items]
    sites: Ints
    amounts: Ints  # [items, values], of which the least is 0
    logs: Floats  # [terms, totals]; past a term's largest total, the last entry repeats

    @property
    def largest(self) -> Ints:
        return np.bincount(self.owners, self.amounts.max(axis=1), len(self.logs)).astype(np.int64)

    def has_period(self, period: int) -> Bools:
        is_past = np.arange(period, self.logs.shape[1]) > self.largest[:, None]
        return np.asarray((is_past | (self.logs[:, period:] == self.logs[:, :-period])).all(axis=1))

    def as_parities(self, numbering: Numbering) -> Parities | None:
        if self.logs.shape[1] < 2 or (numbering.sizes[self.sites] != 2).any() or not self.has_period(2).all():
            return None
        counts, offsets = np.diff(self.amounts[:, :2])[:, 0] % 2 == 1, self.amounts[:, 0]
        is_swapped = np.bincount(self.owners, offsets, len(self.logs)) % 2 == 1
        logs = np.where(is_swapped[:, None], self.logs[:, 1::-1], self.logs[:, :2])
        return Parities.of(self.owners[counts], self.sites[counts], logs, numbering.count)


def as_counts(variables: Sequence[Variable], term: Term) -> Counts | None:
    """It reads the running totals that the native engine would keep."""
    totals = Totals(tables := Tables(variables, [], set()))
    if not totals.add_sum(term, lambda body, _: score_of(Term((), term.mask, body, term.span, term.hard)), False):
        return None
    if totals.pair_items:
        return None
    added, count = totals.matrix().tocoo(), tables.term_count
    sites = tables.cells.searchsorted(added.row, "right") - 1
    keys, items = np.unique(added.col.astype(np.int64) * len(tables.sizes) + sites, return_inverse=True)
    amounts = np.zeros((len(keys), tables.sizes[sites].max(initial=1)), np.int64)
    amounts[items, added.row - tables.cells[sites]] = added.data
    owners, sites = np.divmod(keys, len(tables.sizes))
    amounts = np.where(np.arange(amounts.shape[1]) < tables.sizes[sites, None], amounts, amounts[:, :1])
    starts = joined(tables.first_totals) + np.bincount(owners, amounts.min(axis=1), count).astype(np.int64)
    amounts -= amounts.min(axis=1, keepdims=True)
    amounts //= (step := max(np.gcd.reduce(amounts, axis=None), 1))
    largest = np.bincount(owners, amounts.max(axis=1), count).astype(np.int64)
    if count * largest.max() > 8 * MOST_ENTRIES:
        return None
    logs = tables.numbers[starts[:, None] + step * np.minimum(np.arange(largest.max() + 1), largest[:, None])]
    return Counts(owners, sites, amounts, np.where(logs == 1e30, np.nan, logs))  # which marks an undefined entry
