"""When a plan of plain sweeps is worth packing into words, and along what."""

from dataclasses import replace

import numpy as np

from isaxc.analysis.sampling.layouts.graph import WORD_TILES, graph_layout, padded_width
from isaxc.analysis.sampling.layouts.lattice import LatticeLayout, stencils_of
from isaxc.analysis.sampling.layouts.multispin import MOST_CASES, WORD, packing
from isaxc.analysis.sampling.plan import GibbsPlan, interactions_of
from isaxc.analysis.terms.families import Family, Product, is_binary
from isaxc.model.expr import volume

FEWEST_UPDATES = 2**16  # in a sweep of all chains; a smaller run would not win back the longer compilation
FEWEST_BLOCK_SITES = 2**15
MOST_TILED_SITES = 2**18

Groups = dict[tuple[Family, ...], tuple[int, bool]]


def packed_if_faster(plan: GibbsPlan, chains: int, device: str) -> GibbsPlan:
    """This looks at nothing that a resumed run may change."""
    model, layout = plan.model, plan.layout
    if plan.move_names or plan.support.rules or model.learned or len(model.variables) > 1:
        return plan
    if not is_binary(model.variables[0].domain) or chains * model.site_count < FEWEST_UPDATES:
        return plan
    if isinstance(layout, LatticeLayout):
        is_tall = layout.shape[0] >= WORD // 2 * layout.period[0]
        is_large = model.site_count >= FEWEST_BLOCK_SITES * sum(map(len, layout.colours))
        if is_tall and is_large and (found := by_sites(plan)):
            return found
    can_list = model.site_count <= MOST_TILED_SITES or not isinstance(layout, LatticeLayout)
    return (by_chains(plan, device) if chains >= 2 * WORD and can_list else None) or plan


def by_sites(plan: GibbsPlan) -> GibbsPlan | None:
    layout = plan.layout
    assert isinstance(layout, LatticeLayout)
    stencils = [*layout.stencils]
    for family in plan.fields:
        if not (own := stencils_of(family)):
            return None
        stencils += own
    groups: Groups = {(s.family,): (len(s.offsets), s.extent != layout.shape) for s in stencils}
    found = packing(groups, plan.model.variables[0].domain.numbers[0])
    return replace(plan, packing=found) if found else None


def by_chains(plan: GibbsPlan, device: str = "cpu") -> GibbsPlan | None:
    (variable,), interactions = plan.model.variables, interactions_of(plan.model, plan.terms)[1]
    low, groups = variable.domain.numbers[0], Groups()
    for family in plan.fields:
        if [stencil.extent for stencil in stencils_of(family) or ()] != [variable.shape]:
            return None
        groups[family,] = 1, False
    if not (fields := packing(groups, low)) or any(count.top for count in fields.counts):
        return None
    # These are quick to tell, unlike the layout.
    if not interactions or not all(isinstance(f, Product) and packing({(f,): (1, False)}, low) for f in interactions):
        return None
    if sum(volume(f.axes) * len(f.sites) for f in interactions) > 2 * MOST_CASES * variable.size:
        return None
    free = np.asarray(plan.support.values_of(variable).all(axis=1))
    layout = graph_layout({variable: free}, interactions, WORD_TILES[device])
    for incidence in layout.incidences:
        degrees = np.bincount(incidence.own, minlength=variable.size)[free]
        width = padded_width(int(degrees.max(initial=0)))
        groups[incidence.families] = width, bool((degrees < width).any())
    found = packing(groups, low) if len(layout.placements[variable].groups) == 1 else None
    return replace(plan, layout=layout, layout_reason="chains share words", packing=found) if found else None
