"""The wiring of an exact program: the model's log weights, in the order that its schedule reads them."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from isaxc.analysis.exact.formulas import Formula
from isaxc.analysis.exact.plan import ExactPlan
from isaxc.analysis.exact.tables import Enumerated, Table
from isaxc.analysis.terms.families import General, score_of
from isaxc.analysis.terms.simplify import family_total
from isaxc.backend.emit import Emitted, emit, model_inputs
from isaxc.backend.printing.code import CHAIN, as_tuple
from isaxc.backend.printing.fields import write_field
from isaxc.backend.printing.names import Inputs, comment, quoted
from isaxc.backend.printing.printer import Printer
from isaxc.model.algebra import op
from isaxc.model.evaluate import tabulate_fully
from isaxc.model.expr import Op, inputs_of, sites_of, walk
lazy from isaxc.analysis.approximate.cross import CrossPlan
lazy from isaxc.analysis.boundary.plan import BoundaryPlan
lazy from isaxc.backend.sampling.writer import Function


def emit_contraction(plan: ExactPlan) -> Emitted:
    inputs = model_inputs(plan, plan.network.structure)
    if plan.model.padding:  # the rules that fix the sites past the end are for Z alone, so `score` takes any padding
        fixing = [variable.span for variable in plan.model.ragged]
        plan = replace(plan, terms=tuple(term for term in plan.terms if not (term.hard and term.span in fixing)))
    return emit("exact/contraction.py.j2", plan, inputs, writer=ContractionWriter(plan, inputs))


class ContractionWriter:
    def __init__(self, plan: ExactPlan | CrossPlan | BoundaryPlan, inputs: Inputs) -> None:
        self.inputs = inputs
        self.functions: list[Function] = []
        logs = walk(*(term.body for term in plan.terms), into_arrays=True)
        weights = inputs_of(*(part for part in logs if isinstance(part, Op) and part.name == "log"))
        self.has_tunable_weights = not inputs.tunable.isdisjoint(weights)
        self.log = "log" if self.has_tunable_weights else "log_weight"  # an argument, or the kernel itself
        self.printer = printer = Printer(inputs)
        printer.spellings["log"] = self.log
        network = plan.network
        fields = [
            General(t.axes, t.mask, tuple(sites_of(t.body)), t.span, score_of(t), "score or -inf")
            for t in network.fields
        ]
        for variable in network.numbering.variables:
            parts = [name] if (name := write_field(printer, variable, fields, as_slope=False, relative=False)) else []
            if variable in plan.support.observed:
                printer.quote(next(seen.span for seen in plan.model.observations if seen.variable is variable))
                parts.append(f"only(inputs[{quoted(variable.name + '.observed')}], {variable.domain.size})")
            if parts:
                printer.write(f"fields[{quoted(variable.name)}] =", " + ".join(parts))
        for _, group in groupby(network.factors, key=lambda factor: id(factor.term)):
            first, *rest = factors = list(group)
            printer.quote(first.term.span)
            if isinstance(first, Table):
                self._append(
                    printer.print(first.entry, (*first.axes, *first.slots))
                    .cast("float")
                    .spread((*first.axes, *first.slots))
                    .text
                )
            elif isinstance(first, Enumerated):
                self._enumerated(first)
            elif not first.term.hard:
                self._outcomes([formula for formula in factors if isinstance(formula, Formula)], bool(rest))
        for term in network.constants:
            printer.quote(term.span)
            total = op("where", family_total(term), 0, -np.inf) if term.hard else family_total(term)
            is_settled = term.hard and inputs.tunable.isdisjoint(inputs_of(total))  # then it is known to hold
            printer.write("constant +=", "0" if is_settled else printer.print(total).text)
        own = Printer(inputs)
        length = network.length and own.print(network.length).cast("int").text
        self.length = [*own.body, f"return {length}"] if length else []
        inputs.values.update(plan.schedule.arrays)
        self.trains = [comment(span) for span in dict.fromkeys(given.term.span for given in network.given)]
        self.tables = list(dict.fromkeys(comment(table.term.span) for table in network.tables))
        self.automata = list(dict.fromkeys(comment(formula.term.span) for formula in network.formulas))
        self.hidden = [f"{quoted(v.name)}: Variable(shape={v.shape}, values=range(2))" for v in network.hidden]
        if isinstance(plan, ExactPlan) and plan.queried is not None:
            inputs.values["queried.steps"] = plan.queried
        if self.trains or network.frozen is not None:
            inputs.params = tuple(name for name in inputs.params if name != "beta")

    def _append(self, text: str) -> None:
        self.printer.write("", f"tables.append({text})")

    def _outcomes(self, formulas: list[Formula], several: bool) -> None:
        """The score of each class of outcomes that an automaton can end in."""
        if several and self.inputs.tunable.isdisjoint(inputs_of(*(formula.entry for formula in formulas))):
            scores = np.concatenate([tabulate_fully(formula.entry, (formula.axis,)) for formula in formulas])
            self._append(self.printer.array(self.inputs.made(formulas[0], "outcome_scores", scores)).text)
            return
        for formula in formulas:
            self._append(self.printer.print(formula.entry).cast("float").spread((formula.axis,)).text)

    def _enumerated(self, table: Enumerated) -> None:
        name, printer = f"term_{len(self.functions) + 1}", Printer(self.inputs)
        printer.spellings["log"] = self.log
        total = family_total(table.term)
        code = printer.print(op("where", total, 0, -np.inf) if table.term.hard else total).cast("float")
        lines = [comment(table.term.span), *printer.body, f"return {code.spread((CHAIN,), 'chain_count(values)').text}"]
        passed = ["log"] * self.has_tunable_weights
        self.functions.append(Function(name, ["inputs", "values", *passed], lines))
        sites, sizes = as_tuple(table.numbers.tolist()), as_tuple(table.sizes)
        values = f"every_assignment(VARIABLES, sites={sites}, sizes={sizes})"
        self._append(f"{name}({', '.join(['inputs', values, *passed])})")
