"""The plan of a block Gibbs sampler: its layout, each variable's conditional, and its precision."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from isaxc.analysis.families import Agreement, Family, General, Opaque, Product, families, is_binary
from isaxc.analysis.lattice import LatticeLayout, lattice_layout
from isaxc.analysis.support import Support, freezing_rule
from isaxc.analysis.tiles import GraphLayout, graph_layout
from isaxc.model import Model, Term
from isaxc.model.bounds import Bounds, all_values, bounds, bounds_of_values
from isaxc.model.expr import Expr
from isaxc.model.objects import Variable

FLOAT32_REACH = 4096.0  # sums up to this size keep log odds to about 2e-4 in float32
MOST_POTTS_NEIGHBOURS = 12  # that kernel's cost grows with the square of this

Conditional = Literal["two-valued", "potts", "categorical"]


@dataclass(frozen=True)
class GibbsPlan:
    model: Model
    terms: tuple[Term, ...]
    support: Support
    fields: tuple[Family, ...]  # the terms on single sites, which are summed ahead of the run
    layout: LatticeLayout | GraphLayout
    layout_reason: str
    conditionals: Mapping[Variable, Conditional]
    needs_float64: bool
    freezing_rule: Term | None

    @property
    def potts_neighbours(self) -> int:
        """The most that a site with the Potts conditional has."""
        potts = (variable for variable, kind in self.conditionals.items() if kind == "potts")
        return max(sum(count for _, count in neighbourhood(variable, self.layout)) for variable in potts)

    @property
    def free_sites(self) -> int:
        observed = sum(int((positions >= 0).sum()) for positions in self.support.observed.values())
        return self.model.site_count - observed


def plan_sampler(
    model: Model, terms: Sequence[Term], restrictions: Support, method: str, log_z: bool, device: str
) -> GibbsPlan:
    return plan_gibbs(model, terms, restrictions, device)


def plan_gibbs(
    model: Model,
    terms: Sequence[Term],
    restrictions: Support,
    device: str = "cpu",
    layout: Literal["lattice", "graph"] | None = None,
) -> GibbsPlan:
    """`layout` overrides the choice that speed would make."""
    found = families(terms, set(model.tunable))
    fields = tuple(filter(_is_field, found))
    interactions = [family for family in found if not _is_field(family)]
    lattice = (
        "it was asked for" if layout == "graph" else lattice_layout(model.variables, interactions, layout == "lattice")
    )
    chosen: LatticeLayout | GraphLayout
    if isinstance(lattice, LatticeLayout):
        chosen, reason = lattice, "every term is the same offsets at each site"
    else:
        free = {
            v: restrictions.observed[v] < 0 if v in restrictions.observed else np.ones(v.size, bool)
            for v in model.variables
        }
        chosen, reason = graph_layout(free, interactions, device), lattice
    return GibbsPlan(
        model,
        tuple(terms),
        restrictions,
        fields,
        chosen,
        reason,
        {variable: _conditional(variable, fields, chosen) for variable in model.variables},
        model.beta * max(_largest_sum(variable, chosen) for variable in model.variables) > FLOAT32_REACH,
        freezing_rule(restrictions),
    )


def neighbourhood(variable: Variable, layout: LatticeLayout | GraphLayout) -> list[tuple[Sequence[Family], int]]:
    """Each set of like families that touch a variable, and how many of their terms one site can have."""
    if isinstance(layout, LatticeLayout):
        counts = [([s.family], sum(site.variable is variable for site in s.family.sites)) for s in layout.stencils]
        return [(members, count) for members, count in counts if count]
    own = (incidence for incidence in layout.incidences if incidence.variable is variable)
    listed = [(incidence.families, int(np.bincount(incidence.own).max(initial=0))) for incidence in own]
    return [*listed, *(([f], 1) for f in layout.opaque if any(site.variable is variable for site in f.sites))]


def _is_field(family: Family) -> bool:
    is_wide = isinstance(family, Opaque) or (isinstance(family, General) and family.totals)
    return len(family.sites) == 1 and not is_wide


def _conditional(variable: Variable, fields: Sequence[Family], layout: LatticeLayout | GraphLayout) -> Conditional:
    if is_binary(variable.domain):
        return "two-valued"
    around = neighbourhood(variable, layout)
    only_agreements = all(isinstance(members[0], Agreement) for members, _ in around)
    has_field = any(family.sites[0].variable is variable for family in fields)
    few = 0 < sum(count for _, count in around) <= MOST_POTTS_NEIGHBOURS
    return "potts" if only_agreements and few and not has_field else "categorical"


def _largest_sum(variable: Variable, layout: LatticeLayout | GraphLayout) -> float:
    return sum(count * max(map(_spread, members)) for members, count in neighbourhood(variable, layout))


def _spread(family: Family) -> float:
    """How much one term can add in float32. Wide terms are evaluated in float64 anyway."""
    match family:
        case Product(coefficient=coefficient) | Agreement(coefficient=coefficient):
            return _finite_bounds(coefficient, family.mask).magnitude
        case General(score=score, totals=()):
            found = _finite_bounds(score, family.mask)
            return found.high - found.low
    return 0.0


def _finite_bounds(expr: Expr, mask: Expr) -> Bounds:
    if bounds(expr).magnitude < 16 or (values := all_values(expr, mask)) is None:
        return bounds(expr)
    return bounds_of_values(values[np.isfinite(values)])
