"""The function that gives each chain's score and violations apart, exactly as its conditionals count them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.terms.families import gives
from isaxc.analysis.terms.simplify import family_total
from isaxc.analysis.terms.violations import violation
from isaxc.backend.model_functions import write_observations
from isaxc.backend.printing.assignments import AssignmentPrinter
from isaxc.backend.printing.names import Inputs
from isaxc.model import Term
from isaxc.model.algebra import op
from isaxc.model.expr import is_wide, sites_of
from isaxc.model.objects import Variable


def violations_body(
    plan: GibbsPlan, inputs: Inputs, terms: Sequence[Term], observed: Collection[Variable]
) -> list[str]:
    """Rules on single sites hold all along the path, so they are kept in `legal`."""
    printer = AssignmentPrinter(inputs, "last" if plan.layout.chain_axis else "first", plan.model.names)
    for term in terms:
        printer.quote(term.span)
        kind, soft = gives(term, set(plan.model.tunable)), replace(term, hard=False)
        broken = op("not", term.body) if term.hard else op("==", term.body, -math.inf)
        if not term.hard:
            finite = term.body if kind == "score" else op("where", broken, 0, term.body)
            printer.write("total +=", printer.print(family_total(replace(soft, body=finite))).text)
        if kind != "score" and (is_wide(term.body) or len(sites_of(term.body)) > 1):
            amount = violation(term.body) if kind == "violation" else broken
            printer.write("violations +=", printer.print(family_total(replace(soft, body=amount))).text)
        elif kind != "score":
            rule = replace(term, body=op("not", broken), hard=True)
            printer.write("legal &=", printer.print(family_total(rule)).cast("bool").text)
    write_observations(printer, plan.model, observed)
    return printer.body
