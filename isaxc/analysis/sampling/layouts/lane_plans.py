"""When a plan's sweeps are faster with a chain in each lane of a vector."""

from dataclasses import replace

import numpy as np

from isaxc.analysis.sampling.costs import default_chains
from isaxc.analysis.sampling.layouts.graph import GraphLayout
from isaxc.analysis.sampling.layouts.incidence import is_dense
from isaxc.analysis.sampling.layouts.lanes import CHAIN_LANES, DEFAULT_CHAINS, lane_layout
from isaxc.analysis.sampling.layouts.lattice import LatticeLayout
from isaxc.analysis.sampling.layouts.multispin_plans import MOST_TILED_SITES
from isaxc.analysis.sampling.plan import Conditional, GibbsPlan, interactions_of
from isaxc.analysis.terms.families import is_binary
from isaxc.model.objects import Variable

FEWEST_WEIGHTS = 2**16  # in a sweep of all chains; a smaller run would not win back the import of numba


def in_lanes_if_faster(plan: GibbsPlan, chains: int | None) -> GibbsPlan:
    """As `packed_if_faster`, this looks at nothing that a resumed run may change. `chains` is the user's choice."""
    model = plan.model
    if plan.device != "cpu" or plan.move_names or plan.packing or model.learned or len(model.variables) > 1:
        return plan
    (variable,) = model.variables
    weights = (chains or DEFAULT_CHAINS) * variable.size * variable.domain.size
    if (chains or default_chains(plan)) < CHAIN_LANES or weights < FEWEST_WEIGHTS or plan.needs_float64:
        return plan
    if not _gains_from_lanes(plan, variable):
        return plan
    free = plan.support.observed.get(variable, np.full(variable.size, -1)) < 0
    if found := lane_layout(variable, free, interactions_of(model, plan.terms)[1]):
        kind: Conditional = "two-valued" if is_binary(variable.domain) else "categorical"
        reason = "there are many chains, and each term reads a few sites"
        return replace(plan, layout=found, layout_reason=reason, conditionals={variable: kind})
    return plan


def _gains_from_lanes(plan: GibbsPlan, variable: Variable) -> bool:
    """Potts lattices and dense couplings have faster kernels of their own, and a large lattice is slow to list."""
    if isinstance(plan.layout, LatticeLayout):
        return variable.size <= MOST_TILED_SITES and plan.conditionals[variable] != "potts"
    return isinstance(plan.layout, GraphLayout) and not any(map(is_dense, plan.layout.incidences))
