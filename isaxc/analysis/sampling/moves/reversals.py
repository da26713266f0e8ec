"""A stretch of a tour reversed or moved, which changes only a few of its neighbours. Only a search makes these."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from isaxc.analysis.sampling.moves.move import Cost, Move, Prices
from isaxc.model import Term
from isaxc.model.evaluate import count_points
from isaxc.model.expr import Reduce, sites_of
from isaxc.model.objects import Variable

MOST_TOUR_TERMS = 4  # for each site; with more, a reversal changes too many of them to be of use


@dataclass(frozen=True)
class Reversals(Move):
    name, when = "reversals", "after each sweep"

    variable: Variable

    def cost(self, prices: Prices) -> Cost:
        return Cost(0)  # beside the pair moves of the same sites


def reversals(terms: Sequence[Term]) -> tuple[Reversals, ...]:
    """The lines whose values must differ, and whose score depends on which values are next to which."""
    orders = (sites_of(t.body) for t in terms if t.hard and isinstance(t.body, Reduce) and t.body.name == "distinct")
    joins = Counter[Variable]()
    for term in terms:
        if not term.hard and len(sites := sites_of(term.body)) > 1:
            joins[sites[0].variable] += count_points(term.axes, term.mask)
    lines = (sites[0].variable for sites in orders if len(sites[0].variable.shape) == 1)
    return tuple(Reversals(line) for line in dict.fromkeys(lines) if 0 < joins[line] <= MOST_TOUR_TERMS * line.size)
