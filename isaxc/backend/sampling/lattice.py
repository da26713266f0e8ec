"""The wiring of a Gibbs program on a lattice."""

import math

from isaxc.analysis.sampling.layouts.incidence import MOST_SELECTS
from isaxc.analysis.sampling.layouts.lattice import LatticeLayout, Offset, Stencil
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.terms.families import Agreement, General, Product
from isaxc.backend.printing.code import as_tuple
from isaxc.backend.printing.names import Inputs, quoted
from isaxc.backend.sampling.writer import Conditional, SamplerWriter, worth_a_table
from isaxc.model.algebra import with_slots
from isaxc.model.expr import ONE, Expr, Index
from isaxc.model.objects import Variable


class LatticeWriter(SamplerWriter):
    template = "sampling/lattice.py.j2"
    searching = "search_step(given, block.own, block.temperature(temperature), "

    def __init__(self, plan: GibbsPlan, layout: LatticeLayout, inputs: Inputs) -> None:
        super().__init__(plan, inputs)
        self.layout = layout
        self.terms: dict[Stencil, tuple[str, str]] = {}
        for conditional in self.conditionals:
            self._write(conditional)

    def _write(self, conditional: Conditional) -> None:
        variable, printer = conditional.variable, conditional.printer
        kind, size = self.plan.conditionals[variable], variable.domain.size
        if field := self.field_of(variable):
            stored = self.table(("field", variable), f"field_{variable.name}", f"split(LATTICE, {field})")
            printer.header.append(f"field = block.{'read' if kind == 'two-valued' else 'by_value'}({stored})")
        else:
            nothing = {
                "two-valued": "field = 0",
                "categorical": f"field = 0 * block.candidates({size})",
                "potts": "bonds = []",
            }
            printer.header.append(nothing[kind])
        couplings = []
        for stencil in self.layout.stencils:
            family = stencil.family
            roles = [k for k, site in enumerate(family.sites) if site.variable is variable]
            if not roles:
                continue
            printer.quote(family.span)
            if isinstance(family, General):
                term, spec = self._term(stencil, family)
                present = self._placed(stencil, ONE, "present")[0]
                conditional.add_scores(f"block.scores({term}, {spec}, {present}, {size})")
            elif isinstance(family, Product | Agreement):
                couplings.append(self._couple(conditional, stencil, family, roles))
        if variable in self.plan.support.observed:
            observed = f"split(LATTICE, inputs[{quoted(variable.name + '.observed')}] >= 0)"
            self.prepare.quote(next(seen.span for seen in self.plan.model.observations if seen.variable is variable))
            conditional.observed = self.table(("observed", variable), f"observed_{variable.name}", observed)
        self.potts_couplings += couplings if kind == "potts" else []
        self.finish(conditional)

    def _couple(self, conditional: Conditional, stencil: Stencil, family: Product | Agreement, roles: list[int]) -> str:
        printer = conditional.printer
        wish = self.coefficient_name(family.coefficient)
        axes = [str(k) for k, places in enumerate(zip(*stencil.offsets, strict=True)) if len(set(places)) > 1]
        along = "_".join([wish, "along", *axes] if axes else [wish, "by_site"])
        stored, uniform = self._placed(stencil, family.coefficient, along, f"narrow {wish}")
        name = printer.identifiers.of(stored, wish if uniform else along)
        line = f"{name} = {stored if uniform else f'block.reader({stored})'}"
        printer.header += [line] * (line not in printer.header)
        weights, others = [], []
        for role in roles:
            own = stencil.offsets[role]
            weights.append(name if uniform else name + as_arguments(difference((0,) * len(own), own)))
            rest = [k for k in range(len(family.sites)) if k != role]
            others.append(
                " * ".join(
                    self._reader(conditional, family.sites[k].variable)
                    + as_arguments(difference(stencil.offsets[k], own))
                    for k in rest
                )
            )
        if self.plan.conditionals[conditional.variable] == "potts":
            printer.write(
                "bonds +=", f"[{', '.join(f'({w}, {other})' for w, other in zip(weights, others, strict=True))}]"
            )
            return stored
        if isinstance(family, Agreement):
            others = [f"({other} == block.candidates({conditional.variable.domain.size}))" for other in others]
        if uniform and len(others) > 1 and isinstance(family, Product):
            printer.write("field +=", f"{name} * ({' + '.join(others)})")
        else:
            printer.write("field +=", " + ".join(f"{w} * {other}" for w, other in zip(weights, others, strict=True)))
        return stored

    def _reader(self, conditional: Conditional, variable: Variable) -> str:
        printer = conditional.printer
        if variable not in printer.identifiers.given:
            name = printer.identifiers.of(variable, variable.name)
            printer.header.append(f"{name} = block.reader(block.state[{quoted(variable.name)}])")
        return printer.identifiers.of(variable, variable.name)

    def _placed(self, stencil: Stencil, value: Expr, wish: str, if_uniform: str = "") -> tuple[str, bool]:
        """A table with a value for each term, and whether it is just one number, which is named `if_uniform`."""
        family, as_mask = stencil.family, not if_uniform
        full = stencil.extent == self.layout.shape
        if full and family.mask == ONE and not value.free and not as_mask:
            text = f"narrow({self.coefficient(family, value, ()).text})"
            return self.table(("uniform", value), if_uniform, text), True
        text = placed(self, self.layout, stencil, value)
        text = f"jnp.array({text}, bool)" if as_mask else f"narrow({text})"
        return self.table((stencil, as_mask), wish, f"split(LATTICE, {text})"), False

    def _term(self, stencil: Stencil, family: General) -> tuple[str, str]:
        if stencil not in self.terms:
            name = self.globals.of(stencil, f"term_{len(self.terms) + 1}")
            sites = [
                f"({quoted(site.variable.name)}, {offset})"
                for site, offset in zip(family.sites, stencil.offsets, strict=True)
            ]
            spec = f"Stencil(origin={stencil.origin}, sites={as_tuple(sites)}, gives={quoted(family.gives)}"
            sizes = tuple(site.variable.domain.size for site in family.sites)
            is_uniform = with_slots(family.score)[0][0].free.isdisjoint(family.axes)
            is_small = is_uniform and worth_a_table(family.score) and math.prod(sizes) <= MOST_SELECTS * min(sizes)
            spec += f", sizes={sizes})" if is_small else ")"
            self.constants.append(f"{name.upper()} = {spec}")
            self.terms[stencil] = (
                self.term_function(name, family.span, stencil.axes, family.sites, family.score),
                name.upper(),
            )
        return self.terms[stencil]


def placed(writer: SamplerWriter, layout: LatticeLayout, stencil: Stencil, value: Expr) -> str:
    """In `prepare`, a value for each term at the place of its first site."""
    axes = [axis or Index(f"fixed {k}", 1) for k, axis in enumerate(stencil.axes)]
    text = writer.coefficient(stencil.family, value, axes).text
    if stencil.extent == layout.shape and not any(stencil.origin):
        return text
    return f"place(LATTICE, {text}, origin={stencil.origin}, extent={stencil.extent})"


def difference(a: Offset, b: Offset) -> Offset:
    return tuple(x - y for x, y in zip(a, b, strict=True))


def as_arguments(offset: Offset) -> str:
    return f"({', '.join(map(str, offset))})"
