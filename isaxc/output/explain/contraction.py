"""The plan of a contraction in words."""

from isaxc.analysis.exact.plan import ExactPlan
from isaxc.compilation import Sections
from isaxc.diagnostics import in_bytes, plural
from isaxc.options import Options
lazy from isaxc.analysis.approximate.cross import CrossPlan


def describe_exact(plan: ExactPlan, options: Options) -> Sections:
    yield "method", ["exact"]
    yield from plan.schedule.describe()
    hidden = plan.network.hidden
    yield "noisy OR", [f"line {v.span.line}: chains of {v.size:,} hidden bits in all" for v in hidden if v.span]
    if plan.queried is not None:
        how = "found by branch and bound, with a contraction at each node" if plan.is_searched else "eliminated last"
        yield "query", [f"{plural(len(plan.queried), 'site')}, {how}"]
    yield "memory", [f"about {in_bytes(8 * plan.schedule.numbers)}"]


def describe_cross(plan: CrossPlan, options: Options) -> Sections:
    yield "method", ["cross, corrected by weighted draws"]
    yield from plan.schedule.describe()
    spans = dict.fromkeys(term.span for term in plan.fitted)
    yield "fitted", [f"line {span.line}: {span.summary(70)}" for span in spans] or ["nothing: no term is wide"]
    yield "memory", [f"about {in_bytes(8.0 * plan.schedule.cores.states.sum())} times the square of the rank"]


def exact_lacks(plan: ExactPlan, name: str) -> str | None:
    if name == "best" and plan.network.given:
        return "a train's cores give sums of its entries, but not the largest: use `optimize`"
    if name == "best" and not plan.has_best:
        return "this contraction leaves out or adds sites in ways that keep only sums: compile it with `top=1`"
    return None


def cross_lacks(plan: CrossPlan, name: str) -> str:
    return (
        f"a program for `cross` has no `{name}`: its train is fitted by `infer`, whose result has the answers; "
        'for `init` and `sweep`, compile with method="gibbs"'
    )
