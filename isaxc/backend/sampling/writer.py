"""What the two layouts of a Gibbs program share: fields, functions of single terms, and conditionals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from numpy.typing import NDArray

from isaxc.analysis.native.formulas import Formula
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.terms.families import Family, is_binary
from isaxc.backend.native.source import native_source
from isaxc.backend.printing.code import Code, as_tuple
from isaxc.backend.printing.fields import write_field
from isaxc.backend.printing.names import Identifiers, Inputs, comment, quoted
from isaxc.backend.printing.points import PointPrinter
from isaxc.backend.printing.printer import Printer
from isaxc.diagnostics import Span
from isaxc.model.algebra import FUNCTIONS, member_at, op, with_slots
from isaxc.model.expr import Expr, Index, Lookup, Op, Position, Site, inputs_of, is_wide, volume, walk
from isaxc.model.objects import Variable

LARGEST_TABLE = 2**24


@dataclass
class Function:
    name: str
    parameters: list[str]
    body: list[str]
    doc: str = ""


@dataclass
class Conditional:
    """The lines that sum up one variable's terms."""

    variable: Variable
    name: str
    printer: Printer
    draw: str = "given.draw("
    scored: bool = False
    observed: str = ""  # the table that marks observed sites, where a block can hold some
    refinements: list[str] = field(default_factory=list)  # calls that rework its tiles, which stand as `@`

    def add_scores(self, text: str) -> None:
        self.printer.write("scores =", f"scores.plus({text})" if self.scored else text)
        self.scored = True


class SamplerWriter:
    """Subclasses say how a block reads its neighbours and its tables."""

    template: str
    features = frozenset[str]()  # of its native loops
    formulas: Sequence[Formula] = ()
    searching: str  # the start of the call that moves a block in an anneal

    def __init__(self, plan: GibbsPlan, inputs: Inputs) -> None:
        self.plan, self.inputs, self.globals = plan, inputs, Identifiers(is_local=False)
        self.prepare = Printer(inputs)
        self.tables: dict[str, str] = {}
        self.native_entries: list[str] = []  # the native definitions that its JAX code names
        self.native_constants: dict[str, int] = {}
        self.constants: list[str] = []
        self.last_lines: list[str] = []  # of `prepare`, which read its other tables
        self._fields: dict[Variable, str | None] = {}
        self.potts_couplings: list[str] = []
        self.functions: list[Function] = []
        self.conditionals = [
            Conditional(
                variable, self.globals.of(("conditional", variable), f"conditional_{variable.name}"), Printer(inputs)
            )
            for variable in plan.model.variables
        ]

    def native(self) -> str:
        """The source of its native loops, once its moves are written."""
        entries = ", ".join(self.native_entries)
        return entries and native_source(entries, self.features, self.formulas, self.inputs, self.native_constants)

    def table(self, thing: object, wish: str, text: str) -> str:
        """Have `prepare` store something, and return the text that reads it back."""
        if thing not in self.inputs.keys:
            self.prepare.write(f"tables[{quoted(self.inputs.unique(thing, wish))}] =", text)
        return f"tables[{quoted(self.inputs.keys[thing])}]"

    def arrays(self, name: str, **arrays: NDArray[Any]) -> str:
        """Store arrays of the plan's own, and return the text that reads them back."""
        self.inputs.values.update({f"{name}.{part}": array for part, array in arrays.items()})
        return ", ".join(f"tables[{quoted(f'{name}.{part}')}]" for part in arrays)

    def field_of(self, variable: Variable) -> str | None:
        """A variable's terms on single sites, summed in `prepare` and then narrowed."""
        binary, rank = is_binary(variable.domain), len(variable.shape)
        if variable not in self._fields:
            self._fields[variable] = write_field(self.prepare, variable, self.plan.fields, binary)
        name = self._fields[variable]
        return name and (
            f"narrow(jnp.array({name}, ndmin={rank}))" if binary else f"narrow(values_first({name}, {rank}))"
        )

    def listed(self, families: Sequence[Family], value: Callable[[Any], Expr] = attrgetter("coefficient")) -> str:
        """The coefficients of some families, or another value of each term, in one list."""
        parts = (
            as_tuple([self.coefficient(f, value(f), f.axes).text, tuple(a.size for a in f.axes)]) for f in families
        )
        return f"listed({', '.join(parts)})"

    def coefficient(self, family: Family, expr: Expr, axes: Sequence[Index]) -> Code:
        """A coefficient in `prepare`, 0 where the family's mask leaves a term out."""
        self.prepare.quote(family.span)
        return self.prepare.print(op("where", family.mask, expr, 0), axes).aligned(axes)

    @staticmethod
    def coefficient_name(expr: Expr) -> str:
        names = [item.name for item in inputs_of(expr)]
        return names[0] if len(names) == 1 else "coupling"

    def term_function(
        self, name: str, span: Span, indices: Sequence[Index | None], sites: Sequence[Site], body: Expr
    ) -> str:
        """Define one term as a function of its indices and its sites' positions, and return it as a callable.

        Only differences between its values matter.
        """
        printer = PointPrinter(self.prepare, self.tables)
        self.prepare.quote(span)
        parameters = [
            printer.argument(axis or ("unused", k), axis.name if axis else "_axis") for k, axis in enumerate(indices)
        ]
        (fixed, *_), slots = with_slots(body, *sites)
        axes = (*(axis for axis in indices if axis in fixed.free), *(slots[site] for site in sites))
        parameters += [printer.argument(slots[site], slots[site].name) for site in sites]
        if worth_a_table(body) and volume(axes) <= LARGEST_TABLE:
            table = self.prepare.print(fixed, axes).cast("float").spread(axes).text
            stored = self.table(("table", name), name, f"narrow(centred({table}, {len(sites)}))")
            text = f"{stored}[{', '.join(printer.code(axis).text for axis in axes)}]"
        else:
            printer.slots = {site: slots[site] for site in sites}
            for site in sites:
                domain = site.variable.domain
                printer.known[site] = printer.code(member_at(domain, slots[site]))
                printer.known[Position(site, tuple(domain.numbers.tolist()))] = printer.code(slots[site])
            code = printer.print(body)
            text = f"jnp.array({code.text}, float)" if code.literal else code.cast("float").text
        lines = [comment(span), *printer.header, *printer.lines, f"return {text}"]
        self.functions.append(Function(name, ["tables", *parameters], lines))
        return f"partial({name}, tables)"

    def finish(self, conditional: Conditional) -> None:
        """The last line of a conditional."""
        variable, printer = conditional.variable, conditional.printer
        scores = ", scores" if conditional.scored else ""
        if self.plan.conditionals[variable] == "potts":
            conditional.draw = "draw_potts(given, "
        if self.plan.annealing:
            conditional.draw = self.searching
        text = {
            "two-valued": f"bernoulli(temperature, field, {int(variable.domain.numbers[0])}{scores})",
            "categorical": f"categorical(temperature, field{scores})",
            "potts": f"potts(temperature, bonds, {variable.domain.size})",
        }[self.plan.conditionals[variable]]
        printer.lines += [""] * bool(printer.lines) + [f"return {text}"]


def worth_a_table(body: Expr) -> bool:
    """Arithmetic on a site's value vectorises, which a look-up does not. So only costly terms get a table."""
    costly = {*FUNCTIONS, "%", "//"} - {"abs", "floor"}
    random = (part for part in walk(body) if part.random)
    return not is_wide(body) and any(isinstance(p, Lookup) or (isinstance(p, Op) and p.name in costly) for p in random)
