"""Where jumps between modes can work, and the mixture that proposes them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from isaxc.analysis.sampling.moves.move import Cost, Move, Prices
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.model import Model
from isaxc.model.objects import Floats

MODES = 4
PERIODS = 4  # between two jumps
MARGINAL = 3.0  # nanoseconds for each value of each site
MOST_MARGINALS = 2048  # the noise in more of them would have every proposal refused


@dataclass(frozen=True)
class ModeJumps(Move):
    name, when = "mode jumps", "after each period"

    marginals: int

    def cost(self, prices: Prices) -> Cost:
        return Cost(MARGINAL * self.marginals / PERIODS)


def mode_jumps(model: Model) -> tuple[ModeJumps, ...]:
    """None in a model that is too large for them."""
    marginals = sum(variable.size * variable.domain.size for variable in model.variables)
    return (ModeJumps(marginals),) if marginals <= MOST_MARGINALS else ()


def mixture(plan: GibbsPlan, marginals: Mapping[str, Floats]) -> dict[str, Floats]:
    """A program's inputs, from each variable's [modes, sites, values] marginals. Without them it is uniform."""
    found = {}
    for variable in plan.model.variables:
        allowed = plan.support.values_of(variable)
        seen = marginals.get(variable.name, np.ones((MODES, *allowed.shape)))
        # Every value keeps a chance, but so small a one that most proposals have no stray site.
        weights = allowed * (seen + 0.25 / plan.model.site_count / variable.domain.size)
        shares = weights / weights.sum(axis=-1, keepdims=True)
        found[f"{variable.name}.modes.logs"] = np.log(np.maximum(shares, 1e-300))
        found[f"{variable.name}.modes.ends"] = shares.cumsum(axis=-1)
    return found
