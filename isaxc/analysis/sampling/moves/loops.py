"""Loops, for two-valued sites that each lie in two conservation rules, as dimers and the arrows of ice do."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from isaxc.analysis.native.tables import starts_of
from isaxc.analysis.native.terms import NativeTerms, native_terms
from isaxc.analysis.sampling.moves.move import Cost, Move, Prices
from isaxc.analysis.terms.support import Support
from isaxc.model import Model, Term
from isaxc.model.expr import inputs_of, sites_of
from isaxc.model.objects import Bools, Input

NANOSECONDS = 150.0  # for each site


@dataclass(frozen=True)
class Loops(Move):
    name, when, reads_scores = "loop moves", "in each sweep", False

    rules: tuple[Term, ...]
    site_count: int
    reach_everything: bool  # whether they get from any legal assignment to any other

    def cost(self, prices: Prices) -> Cost:
        return Cost(NANOSECONDS * self.site_count)

    @property
    def structure(self) -> set[Input]:
        return set(inputs_of(*(rule.body for rule in self.rules)))


def loops(model: Model, support: Support) -> tuple[Loops, ...]:
    """Two legal assignments differ by closed loops if every rule is conserved, and every site is in two or in none."""
    rules = tuple(
        rule for rule in support.rules if rule.hard and all(s.variable.domain.size == 2 for s in sites_of(rule.body))
    )
    if not rules:
        return ()
    engine = native_terms(model, rules, set(), set(model.variables))
    found = loop_arrays(engine)
    if not found["loop_site_count"]:
        return ()
    has_only_totals = not (engine.opaque or engine.features & {"HAS_PAIR_RULES", "HAS_LINES", "HAS_FORMULAS"})
    is_whole = has_only_totals and len(rules) == len(support.rules) and found["is_conserved"].all()
    return (
        Loops(rules, found["loop_site_count"], bool(is_whole and engine.amounts.nnz == 2 * found["loop_site_count"])),
    )


def loop_arrays(engine: NativeTerms) -> dict[str, Any]:
    tables, is_conserved = engine.tables, _conserved(engine)
    ones = engine.amounts[tables.cells[1:] - 1].multiply(is_conserved).tocsr()  # [sites, terms]
    ones.eliminate_zeros()
    sites = np.flatnonzero((np.diff(ones.indptr) == 2) & (tables.sizes == 2))
    ends, amounts = np.full((2, len(tables.sizes), 2), -1)
    ends[sites], amounts[sites] = (part[ones.indptr[sites, None] + [0, 1]] for part in (ones.indices, ones.data))
    return {
        "loop_site_count": len(sites),
        "loop_sites": sites,
        "loop_ends": ends.ravel(),
        "loop_amounts": amounts.ravel(),
        "is_conserved": is_conserved,
        "marks.size": len(tables.sizes),
        "excess.size": tables.term_count,
    }


def _conserved(engine: NativeTerms) -> Bools:
    """The rules whose sites all add one amount or take it away, and that fix the total or else its parity."""
    tables, arrays, amounts = engine.tables, engine.arrays, engine.amounts.tocoo()
    count, sizes = tables.term_count, abs(amounts.data)
    lengths, steps = np.bincount(amounts.col, minlength=count), np.zeros(count, np.int64)
    steps[amounts.col] = sizes
    is_odd_one = (sizes != steps[amounts.col]) | (np.repeat(tables.sizes, tables.sizes)[amounts.row] != 2)
    is_odd_one |= np.isin(amounts.row, tables.cells)
    chosen = engine.plain_rules() & (lengths > 1) & (np.bincount(amounts.col, is_odd_one, count) == 0)
    lowest = arrays["first_totals"] + np.bincount(amounts.col, np.minimum(amounts.data, 0), count).astype(np.int64)
    rules = np.repeat(np.arange(count), (lengths + 1) * chosen)
    ranks = np.arange(len(rules)) - starts_of((lengths + 1) * chosen)[rules]
    is_legal = engine.fixed_zeros()[lowest[rules] + steps[rules] * ranks]
    repeats = np.bincount(rules[1:], (is_legal[1:] == is_legal[:-1]) & (ranks[1:] > 0), count)
    return np.asarray(chosen & ((np.bincount(rules, is_legal, count) == 1) | (repeats == 0)))
