"""The plan of a solver in words."""

from isaxc.analysis.optima.plan import SolverPlan
from isaxc.compilation import Sections
from isaxc.diagnostics import listed
from isaxc.options import Options

ALGORITHMS = {
    "cut": "a maximum flow by Boykov and Kolmogorov's algorithm, which proves the optimum",
    "expansion": "expansion moves by minimum cuts, with a bound from tree-reweighted messages",
    "assignment": "SciPy's solver for the assignment problem, which proves the optimum",
    "milp": "branch and bound by HiGHS, with a bound from the LP relaxation",
    "maxsat": "clause learning, with a bound from unsatisfiable cores",
    "buckets": "tree-reweighted messages, and then a beam search guided by mini-buckets",
}


def describe_solver(plan: SolverPlan, options: Options) -> Sections:
    name = plan.solver.name
    yield "method", [f"{name}: {ALGORITHMS[name]}"]
    yield "why", [plan.why]
    yield "size", [listed(list(plan.parts))]
    if plan.solver.is_beside_search and options.method == "auto":
        yield "beside it", ["the search of `--method anneal`, until the gap closes or the time is up"]
