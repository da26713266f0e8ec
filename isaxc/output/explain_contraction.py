"""The plan of a contraction in words."""

from __future__ import annotations

from collections.abc import Iterator

from isaxc.analysis.exact.elimination import EliminationPlan
from isaxc.analysis.exact.plan import ExactPlan
from isaxc.analysis.exact.trains import MarkovPlan
from isaxc.compiler import Compilation
from isaxc.diagnostics import in_bytes, plural
from isaxc.model.objects import Ints


def contraction_sections(compilation: Compilation) -> Iterator[tuple[str, list[str]]]:
    plan = compilation.plan
    assert isinstance(plan, ExactPlan)
    schedule, numbering = plan.schedule, plan.network.numbering
    yield "method", ["exact"]
    yield "why", [compilation.reason]
    if isinstance(schedule, EliminationPlan):
        yield ("schedule", [f"elimination of width {schedule.width}; order: {schedule.found_by}"])
    elif isinstance(schedule, MarkovPlan):
        yield "schedule", [f"a Markov chain along the last axis, with bonds of size {numbering.widest}"]
    else:
        order = [numbering.name(site) for site in schedule.order[:4].tolist()] + ["..."] * (numbering.count > 4)
        cores = plural(len(schedule.cores.catalogue.items), "distinct core")
        yield "schedule", [f"a tensor train along {', '.join(order)}, with {cores}"]
        yield (
            "automata",
            [f"line {each.formula.term.span.line}: bond sizes {_sizes(each.bonds)}" for each in schedule.automata],
        )
        yield "bonds", [_sizes(schedule.cores.states)]
    yield "memory", [f"about {in_bytes(8 * schedule.numbers)}"]


def _sizes(bonds: Ints) -> str:
    if len(bonds) <= 41:
        return " ".join(map(str, bonds))
    return f"{_sizes(bonds[:10])} ... {_sizes(bonds[-10:])} (largest {bonds.max():,})"
