"""A stretch of a tour reversed or moved, which changes only a few of its neighbours."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isaxc.analysis.sampling.layouts.incidence import listing
from isaxc.analysis.sampling.moves.move import Cost, Move, Prices
from isaxc.model import Term
from isaxc.model.algebra import with_slots
from isaxc.model.evaluate import count_points, tabulate_fully
from isaxc.model.expr import Reduce, is_wide, sites_of
from isaxc.model.objects import Floats, Variable

MOST_TOUR_TERMS = 4  # for each site; with more, a reversal changes too many of them to be of use


@dataclass(frozen=True)
class Reversals(Move):
    name, when, reads_scores = "reversals", "in each sweep", False

    variable: Variable
    joins: Floats  # the score of each value before each other, as far as that is the same all along the line
    is_closed: bool

    def cost(self, prices: Prices) -> Cost:
        return Cost(10 * prices.redraw(self.variable) / self.variable.domain.size)


def reversals(terms: Sequence[Term]) -> tuple[Reversals, ...]:
    """The lines whose values must differ, and whose score depends on which values are next to which."""
    orders = (sites_of(t.body) for t in terms if t.hard and isinstance(t.body, Reduce) and t.body.name == "distinct")
    joins = Counter[Variable]()
    for term in terms:
        if not term.hard and len(sites := sites_of(term.body)) > 1:
            joins[sites[0].variable] += count_points(term.axes, term.mask)
    lines = (sites[0].variable for sites in orders if len(sites[0].variable.shape) == 1)
    return tuple(_tour(line, terms) for line in dict.fromkeys(lines) if 0 < joins[line] <= MOST_TOUR_TERMS * line.size)


def _tour(line: Variable, terms: Sequence[Term]) -> Reversals:
    joins, is_closed = np.zeros((line.domain.size,) * 2), False
    for term in terms:
        sites = sites_of(term.body)
        if term.hard or is_wide(term.body) or [site.variable for site in sites] != [line, line]:
            continue
        (entry,), slots = with_slots(term.body)
        if not entry.free <= set(slots.values()):
            continue
        first, second = listing(term.axes, term.mask, sites, term.span).sites
        table = np.nan_to_num(tabulate_fully(entry, list(slots.values())), nan=0, posinf=0, neginf=0)
        for steps, oriented in ((second - first, table), (first - second, table.T)):
            joins += oriented * (np.count_nonzero(steps == 1) > line.size / 2)
        is_closed |= bool((abs(second - first) == line.size - 1).any())
    return Reversals(line, joins, is_closed)
