"""The plan of a sampler or an annealer in words."""

import math
from operator import itemgetter

from isaxc.analysis.sampling.costs import costs
from isaxc.analysis.sampling.layouts.native import NativeLayout
from isaxc.analysis.sampling.layouts.replicas import ReplicaLayout
from isaxc.analysis.sampling.moves.tempering import expected_temperatures
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.sampling.policy import foreseen_complaint, method_of, sampler_defaults, stronger
from isaxc.analysis.search import plan as annealing
from isaxc.analysis.search.native import FEWEST_CHAINS, NativeSearchPlan, native_memory
from isaxc.analysis.search.plan import AnnealPlan
from isaxc.analysis.terms.observables import has_transform, measured_for
from isaxc.compilation import Sections
from isaxc.diagnostics import in_bytes, listed, plural
from isaxc.options import Options

CONDITIONALS = {
    "two-valued": "one exponential a site",
    "potts": "Potts, at a cost that does not grow with the number of colours",
    "categorical": "a weight for each value",
}


def describe_sampler(plan: GibbsPlan, options: Options) -> Sections:
    plan = stronger(plan, complaint) if (complaint := foreseen_complaint(plan, options)) else plan
    chains, thin = itemgetter("chains", "thin")(sampler_defaults(plan, options))
    cost = costs(plan, chains, expected_temperatures(plan) if plan.tempering else 1)
    length = plural(options.sweeps, "sweep") if options.sweeps else "until converged"
    often = "every" if options.thin or options.sweeps else "at least every"
    measured = f"measured {often} {plural(thin, 'sweep')}"
    yield "method", [f"{method_of(plan)}: {plural(chains, 'chain')}, {length}, {measured}"]
    yield "why", list(plan.reasons)
    if plan.beta_min and plan.tempering:
        why = "as was asked" if options.beta_min else "since single flips mix quickly there"
        yield "ladder", [f"from beta {min(plan.beta_min, plan.model.beta):.3g}, {why}"]
    if options.log_z and not plan.tempering:
        yield "log Z", ["the chains walk to a beta of 0 and back, since a ladder would need too long for round trips"]
    fast = [f"`{each.name}`" for each in plan.model.reports if has_transform(plan.model, *measured_for(each))]
    yield "reports", [f"{listed(fast)} by FFT"] if fast else []
    if rule := plan.freezing_rule:
        yield "refused", [f"line {rule.span.line} may freeze this method, and a run would then exit 3"]
    yield from describe_sweeps(plan)
    yield "memory", [f"about {in_bytes(cost.memory + cost.marginal_memory)}"]


def describe_annealer(plan: AnnealPlan, options: Options) -> Sections:
    sweeps = plan.sweeps
    chains = annealing.annealer_defaults(plan, options)["chains"]
    length = plural(options.sweeps, "sweep") if options.sweeps else "until the time limit"
    schedule = "the schedule given" if options.schedule else "a schedule measured on the model"
    yield "method", [f"anneal: {plural(chains, 'chain')}{' on two cores' * (not options.chains)}, {length}, {schedule}"]
    if isinstance(sweeps, GibbsPlan):
        yield "moves", ["single sites", *sweeps.move_names]
        yield from describe_sweeps(sweeps)
    else:
        left = f"{len(sweeps.form.core) - 1:,} of {plural(plan.model.site_count, 'site')}"
        yield "layout", [f"fields and pairs of spins; {left} are free and have over three neighbours"]
        yield "blocks", list(sweeps.layout.describe())
        yield "precision", [f"{sweeps.bits}-bit integers, and float64 for the answer"]
    yield "memory", [f"about {in_bytes(annealing.memory_needed(plan, chains))}"]


def describe_native_search(plan: NativeSearchPlan, options: Options) -> Sections:
    chains = options.chains or FEWEST_CHAINS
    length = plural(options.sweeps, "sweep") if options.sweeps else "until the time limit"
    how = "the schedule given" if options.schedule else "annealing or tabu search, whichever does better in a trial"
    yield "method", [f"anneal: {plural(chains, 'chain')}{' on two cores' * (not options.chains)}, {length}, {how}"]
    yield "moves", ["single sites", *dict.fromkeys(move.name for move in plan.moves)]
    yield "layout", ["native, one site at a time, with scores that are kept up to date"]
    yield "blocks", list(plan.engine.describe())
    if groups := plan.groups:
        moves = listed(["single sites", *dict.fromkeys(move.name for move in groups.moves)])
        yield "one-hot", [f"{plural(groups.group_count, 'group')} of bits, each also searched as one site, by {moves}"]
    yield "memory", [f"about {in_bytes(native_memory(plan, chains))}"]


def describe_sweeps(plan: GibbsPlan) -> Sections:
    layout = plan.layout
    yield ("layout", [f"{layout.name}, because {plan.layout_reason}"])
    yield "device", ["a GPU"] * (plan.device == "gpu")
    yield "blocks", list(layout.describe())
    if isinstance(layout, NativeLayout):
        yield "precision", ["float64"]
        return
    if isinstance(layout, ReplicaLayout):
        how = "summed" if layout.has_real_couplings else "counted"
        yield "updates", [f"multi-spin coding, 16 ladders in a word, with bonds that are {how}"]
        yield "precision", ["float32" if layout.has_real_couplings else "48 bits for each probability"]
        return
    if plan.packing:
        along = "chains" if layout.chain_axis else "sites"
        cases = plural(math.prod(count.largest + 1 for count in plan.packing.counts), "value")
        yield "updates", [f"multi-spin coding, 32 {along} in a word, because a site's field takes only {cases}"]
        yield "precision", ["44 bits for each probability"]
        return
    yield ("updates", [f"{variable.name}: {CONDITIONALS[kind]}" for variable, kind in plan.conditionals.items()])
    yield (
        "precision",
        ["float64, because the couplings are large" if plan.needs_float64 else "float32, on tables centred in float64"],
    )
