"""The programs for parity rules."""

import numpy as np

from isaxc.analysis.native.tables import Points
from isaxc.analysis.parity.decoding import DecodingPlan
from isaxc.analysis.parity.plan import ParityPlan
from isaxc.analysis.terms.families import General, score_of
from isaxc.backend.emit import Emitted, emit, model_inputs
from isaxc.backend.native.source import native_source
from isaxc.backend.printing.fields import write_field
from isaxc.backend.printing.names import quoted
from isaxc.backend.printing.printer import Printer
from isaxc.model.expr import ONE, sites_of


def emit_parity(plan: ParityPlan) -> Emitted:
    inputs = model_inputs(plan, plan.model.tunable)
    arrays = vars(plan.spectrum) | {"freedom": plan.freedom}
    inputs.values |= {f"parity.{name}": np.asarray(array) for name, array in arrays.items()}
    return emit("parity/elimination.py.j2", plan, inputs)


def emit_decoder(plan: DecodingPlan) -> Emitted:
    inputs, members = model_inputs(plan, plan.structure), plan.equations.members
    inputs.values |= {
        "code.starts": members.indptr.astype(np.int32),
        "code.members": members.indices.astype(np.int32),
        "code.odd": plan.equations.odd,
        "code.losses": plan.losses,
    }
    fields, syndromes = Printer(inputs), Printer(inputs)
    families = [
        General(t.axes, t.mask, tuple(sites_of(t.body)), t.span, score_of(t), "score or -inf") for t in plan.fields
    ]
    for variable in plan.model.variables:
        if name := write_field(fields, variable, families, as_slope=False):
            fields.write(f"fields[{quoted(variable.name)}] =", name)
    for term in plan.syndromes:
        syndromes.quote(term.span)
        odd = syndromes.print(term.body, term.axes).cast("bool").spread(term.axes).text
        odd = f"jnp.ravel({odd})"
        if term.mask != ONE:
            rows = inputs.made(term, "checks", Points.of(term).numbers(term.axes))
            odd += f"[{syndromes.array(rows).text}]"
        syndromes.write("", f"found.append({odd})")
    native = native_source("compiled, run_decoder, Decoder", set(), (), inputs)
    return emit("parity/decoding.py.j2", plan, inputs, native=native, fields=fields.body, syndromes=syndromes.body)
