"""The plans of belief propagation and of parity rules, in words."""

import numpy as np

from isaxc.analysis.messages.plan import PropagationPlan
from isaxc.analysis.parity.decoding import DecodingPlan, is_tangled
from isaxc.analysis.parity.plan import ParityPlan
from isaxc.compilation import Sections
from isaxc.diagnostics import in_bytes, plural
from isaxc.options import Options


def describe_parity(plan: ParityPlan, options: Options) -> Sections:
    weighed = len(plan.spectrum.weighed)
    yield "method", ["exact, by elimination over GF(2)"]
    yield "why", [f"its rules include {plural(plan.equations, 'parity equation')}"]
    rest = f"the other terms weigh {weighed} of them, whose values are enumerated" if weighed else "they are uniform"
    yield "solutions", [f"{plural(plan.freedom, 'free bit')}; {rest}"]
    yield "memory", [f"about {in_bytes(2**20 + 3 * plan.spectrum.generator.nbytes)}"]


def describe_propagation(plan: PropagationPlan, options: Options) -> Sections:
    length = f"at most {plural(options.sweeps, 'sweep')}" if options.sweeps else "until its messages settle"
    yield "method", [f"bp: belief propagation, {length}; its answers are approximate"]
    yield (
        "graph",
        ["a tree, on which settled messages are exact" if plan.is_forest else "it has loops, so messages are damped"],
    )
    yield "factors", [f"{block.terms:,} × {block.kind}" for block in plan.blocks] or ["fields alone"]
    yield "memory", [f"about {in_bytes(plan.memory)}"]


def describe_decoder(plan: DecodingPlan, options: Options) -> Sections:
    members = plan.equations.members
    if options.method == "bp":
        yield "method", ["bp: belief propagation, until it gives a legal word; its answers are approximate"]
    else:
        then = "; then a proof that it is best, or more trials" * plan.searches
        yield "method", [f"decode: belief propagation leads to a legal word{then}"]
    yield "why", ["it has only parity rules and fields" + ", too tangled to contract" * is_tangled(plan)]
    yield "checks", [f"{members.shape[0]:,} parities of up to {plural(int(np.diff(members.indptr).max()), 'site')}"]
    yield "fallback", ["where the messages fail, elimination over GF(2) solves for the sites that they doubt most"]
