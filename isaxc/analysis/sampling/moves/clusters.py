"""Clusters of Ising or Potts bonds: all of them at once (Swendsen-Wang), or a few that are grown (Wolff)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.sparse import coo_array, csgraph

from isaxc.analysis.sampling.layouts.incidence import listing
from isaxc.analysis.sampling.layouts.lattice import LatticeLayout
from isaxc.analysis.sampling.moves.move import Cost, Move, Prices
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.terms.families import Agreement, Family, Product
from isaxc.model.algebra import op
from isaxc.model.bounds import tight_bounds
from isaxc.model.evaluate import tabulate_fully
from isaxc.model.expr import ONE, ZERO, Expr, inputs_of, volume
from isaxc.model.objects import Input, Ints, Variable

MOST_CLUSTER_BONDS = 2**27
LONGEST_WOLFF_SIDE = 1024  # growing a cluster costs more for each site, the longer the lattice's side is
BOND, WOLFF_BOND = 8.0, 2.0  # nanoseconds


@dataclass(frozen=True)
class ClusterMoves(Move):
    """`numbers` places each bond among all the terms of `families`, or is -1 for a pad."""

    name, when, reads_scores = "cluster moves", "after each period", False

    variable: Variable
    families: tuple[Product | Agreement, ...]
    ends: Ints
    numbers: Ints
    wolff: list[Expr] | None = None  # the one coupling along each axis, where clusters can be grown 32 sites at a time

    def cost(self, prices: Prices) -> Cost:
        return Cost(len(self.numbers) * (WOLFF_BOND if self.wolff else BOND), memory=32 * len(self.numbers))

    @property
    def period(self) -> int:
        return 1 if self.wolff else 2

    @property
    def structure(self) -> set[Input]:
        """A Potts coupling must not fall below 0."""
        return set(inputs_of(*(f.coefficient for f in self.families if isinstance(f, Agreement))))


def cluster_moves(variable: Variable, interactions: Sequence[Family]) -> ClusterMoves | str:
    """The moves, or why a variable has none."""
    own = [family for family in interactions if any(site.variable is variable for site in family.sites)]
    bonds = [
        f for f in own if isinstance(f, Product | Agreement) and [site.variable for site in f.sites] == [variable] * 2
    ]
    if not own or len(bonds) < len(own):
        line = next((family.span.line for family in own if family not in bonds), None)
        return (
            f"line {line} is no Ising or Potts bond within `{variable.name}`"
            if line
            else f"`{variable.name}` has no bonds"
        )
    for family in bonds:
        if isinstance(family, Agreement) and tight_bounds(family.coefficient, family.mask).low < 0:
            return f"line {family.span.line} has Potts couplings below 0"
    if sum(volume(family.axes) for family in bonds) > MOST_CLUSTER_BONDS:
        return f"`{variable.name}` has over {MOST_CLUSTER_BONDS:,} bonds"
    listed = [listing(family.axes, family.mask, family.sites, family.span) for family in bonds]
    firsts = np.cumsum([0, *(volume(family.axes) for family in bonds)])
    numbers = np.concatenate([terms.numbers + first for terms, first in zip(listed, firsts, strict=False)])
    ends = np.sort(np.hstack([np.stack(terms.sites) for terms in listed]), axis=0)[::-1]
    # One bond of each site, to its nearest earlier neighbour, goes first: those need no search to be joined.
    order = np.lexsort((-ends[1], ends[0]))
    leading = order[np.diff(ends[0, order], prepend=-1) != 0]
    first_ends, first_numbers = np.tile(np.arange(variable.size), (2, 1)), np.full(variable.size, -1)
    first_ends[1, ends[0, leading]], first_numbers[ends[0, leading]] = ends[1, leading], numbers[leading]
    rest = order[np.diff(ends[0, order], prepend=-1) == 0]
    return ClusterMoves(
        variable, tuple(bonds), np.hstack([first_ends, ends[:, rest]]), np.concatenate([first_numbers, numbers[rest]])
    )


def is_frustrated(bonds: ClusterMoves) -> bool:
    """Whether no assignment satisfies every bond. Clusters then grow over everything, and gain nothing."""
    variable = bonds.variable
    parts = (tabulate_fully(op("where", f.mask, f.coefficient, 0), f.axes).ravel() for f in bonds.families)
    couplings = np.concatenate([*parts, [0]])[bonds.numbers]
    if (couplings >= 0).all():
        return False
    (first, second), opposed = bonds.ends[:, couplings != 0], couplings[couplings != 0] < 0
    links = np.hstack([[2 * first + side, 2 * second + (side ^ opposed)] for side in (0, 1)])
    labels = csgraph.connected_components(
        coo_array((np.ones(links.shape[1]), links), shape=(2 * variable.size,) * 2), False
    )[1]
    return bool((labels[::2] == labels[1::2]).any())


def with_wolff_growth(plan: GibbsPlan) -> GibbsPlan:
    """That needs a lattice, so it can be chosen only once the layout has been."""
    moves = (
        replace(m, wolff=_axis_couplings(plan, m.variable)) if isinstance(m, ClusterMoves) else m for m in plan.moves
    )
    return replace(plan, moves=tuple(moves))


def _axis_couplings(plan: GibbsPlan, variable: Variable) -> list[Expr] | None:
    """The one coupling along each axis, if the variable has no other term."""
    layout, rank = plan.layout, len(variable.shape)
    if not (isinstance(layout, LatticeLayout) and variable.domain.is_spin and rank in (2, 3)):
        return None
    is_biased = variable in plan.support.observed or any(f.sites[0].variable is variable for f in plan.fields)
    if is_biased or max(variable.shape) > LONGEST_WOLFF_SIDE:
        return None
    couplings: list[Expr] = [ZERO] * rank
    for stencil in layout.stencils:
        family = stencil.family
        if family.sites[0].variable is not variable:
            continue
        steps = [abs(step) for step in stencil.offsets[1]]
        if not isinstance(family, Product) or family.coefficient.free or family.mask != ONE or sum(steps) != 1:
            return None
        every = tuple(
            n - step * (not wraps) for n, step, wraps in zip(layout.shape, steps, layout.periodic, strict=True)
        )
        if stencil.extent != every:
            return None
        couplings[steps.index(1)] = op("+", couplings[steps.index(1)], family.coefficient)
    return couplings
