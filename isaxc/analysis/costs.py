"""What a sweep and a measurement cost, and the defaults that follow.

These are estimates from the plan, never from a clock, so that a seed gives the same numbers on every run.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from isaxc.analysis.families import Agreement, General, Opaque
from isaxc.analysis.gibbs import GibbsPlan
from isaxc.analysis.lattice import LatticeLayout
from isaxc.analysis.observables import observables
from isaxc.model.algebra import FUNCTIONS
from isaxc.model.expr import Aggregate, Expr, Lookup, Op, Site, volume, walk
from isaxc.model.objects import Variable

# Nanoseconds for one chain on one CPU core.
DRAW = 0.45
NEIGHBOUR = 0.03
LOOKUP = 0.3
UNPACK = 1.0
COUNT = 0.35
OPERATION = 0.35
VECTOR_OPERATION = 0.15  # on a graph, with enough chains to fill the vector unit
FUNCTION = 6.0
CALL = 60.0  # one compiled loop, which all chains share


@dataclass(frozen=True)
class Costs:
    sweep: float  # nanoseconds, for all chains
    measurement: float
    memory: int
    marginal_memory: int

    @property
    def thin(self) -> int:
        """The fewest sweeps between measurements that keep those to a quarter of the time, with some room."""
        return max(1, math.ceil(3.5 * self.measurement / self.sweep))


def default_chains(plan: GibbsPlan) -> int:
    """Enough to see disagreement and, on a graph, to fill the vector units; few, so that each runs long."""
    sites = plan.model.site_count
    if isinstance(plan.layout, LatticeLayout):
        return 8 if sites <= 2**16 else 4
    return 32 if sites <= 2**16 else 16 if sites <= 2**19 else 8


def costs(plan: GibbsPlan, chains: int) -> Costs:
    model, layout = plan.model, plan.layout
    operation = OPERATION if isinstance(layout, LatticeLayout) or chains < 32 else VECTOR_OPERATION
    terms = sum(volume(term.axes) for term in plan.terms)
    counted = sum(variable.size * (variable.domain.size - 1) for variable in model.variables)
    expressions = [(term.body, volume(term.axes)) for term in plan.terms]
    expressions += [(each.expr, volume(each.axes)) for each in observables(model).values()]
    measuring = UNPACK * model.site_count + COUNT * counted + sum(_evaluation(*each, operation) for each in expressions)
    sweeping = sum(_redraws(plan, variable) for variable in model.variables)
    if isinstance(layout, LatticeLayout):
        calls = 3 * sum(map(len, layout.colours)) * len(model.variables)
        memory = chains * model.site_count * 24
    else:
        calls = sum(len(group.sites) for placement in layout.placements.values() for group in placement.groups)
        memory = chains * (model.site_count * 24 + terms * 8) + 16 * sum(len(each.own) for each in layout.incidences)
    return Costs(
        chains * sweeping + CALL * (calls + 2),
        chains * measuring + CALL * (10 + 3 * len(expressions)),
        memory,
        counted * (8 * chains + 48),
    )


def _redraws(plan: GibbsPlan, variable: Variable) -> float:
    layout, size = plan.layout, variable.domain.size
    if isinstance(layout, LatticeLayout):
        touches = [
            (s.family, variable.size) for s in layout.stencils for site in s.family.sites if site.variable is variable
        ]
    else:
        touches = [(each.families[0], len(each.own)) for each in layout.incidences if each.variable is variable]
        touches += [(f, variable.size) for f in layout.opaque if any(site.variable is variable for site in f.sites)]
    values = size if plan.conditionals[variable] == "categorical" else 1
    observed = (
        0
        if isinstance(layout, LatticeLayout) or variable not in plan.support.observed
        else int((plan.support.observed[variable] >= 0).sum())
    )
    cost = DRAW * values * (variable.size - observed)
    for family, count in touches:
        if isinstance(family, Opaque):
            cost += count * size * _evaluation(family.score, volume(family.axes), VECTOR_OPERATION)
        elif isinstance(family, General):
            cost += count * size * LOOKUP * (1 + 2 * len(family.totals))
        else:
            cost += count * NEIGHBOUR * (values if isinstance(family, Agreement) else len(family.sites) - 1)
    return cost


def _evaluation(expr: Expr, copies: int, operation: float) -> float:
    random = [part for part in walk(expr) if part.random]
    widest = max([copies, *(volume((*part.free, *part.axes)) for part in random if isinstance(part, Aggregate))])
    each = operation * (1 + sum(isinstance(part, Site) for part in random))
    each += 5 * LOOKUP * sum(isinstance(part, Lookup) for part in random)
    functions = (part for part in random if isinstance(part, Op) and part.name in FUNCTIONS and part.name != "abs")
    return widest * each + FUNCTION * sum(volume(part.free) for part in functions) if random else 0.0
