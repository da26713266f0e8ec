"""Clusters of bonds whose tables some involution of the values leaves alone: Ising, Potts, clock and others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from isaxc.analysis.sampling.layouts.incidence import listing
from isaxc.analysis.sampling.layouts.lattice import LatticeLayout
from isaxc.analysis.sampling.moves.move import Cost, Move, Prices
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.signed_graphs import side_labels
from isaxc.analysis.terms.bonds import ROUNDING, Bond, as_bond, factored, is_invariant, mirrors_of
from isaxc.analysis.terms.families import Family, Product
from isaxc.model.algebra import op
from isaxc.model.evaluate import tabulate_fully
from isaxc.model.expr import ONE, ZERO, Expr, volume
from isaxc.model.objects import Input, Ints, Variable

MOST_CLUSTER_BONDS = 2**27
MOST_CLUSTER_VALUES = 1024
LONGEST_WOLFF_SIDE = 1024  # growing a cluster costs more for each site, the longer the lattice's side is
BOND, WOLFF_BOND, WORM_BOND = 5.0, 2.0, 40.0  # nanoseconds
SEEDS = 4  # enough to hit the largest cluster, and too few to hit the rest, which should not turn with it
WOLFF_SHARE = 0.9375  # the other rounds reach the clusters that seeds seldom hit
MOST_ROUNDS = 4  # each changes only one component of the order
MOST_TRIANGLE_NEIGHBOURS = 12
WORMS, LONGEST_WORM = 8, 16  # in a round; and steps, for each side of a triangle


@dataclass(frozen=True, eq=False)
class ClusterMoves(Move):
    name, when, reads_scores, is_sequential = "cluster moves", "after each period", False, True

    variable: Variable
    families: tuple[Bond, ...]
    mirrors: Ints  # [mirror, value]
    ends: Ints  # [2, bonds]
    numbers: Ints  # of each bond among all the terms of `families`
    has_fields: bool  # that a mirror may change, or observed sites
    wolff: list[Expr] | None = None  # the one coupling along each axis, where clusters can be grown 32 sites at a time

    def cost(self, prices: Prices) -> Cost:
        each = WOLFF_BOND if self.wolff else BOND * self.schedule["rounds"] + WORM_BOND * bool(len(self.sides))
        return Cost(len(self.numbers) * each, memory=32 * self.variable.size)

    @property
    def period(self) -> int:
        return 1

    @property
    def structure(self) -> set[Input]:
        return {each for family in self.families for each in family.inputs}

    @property
    def schedule(self) -> dict[str, float]:
        """A field pins the largest cluster, which is what Wolff's rounds change. It also rejects long worms."""
        is_free = not (self.has_fields or self._has_margins)
        found = {
            "rounds": min(len(self.mirrors), MOST_ROUNDS),
            "seed_count": SEEDS,
            "wolff_share": WOLFF_SHARE * is_free,
        }
        worms = {"worm_count": WORMS if is_free else 2, "longest_worm": LONGEST_WORM * len(self.sides)}
        return found | worms if len(self.sides) else found

    @property
    def has_few_couplings(self) -> bool:
        couplings = sum(volume(family.coupling_axes) for family in self.families)
        return 2 * couplings * self.variable.domain.size**2 <= len(self.numbers) / 4

    @property
    def is_useful(self) -> bool:
        """Under frustration, clusters grow over everything unless worms bound them."""
        return not self.is_frustrated or len(self.sides) > 0

    @cached_property
    def sides(self) -> Ints:
        """The bonds of one triangle after another, if frustrated bonds of two-valued sites tile a surface with them."""
        if self.variable.domain.size == 2 and self.is_frustrated:
            counts = np.bincount(found := _triangles(self.ends, self.variable.size).ravel(), minlength=1)
            if counts.max() == 2 and 2 * np.count_nonzero(counts == 2) >= len(self.numbers):
                return found
        return np.zeros(0, int)

    @property
    def arrays(self) -> dict[str, Any]:
        """By the names of `kernels.native.clusters.Clusters`."""
        places, tables, size = list[Ints](), list[Ints](), self.variable.domain.size
        for k, family in enumerate(self.families):
            own, shape = family.coupling_axes, [axis.size for axis in family.axes]
            numbers = np.arange(volume(own), dtype=np.int32) + sum(map(len, tables)) // 2
            aligned = numbers.reshape([axis.size if axis in own else 1 for axis in family.axes])
            places.append(np.broadcast_to(aligned, shape).ravel())
            tables.append(np.tile([2 * k * size**2, (2 * k + 1) * size**2], volume(own)))
        place, order = np.concatenate(places)[self.numbers], np.lexsort((self.ends[::-1].ravel(), self.ends.ravel()))
        by_bond, bond_sides = np.argsort(self.sides), np.full(len(self.numbers), -1)
        pairs, across = np.flatnonzero(np.diff(self.sides[by_bond]) == 0), np.full(len(self.sides), -1)
        across[by_bond[pairs]], across[by_bond[pairs + 1]] = by_bond[pairs + 1], by_bond[pairs]
        bond_sides[self.sides] = np.arange(len(self.sides))
        whole = {
            "mirrors": self.mirrors,
            "link_starts": np.cumulative_sum(
                np.bincount(self.ends.ravel(), minlength=self.variable.size), include_initial=True
            ),
            "link_sites": self.ends[::-1].ravel()[order],
            "link_kinds": np.concatenate([2 * place, 2 * place + 1])[order],
            "kind_tables": np.concatenate(tables),
            "side_ends": self.ends[:, self.sides].T,
            "side_couplings": place[self.sides],
            "across": across,
            "border": np.flatnonzero(across < 0),
            "link_sides": np.tile(bond_sides, 2)[order] if len(across) else across,
        }
        found: dict[str, Any] = {name: array.ravel().astype(np.int32) for name, array in whole.items()}
        found["pair_tables"] = np.ravel([(family.table, family.table.T) for family in self.families])
        return found | ({"margins": np.vstack([f.margins for f in self.families])} if self._has_margins else {})

    @cached_property
    def _has_margins(self) -> bool:
        """Whether a mirror changes them by more than the rounding of their tables."""
        changes = ((np.abs(f.margins[:, self.mirrors] - f.margins[:, None]), f.table) for f in self.families)
        return any(change.max() > ROUNDING * np.abs(table).max() for change, table in changes)

    @cached_property
    def _couplings(self) -> Any:
        parts = (tabulate_fully(family.coefficient, family.axes).ravel() for family in self.families)
        return np.concatenate([*parts])[self.numbers]

    def branching(self, beta: float) -> float:
        """By how much a correlation would grow with each step on a tree of such bonds. Order needs 1 or more."""
        logs = beta * np.abs(self._couplings).mean() * self.families[0].table
        weights = np.exp(logs - logs.max())
        strongest, second = np.linalg.svdvals(weights)[:2]
        degrees = np.bincount(self.ends[:, self._couplings != 0].ravel(), minlength=1)
        return float(second / strongest * (degrees * (degrees - 1)).sum() / max(degrees.sum(), 1))

    @cached_property
    def is_frustrated(self) -> bool:
        """Whether no assignment of signs satisfies every bond."""
        if ((couplings := self._couplings) >= 0).all():
            return False
        own, opposite = side_labels(self.ends[:, couplings != 0], couplings[couplings != 0] < 0, self.variable.size)
        return bool((own == opposite).any())


def cluster_moves(
    variable: Variable, fields: Sequence[Family], interactions: Sequence[Family], tunable: set[Input], is_observed: bool
) -> ClusterMoves | str:
    """The moves, or why a variable has none."""
    own = [family for family in interactions if any(site.variable is variable for site in family.sites)]
    if not own:
        return f"`{variable.name}` has no bonds"
    if variable.domain.size > MOST_CLUSTER_VALUES:
        return f"`{variable.name}` has over {MOST_CLUSTER_VALUES:,} values"
    bonds = []
    for family in own:
        if not (bond := as_bond(family)):
            return f"line {family.span.line} is no coupling times one table of two sites of `{variable.name}`"
        bonds.append(bond)
    if sum(volume(family.axes) for family in bonds) > MOST_CLUSTER_BONDS:
        return f"`{variable.name}` has over {MOST_CLUSTER_BONDS:,} bonds"
    if variable.domain.size < 2 or not len(mirrors := mirrors_of(bonds)):
        return f"no exchange of the values of `{variable.name}` leaves all its bonds as they are"
    listed = [listing(family.axes, family.mask, family.sites, family.span) for family in bonds]
    firsts = np.cumsum([0, *(volume(family.axes) for family in bonds)])
    numbers = np.concatenate([terms.numbers + first for terms, first in zip(listed, firsts, strict=False)])
    ends = np.hstack([np.stack(terms.sites) for terms in listed])
    on_sites = (family for family in fields if family.sites[0].variable is variable)
    has_fields = is_observed or not all(_is_even(family, mirrors, tunable) for family in on_sites)
    return ClusterMoves(variable, tuple(bonds), mirrors, ends, numbers, has_fields)


def _is_even(field: Family, mirrors: Ints, tunable: set[Input]) -> bool:
    """Whether no mirror changes it, for any values of the parameters."""
    if not (found := factored(field)):
        return False
    return tunable.isdisjoint(found[2]) and all(is_invariant(found[1], mirror) for mirror in mirrors)


def _triangles(ends: Ints, sites: int) -> Ints:
    """[triangle, side] bonds, each triangle once. There are none if some site has many neighbours."""
    keys, bonds = np.unique(ends.min(axis=0).astype(np.int64) * sites + ends.max(axis=0), return_index=True)
    bonds, keys = bonds[keys // sites != keys % sites], keys[keys // sites != keys % sites]
    (low, high), found = np.divmod(keys, sites), [np.zeros((0, 3), int)]
    if np.bincount(ends.ravel()).max() <= MOST_TRIANGLE_NEIGHBOURS:
        for gap in range(1, MOST_TRIANGLE_NEIGHBOURS):
            first = np.flatnonzero(low[:-gap] == low[gap:])
            closing = high[first] * sites + high[first + gap]
            third = np.searchsorted(keys, closing).clip(max=len(keys) - 1)
            found.append(bonds[np.stack([first, third, first + gap], axis=1)[keys[third] == closing]])
    return np.vstack(found)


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
