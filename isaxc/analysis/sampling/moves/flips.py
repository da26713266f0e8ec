"""Two values exchanged at every site, which crosses between modes that a symmetry relates."""

from isaxc.analysis.sampling.moves.move import Cost, Move, Prices


class GlobalFlips(Move):
    name, when = "global flips", "after each period"

    def cost(self, prices: Prices) -> Cost:
        return Cost(2 * prices.score)
