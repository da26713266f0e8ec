"""The wiring of a Gibbs program on an irregular graph, and the index arrays that it reads."""

from typing import Any

import numpy as np

from isaxc.analysis.sampling.layouts.graph import GraphLayout, tile_arrays
from isaxc.analysis.sampling.layouts.incidence import Incidence, is_dense, is_tabulated
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.terms.clauses import Clause
from isaxc.analysis.terms.families import Family, General, Opaque, Product
from isaxc.backend.printing.code import CHAIN, as_tuple
from isaxc.backend.printing.names import Inputs, comment, quoted
from isaxc.backend.printing.printer import Printer
from isaxc.backend.sampling.writer import Conditional, Function, SamplerWriter
from isaxc.model.algebra import op
from isaxc.model.expr import ZERO, Index, Site, volume
from isaxc.model.objects import Ints, Variable

EDGE_NAMES = {2: "pairs", 3: "triples"}


class GraphWriter(SamplerWriter):
    template = "sampling/graph.py.j2"
    searching = "search_step(given, tile.own, temperature, "

    def __init__(self, plan: GibbsPlan, layout: GraphLayout, inputs: Inputs) -> None:
        super().__init__(plan, inputs)
        self.layout = layout
        self.terms: dict[Family, tuple[str, str]] = {}
        self.lists: dict[tuple[Family, ...], str] = {}
        self.with_clauses: list[str] = []
        self.groups: dict[Variable, str] = {}
        for conditional in self.conditionals:
            self._write(conditional)

    def is_thrifty(self, conditional: Conditional) -> bool:
        """Whether its draw needs one random word, on tiles large enough to gain from halving their cost."""
        placement = self.layout.placements[conditional.variable]
        needs_two = placement.in_turn or self.plan.conditionals[conditional.variable] == "potts"
        return placement.has_tall_tiles and not (needs_two or self.plan.device == "gpu")

    def _write(self, conditional: Conditional) -> None:
        variable, printer = conditional.variable, conditional.printer
        kind, size = self.plan.conditionals[variable], variable.domain.size
        printer.header.append("bonds = []" if kind == "potts" else "field = tile.field")
        shape = (size,) * (kind == "categorical") + (1,) * len(variable.shape)
        field = self.field_of(variable) or f"jnp.zeros({as_tuple(shape)}, dtype)"
        lists: dict[str, str] = {}
        for incidence in self.layout.incidences:
            if incidence.variable is not variable:
                continue
            printer.lines += [""] * bool(printer.lines) + list(
                dict.fromkeys(comment(f.span) for f in incidence.families)
            )
            if isinstance(family := incidence.families[0], General):
                name, term = self._term(family)
                if is_tabulated(incidence):
                    arguments = f"{quoted(variable.name)}, {term}, {name.upper()}, VARIABLES, dtype"
                    conditional.refinements.append(f"with_tables(@, {arguments})")
                    conditional.add_scores(f"tile.tabulated({name.upper()}, {size})")
                else:
                    conditional.add_scores(f"tile.scores({term}, {name.upper()}, {size})")
            elif incidence.literals:
                clauses = [each for each in incidence.families if isinstance(each, Clause)]
                name = self._clauses(conditional, clauses, *incidence.literals)
            else:
                name = self._couple(conditional, incidence, lists)
            self.inputs.values |= incidence_arrays(self.layout, incidence, name)
        for family in self.layout.opaque:
            if any(site.variable is variable for site in family.sites):
                printer.quote(family.span)
                printer.write("values =", "decoded(VARIABLES, unpack(tile.state, tables))")
                arguments = f"{quoted(family.gives)}, VARIABLES[{quoted(variable.name)}], values"
                conditional.add_scores(f"tile.whole_scores(partial({self._opaque(family)}, tables), {arguments})")
        self.inputs.values |= placement_arrays(self.layout, variable)
        self.prepare.paragraph()
        arguments = ", ".join(
            ["inputs", quoted(variable.name), field, *(f"{name}={local}" for name, local in lists.items())]
        )
        self.groups[variable] = self.table(("groups", variable), f"tiles_{variable.name}", f"arrange({arguments})")
        stored = self.groups[variable]
        self.last_lines += [f"{stored} = {call.replace('@', stored, 1)}" for call in conditional.refinements]
        self.potts_couplings += lists.values() if kind == "potts" else []
        self.finish(conditional)

    def _couple(self, conditional: Conditional, incidence: Incidence, lists: dict[str, str]) -> str:
        members, others = incidence.families, incidence.terms.variables
        is_product = isinstance(members[0], Product)
        wish = EDGE_NAMES.get(len(others) + 1, f"edges_of_{len(others) + 1}") if is_product else "agreements"
        if members not in self.lists:
            self.lists[members] = self.prepare.identifiers.of(members, wish)
            self.prepare.write(f"{self.lists[members]} =", f"narrow({self.listed(members)})")
        name = conditional.printer.identifiers.of(incidence.terms.variables + members, wish)
        lists[name] = self.lists[members]
        arguments = ", ".join(map(quoted, (name, *(other.name for other in others))))
        if self.plan.conditionals[conditional.variable] == "potts":
            conditional.printer.write("bonds +=", f"tile.bonds({arguments})")
        elif is_dense(incidence) and self.layout.placements[conditional.variable].has_tall_tiles:
            conditional.printer.write("field +=", f"matrix_product(tile, {arguments})")
            columns = self.layout.placements[others[0]].row_count
            conditional.refinements.append(f"with_matrices(@, {quoted(name)}, columns={columns})")
            if self.layout.placements[conditional.variable].in_turn and others[0] is conditional.variable:
                conditional.draw = f"draw_in_turn(tile, {quoted(name)}, temperature, given, "
        elif is_product:
            conditional.printer.write("field +=", f"tile.products({arguments})")
        else:
            conditional.printer.write("field +=", f"tile.agreements({arguments}, {conditional.variable.domain.size})")
        return name

    def _clauses(self, conditional: Conditional, clauses: list[Clause], slopes: Any, bases: Ints) -> str:
        name = conditional.variable.name
        rules = np.repeat([clause.weight is None for clause in clauses], [volume(clause.axes) for clause in clauses])
        arrays: dict[str, Ints] = {
            "numbers": np.append(slopes.indices, len(bases)).astype(np.uint32),
            "sites": np.append(slopes.tocoo().col, 0).astype(np.uint32),
            "slopes": np.append(slopes.data, 0).astype(np.int16),
            "bases": np.append(bases, 0).astype(np.int16),
            "rules": np.append(rules, 0).astype(np.int16 if np.diff(slopes.indptr).max() < 2**15 else np.int32),
        }
        self.inputs.values |= {f"{name}.clauses.{part}": array for part, array in arrays.items()}
        weights = self.prepare.identifiers.of(("clauses", name), "clause_weights")
        self.prepare.write(f"{weights} =", f"narrow({self.listed(clauses, lambda clause: clause.weight or ZERO)})")
        conditional.refinements.append(f"with_clauses(@, inputs, {quoted(name)}, {weights})")
        conditional.add_scores("clause_scores(tile)")
        self.with_clauses.append(name)
        return "clauses"

    def _term(self, family: General) -> tuple[str, str]:
        """A family's name and its function."""
        if family not in self.terms:
            name = self.globals.of(family, f"term_{len(self.terms) + 1}")
            options = f", gives={quoted(family.gives)}" * (family.gives != "score")
            self.constants.append(f"{name.upper()} = Family({_spec(name, family.axes, family.sites)}{options})")
            self.terms[family] = name, self.term_function(name, family.span, family.axes, family.sites, family.score)
        return self.terms[family]

    def _opaque(self, family: Opaque) -> str:
        if family not in self.terms:
            name = self.globals.of(family, f"term_{len(self.terms) + 1}")
            printer = Printer(self.inputs, "last", self.plan.model.names)
            code = printer.print(op("where", family.mask, family.score, 0), family.axes).cast("float")
            text = code.spread((*family.axes, CHAIN), "chain_count(values)").text
            lines = [comment(family.span), *printer.header, *printer.lines, f"return {text}"]
            self.functions.append(Function(name, ["inputs", "values"], lines))
            self.terms[family] = name, ""
        return self.terms[family][0]


def incidence_arrays(layout: GraphLayout, incidence: Incidence, name: str) -> dict[str, Ints]:
    return {
        f"{incidence.variable.name}.{k}.{name}.{part}": array
        for k, group in enumerate(layout.placements[incidence.variable].groups)
        for part, array in tile_arrays(layout, incidence, group).items()
    }


def placement_arrays(layout: GraphLayout, variable: Variable) -> dict[str, Ints]:
    placement = layout.placements[variable]
    sites = np.zeros(placement.row_count, np.uint32)
    sites[placement.rows] = np.arange(variable.size)
    arrays = {"rows": placement.rows.reshape(variable.shape), "sites": sites}
    for k, group in enumerate(placement.groups):
        tiles, height = group.sites.shape
        arrays |= {
            f"{k}.sites": np.maximum(group.sites, 0),
            f"{k}.first_row": group.first_row + height * np.arange(tiles),
        }
    return {f"{variable.name}.{part}": array.astype(np.uint32) for part, array in arrays.items()}


def _spec(name: str, axes: tuple[Index, ...], sites: tuple[Site, ...] | list[Site]) -> str:
    shape, variables = [axis.size for axis in axes], [quoted(site.variable.name) for site in sites]
    return f"{quoted(name)}, shape={as_tuple(shape)}, sites={as_tuple(variables)}"
