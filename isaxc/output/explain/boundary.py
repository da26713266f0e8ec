"""The plan of `mps` in words."""

from isaxc.analysis.boundary.plan import BoundaryPlan
from isaxc.compilation import Sections
from isaxc.diagnostics import in_bytes, plural
from isaxc.options import Options

SHAPES = {(False, False): "an open lattice", (False, True): "a cylinder", (True, True): "a torus"}


def describe_boundary(plan: BoundaryPlan, options: Options) -> Sections:
    cells, (rows, columns) = plan.schedule, plan.schedule.sides
    if plan.task == "optimize":
        yield "method", ["mps: boundary tensor trains guide a beam search"]
    else:
        use = "redraw patches" if plan.is_torus else "propose independent draws"
        yield "method", [f"mps: boundary tensor trains {use}, which are corrected exactly"]
    yield "why", [plan.why] * bool(plan.why)
    yield (
        "lattice",
        [
            f"{SHAPES[cells.wraps]} of {rows} x {columns} cells, with {plural(len(cells.sizes), 'site')} each",
            "the bonds between rows have {} values, and those between columns {}".format(*cells.bond_sizes),
        ],
    )
    yield "rank", [f"from {plan.first_rank} up to {plan.largest_rank}"]
    cost = f"{plan.seconds(plan.first_rank):.2g} s and {in_bytes(plan.memory(plan.first_rank))}"
    yield "cost", [f"about {cost} for a contraction at the first rank"]


def boundary_lacks(plan: BoundaryPlan, name: str) -> str:
    return f'a program for `mps` has no `{name}`; for `init` and `sweep`, compile with method="gibbs"'
