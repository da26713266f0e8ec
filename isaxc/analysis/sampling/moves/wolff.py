"""Where cluster moves can flood a lattice bit by bit, which is faster than labelling every cluster."""

from isaxc.analysis.sampling.layouts.lattice import LatticeLayout
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.terms.families import Product
from isaxc.model.algebra import op
from isaxc.model.expr import ONE, ZERO, Expr
from isaxc.model.objects import Variable

LONGEST_FLOOD = 1024  # a flood's cost for each site grows with the lattice's side


def flood_couplings(plan: GibbsPlan, variable: Variable) -> list[Expr] | None:
    """The one coupling along each axis, if the variable has no other term."""
    layout, rank = plan.layout, len(variable.shape)
    if not (isinstance(layout, LatticeLayout) and variable.domain.is_spin and rank in (2, 3)):
        return None
    is_biased = variable in plan.support.observed or any(f.sites[0].variable is variable for f in plan.fields)
    if is_biased or max(variable.shape) > LONGEST_FLOOD:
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
