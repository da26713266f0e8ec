"""Two sites of one rule changed at once, for fixed counts, parities and `distinct`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isaxc.analysis.sampling.irreducibility import scopes
from isaxc.analysis.sampling.moves.move import Cost, Move, Prices
from isaxc.analysis.sampling.moves.windows import Window
from isaxc.analysis.terms.support import Support
from isaxc.model.expr import Match, walk
from isaxc.model.objects import Ints, Variable


@dataclass(frozen=True)
class PairMoves(Move):
    name, when, reads_scores = "pair moves", "in each sweep", False

    variable: Variable
    partners: Ints  # [2, n]: terms of rules, and their free sites

    def cost(self, prices: Prices) -> Cost:
        return Cost(3 * prices.redraw(self.variable) / self.variable.domain.size)


def pair_moves(support: Support, windows: Sequence[Window]) -> tuple[PairMoves, ...]:
    """For each variable, the free sites that share a term of a rule which no window obeys."""
    found: dict[Variable, list[Ints]] = {}
    for term in support.rules:
        if any(term in window.rules for window in windows) or any(isinstance(part, Match) for part in walk(term.body)):
            continue
        for variable, scope in scopes(term).items():
            scope = scope[:, support.observed[variable][scope[1]] < 0] if variable in support.observed else scope
            scope = scope[:, np.bincount(scope[0])[scope[0]] > 1]
            if scope.size and variable.domain.size > 1:
                earlier = found.setdefault(variable, [])
                earlier.append(scope + np.array([[earlier[-1][0, -1] + 1 if earlier else 0], [0]]))
    return tuple(PairMoves(variable, np.hstack(parts)) for variable, parts in found.items())
