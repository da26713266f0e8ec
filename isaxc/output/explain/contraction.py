"""The plan of a contraction in words."""

from isaxc.analysis.approximate.cross import CrossPlan
from isaxc.analysis.exact.elimination import EliminationPlan
from isaxc.analysis.exact.hybrid import HybridPlan
from isaxc.analysis.exact.plan import ExactPlan
from isaxc.analysis.exact.trains import DiagramPlan, MarkovPlan
from isaxc.compilation import Sections
from isaxc.diagnostics import in_bytes, plural
from isaxc.model.objects import Ints
from isaxc.options import Options


def describe_exact(plan: ExactPlan, options: Options) -> Sections:
    schedule = plan.schedule
    yield "method", ["exact"]
    if isinstance(schedule, EliminationPlan):
        yield ("schedule", [f"variable elimination of width {schedule.width}; order: {schedule.found_by}"])
    elif isinstance(schedule, MarkovPlan):
        yield "schedule", [f"a Markov chain along the last axis, with bonds of size {plan.network.numbering.widest}"]
    elif isinstance(schedule, HybridPlan):
        yield from _diagram(schedule.diagram)
        names = " and ".join(dict.fromkeys(given.train.name for given in plan.network.given))
        form = "in Born form" if schedule.product.born else "as given"
        yield "train", [f"{names} {form}, with ranks {_sizes(schedule.product.ranks.astype(int))}"]
    else:
        yield from _diagram(schedule)
    yield "memory", [f"about {in_bytes(8 * schedule.numbers)}"]


def describe_cross(plan: CrossPlan, options: Options) -> Sections:
    yield "method", ["cross, corrected by weighted draws"]
    yield from _diagram(plan.schedule)
    spans = dict.fromkeys(term.span for term in plan.fitted)
    yield "fitted", [f"line {span.line}: {span.summary(70)}" for span in spans] or ["nothing: no term is wide"]
    yield "memory", [f"about {in_bytes(8.0 * plan.schedule.cores.states.sum())} times the square of the rank"]


def _diagram(schedule: DiagramPlan) -> Sections:
    numbering = schedule.network.numbering
    order = [numbering.name(site) for site in schedule.order[:4].tolist()] + ["..."] * (numbering.count > 4)
    cores = plural(len(schedule.cores.catalogue.items), "distinct core")
    yield "schedule", [f"a tensor train along {', '.join(order)}, with {cores}"]
    automata = schedule.automata
    yield "automata", [f"line {each.formula.term.span.line}: bond sizes {_sizes(each.bonds)}" for each in automata]
    yield "bonds", [_sizes(schedule.cores.states)]


def _sizes(bonds: Ints) -> str:
    if len(bonds) <= 41:
        return " ".join(map(str, bonds))
    return f"{_sizes(bonds[:10])} ... {_sizes(bonds[-10:])} (largest {bonds.max():,})"
