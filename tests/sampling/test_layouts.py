"""The structure of plans, and of the package."""

import numpy as np
import pytest

import isaxc
from isaxc.analysis.sampling.layouts.graph import tile_arrays
from isaxc.analysis.sampling.layouts.lattice import LatticeLayout


def plan_of(text, **bindings):
    return isaxc.loads(text, **bindings).compilations("infer", {"method": "gibbs", "chains": 4})[0]("cpu").plan


@pytest.mark.parametrize(
    ("declaration", "graph", "colours", "blocks"),
    [
        ("s[4096, 4096] periodic", "grid", 2, 4),
        ("s[127, 127]", "grid", 2, 4),
        ("s[127, 127] periodic", "grid", 3, 9),
        ("s[64, 64] periodic", "king", 4, 4),
        ("s[32, 32, 32] periodic", "grid", 2, 8),
        ("s[1000001] periodic", "grid", 3, 3),
    ],
)
def test_lattices_are_coloured_from_the_unit_cell(declaration, graph, colours, blocks):
    layout = plan_of(f"spin {declaration} edge 1 on s over {graph}").layout
    assert (len(layout.colours), sum(map(len, layout.colours))) == (colours, blocks)


@pytest.mark.parametrize(
    "terms",
    [
        "potts 0.5 on x over grid",
        "score 0.5 * (x[i] == x[i+1]) for i",
        "score -0.5 * (x[i-1] != x[i]) for i",
        "score 1 if abs(x[i] - x[i+1]) < 1 else 0.5 for i",
        "score sum(x[i] == x[i+d] for d in {1, 2}) / 2 for i",
    ],
)
def test_every_spelling_of_potts_gets_the_same_kernel(terms):
    plan = plan_of(f"var x[96] in range(5) periodic {terms}")
    assert isinstance(plan.layout, LatticeLayout) and list(plan.conditionals.values()) == ["potts"]


def test_a_hub_pads_no_other_site():
    edges = np.array([[0, leaf] for leaf in range(1, 5000)])
    layout = plan_of("data E[m, 2]: int spin s[5000] edge 1 on s over E", E=edges).layout
    (placement,), (incidence,) = layout.placements.values(), layout.incidences
    assert sum(tile_arrays(layout, incidence, group)["terms"].size for group in placement.groups) < 2.2 * len(edges)


def test_a_few_sites_under_a_wide_term_leave_the_others_in_blocks():
    text = "spin s[n] bit z[6] edge 1 on s over grid score -abs(sum(z) - 2) score s[0] * z[0]"
    placements = plan_of(f"param n = 500 {text}").layout.placements.values()
    assert [(each.sequential_count, sum(each.colour_sizes)) for each in placements] == [(0, 500), (6, 0)]
    assert plan_of(f"param n = 50 {text}").layout.name == "native"
