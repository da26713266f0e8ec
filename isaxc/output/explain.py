"""A plan in words, for `isaxc check`."""

import math
from collections.abc import Iterator

from isaxc.analysis.sampling.costs import costs, default_chains
from isaxc.analysis.sampling.layouts.graph import GraphLayout
from isaxc.analysis.sampling.layouts.lattice import LatticeLayout
from isaxc.analysis.sampling.moves.tempering import expected_rungs
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.search import plan as annealing
from isaxc.analysis.search.plan import AnnealPlan
from isaxc.compiler import Compilation
from isaxc.diagnostics import in_bytes, plural, printable
from isaxc.model import Model
from isaxc.model.evaluate import count_points
from isaxc.output.explain_contraction import contraction_sections

CONDITIONALS = {
    "two-valued": "one exponential a site",
    "potts": "Potts, at a cost that does not grow with the number of colours",
    "categorical": "a weight for each value",
}
MOST_LINES = 12


def explanation(compilation: Compilation, points: int) -> str:
    plan = compilation.plan
    if isinstance(plan, AnnealPlan):
        method = _annealing(plan, compilation)
    else:
        method = _gibbs(plan, compilation) if isinstance(plan, GibbsPlan) else contraction_sections(compilation)
    sections = [*_model(compilation.model), *method]
    sections += [("scan", [f"{points:,} points; this is the first"])] * (points > 1)
    lines = []
    for heading, entries in sections:
        shown = (
            entries
            if len(entries) <= MOST_LINES
            else [*entries[: MOST_LINES - 1], f"and {len(entries) - MOST_LINES + 1:,} more"]
        )
        lines += [f"{heading * (k == 0):<12}{printable(entry)}" for k, entry in enumerate(shown)]
    return "\n".join(lines)


def _model(model: Model) -> Iterator[tuple[str, list[str]]]:
    yield (
        "variables",
        [
            f"{v.name}{list(v.shape) if v.shape else ''}: {plural(v.size, 'site')} in {v.domain}"
            for v in model.variables
        ],
    )
    counts = dict.fromkeys((term.span for term in model.terms), 0)
    for term in model.terms:
        counts[term.span] += count_points(term.axes, term.mask)
    yield (
        "terms",
        [f"{count:,} from line {span.line}: {span.summary(70)}" for span, count in counts.items()] or ["none"],
    )


def _gibbs(plan: GibbsPlan, compilation: Compilation) -> Iterator[tuple[str, list[str]]]:
    options = compilation.options
    chains = options.chains or default_chains(plan)
    cost = costs(plan, chains, expected_rungs(plan) if plan.moves.tempering else 1)
    length = plural(options.sweeps, "sweep") if options.sweeps else "until converged"
    often = "every" if options.thin or options.sweeps else "at least every"
    measured = f"measured {often} {plural(options.thin or cost.thin(options.sweeps), 'sweep')}"
    yield "method", [f"{plan.moves.method}: {plural(chains, 'chain')}, {length}, {measured}"]
    yield "why", [compilation.reason, *plan.reasons]
    if rule := plan.freezing_rule:
        yield "refused", [f"line {rule.span.line} may freeze this method, and a run would then exit 3"]
    yield from _sweeps(plan)
    yield "memory", [f"about {in_bytes(cost.memory + cost.marginal_memory)}"]


def _annealing(plan: AnnealPlan, compilation: Compilation) -> Iterator[tuple[str, list[str]]]:
    options, sweeps = compilation.options, plan.sweeps
    chains = options.chains or annealing.default_chains(plan, 2, "cpu")
    length = plural(options.sweeps, "sweep") if options.sweeps else "until the time limit"
    schedule = "the schedule given" if options.schedule else "a schedule measured on the model"
    yield "method", [f"anneal: {plural(chains, 'chain')}{' on two cores' * (not options.chains)}, {length}, {schedule}"]
    yield "why", [compilation.reason]
    if isinstance(sweeps, GibbsPlan):
        yield "moves", ["single sites", *sweeps.moves.names]
        yield from _sweeps(sweeps)
    else:
        left = f"{len(sweeps.form.core) - 1:,} of {plural(plan.model.site_count, 'site')}"
        yield "layout", [f"fields and pairs of spins; {left} are free and have over three neighbours"]
        yield "blocks", _graph(sweeps.layout)
        yield "precision", [f"{sweeps.bits}-bit integers, and float64 for the answer"]
    yield "memory", [f"about {in_bytes(annealing.memory_needed(plan, chains))}"]


def _sweeps(plan: GibbsPlan) -> Iterator[tuple[str, list[str]]]:
    layout = plan.layout
    yield ("layout", [f"{'lattice' if isinstance(layout, LatticeLayout) else 'graph'}, because {plan.layout_reason}"])
    yield "blocks", _lattice(layout) if isinstance(layout, LatticeLayout) else _graph(layout)
    if plan.packing:
        along = "sites" if isinstance(layout, LatticeLayout) else "chains"
        cases = plural(math.prod(count.largest + 1 for count in plan.packing.counts), "value")
        yield "updates", [f"32 {along} in a word, because a site's field takes only {cases}"]
        yield "precision", ["44 bits for each probability"]
        return
    yield ("updates", [f"{variable.name}: {CONDITIONALS[kind]}" for variable, kind in plan.conditionals.items()])
    yield (
        "precision",
        ["float64, because the couplings are large" if plan.needs_float64 else "float32, on tables centred in float64"],
    )


def _lattice(layout: LatticeLayout) -> list[str]:
    blocks_in_all = plural(sum(map(len, layout.colours)), "block")
    cell = " x ".join(map(str, layout.period))
    lines = [f"{plural(len(layout.colours), 'colour')} in {blocks_in_all}, from a unit cell of {cell}"]
    for colour, blocks in enumerate(layout.colours):
        sites = sum(math.prod(map(len, block)) for block in blocks)
        others = [str(a + b - colour) for a, b in layout.links if colour in (a, b)]
        lines.append(f"colour {colour}: {plural(sites, 'site')}" + f", next to {', '.join(others)}" * bool(others))
    return lines


def _graph(layout: GraphLayout) -> list[str]:
    lines = []
    for variable, placement in layout.placements.items():
        parts = []
        if sizes := placement.colour_sizes:
            listed = ", ".join(f"{size:,}" for size in sizes[:8]) + ", ..." * (len(sizes) > 8)
            tiles = sum(len(group.sites) for group in placement.groups if not group.sequential)
            parts.append(f"{plural(len(sizes), 'colour')} ({listed}) in {plural(tiles, 'tile')}")
        if placement.in_turn:
            parts.append(f"dense, so {plural(len(placement.groups[0].sites), 'tile')} with a matrix product each")
        if placement.sequential_count:
            parts.append(f"{plural(placement.sequential_count, 'site')} in sequence, under a wide term")
        lines.append(f"{variable.name}: {'; '.join(parts) or 'observed'}")
    return lines
