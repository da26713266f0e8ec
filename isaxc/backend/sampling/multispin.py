"""The wiring of a Gibbs program whose sites are packed into words."""

from collections import Counter
from dataclasses import replace

from isaxc.analysis.sampling.layouts.graph import GraphLayout
from isaxc.analysis.sampling.layouts.lattice import LatticeLayout, stencils_of
from isaxc.analysis.sampling.layouts.multispin import Count, Packing, pattern_of
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.terms.families import Product
from isaxc.analysis.terms.simplify import family_total
from isaxc.backend.printing.code import as_tuple
from isaxc.backend.printing.names import Inputs, comment, number, quoted
from isaxc.backend.sampling.graph import EDGE_NAMES, incidence_arrays, placement_arrays
from isaxc.backend.sampling.lattice import as_arguments, difference, placed
from isaxc.backend.sampling.writer import SamplerWriter
from isaxc.model import Term
from isaxc.model.algebra import op, substitute
from isaxc.model.expr import ONE, ZERO, Expr, sites_of


class MultispinWriter(SamplerWriter):
    def __init__(self, plan: GibbsPlan, packing: Packing, inputs: Inputs) -> None:
        super().__init__(plan, inputs)
        self.layout, (self.variable,), (self.conditional,) = plan.layout, plan.model.variables, self.conditionals
        self.low = int(self.variable.domain.numbers[0])
        self.counts = list(map(_spec, packing.counts))
        self.lines = [f"terms = {[[] for _ in packing.counts]}"]
        if isinstance(plan.layout, LatticeLayout):
            self.template = "sampling/multispin_lattice.py.j2"
            for k, count in enumerate(packing.counts):
                if count.top:  # the others are the same at every site, and only shift the odds
                    self._on_lattice(plan.layout, k, count)
            if self.variable in plan.support.observed:
                observed = f"fold(LATTICE, inputs[{quoted(self.variable.name + '.observed')}] >= 0)"
                self.conditional.observed = self.table("observed", "observed", observed)
        else:
            self.template = "sampling/multispin_graph.py.j2"
            assert isinstance(plan.layout, GraphLayout)
            self._on_graph(plan.layout, packing)
        self.prepare.paragraph()
        scales = ", ".join(self.prepare.print(count.scale).text for count in packing.counts)
        self.scales = self.table("scales", "scales", f"jnp.array([{scales}], float)")
        self.odds = self.table("odds", "odds", f'odds_by_case(COUNTS, {self.scales}, inputs["beta"], LOW)')
        constant = _constant(plan, packing) if plan.measures_words else ZERO
        self.constant = constant != ZERO and self.table("constant", "constant", self.prepare.print(constant).text)

    def _on_lattice(self, layout: LatticeLayout, k: int, count: Count) -> None:
        for stencil in (each for family in count.families for each in stencils_of(family) or ()):
            family = stencil.family
            assert isinstance(family, Product)
            weights = placed(self, layout, stencil, pattern_of(family))
            text = f"levels_of({weights}, COUNTS[{k}], LOW, partial(fold, LATTICE))"
            stored = self.table(stencil, self.coefficient_name(family.coefficient), text)
            self.lines += ["", comment(family.span)] * (comment(family.span) not in self.lines)
            for own in stencil.offsets:
                reads = [f"block.read{as_arguments(difference(at, own))}" for at in stencil.offsets if at != own]
                product = f"product_of([{', '.join(reads)}], LOW)" if len(reads) > 1 else "".join(reads)
                arguments = [stored, as_tuple(difference((0,) * len(own), own)), *[product] * bool(reads)]
                self.lines.append(f"terms[{k}].append(block.level({', '.join(arguments)}))")

    def _on_graph(self, layout: GraphLayout, packing: Packing) -> None:
        name, lists, levels = quoted(self.variable.name), [], []
        self.inputs.values |= placement_arrays(layout, self.variable)
        for incidence in layout.incidences:
            family = incidence.families[0]
            k = next(k for k, count in enumerate(packing.counts) if family in count.families)
            kind = EDGE_NAMES.get(len(family.sites), f"edges_of_{len(family.sites)}")
            self.inputs.values |= incidence_arrays(layout, incidence, kind)
            lists.append(f"{kind}={self.listed(incidence.families, pattern_of)}")
            levels.append(f"{kind}=tile_levels(group[{quoted(kind)}], COUNTS[{k}], LOW)")
            self.lines += ["", *dict.fromkeys(comment(each.span) for each in incidence.families)]
            self.lines.append(f"terms[{k}] += tile.levels({quoted(kind)}, LOW)")
        no_field = f"jnp.zeros({as_tuple([1] * len(self.variable.shape))})"
        self.prepare.write("(group,) =", f"arrange({', '.join(['inputs', name, no_field, *lists])})")
        self.tiles = self.table("tiles", "tiles", f"word_tiles({', '.join(['inputs', name, 'group', *levels])})")


def _constant(plan: GibbsPlan, packing: Packing) -> Expr:
    """What the score has beyond its products. Where every site is 1, each product is its coefficient."""
    soft = (term for term in plan.terms if not term.hard)
    terms = Counter(replace(t, body=substitute(t.body, dict.fromkeys(sites_of(t.body), ONE))) for t in soft)
    terms.subtract(Term(f.axes, f.mask, f.coefficient, f.span) for count in packing.counts for f in count.families)
    return op("+", *(op("*", times, family_total(term)) for term, times in terms.items() if times))


def _spec(count: Count) -> str:
    steps = f"least={number(count.least)}, step={number(count.step)}, top={count.top}"
    return f"Count(sites={len(count.families[0].sites)}, terms={count.terms}, {steps})"
