"""The plan of `evolve`: how a sweep is made, by how many chains, and when they are measured."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from isaxc.analysis.dynamics.bonds import neighbour_pairs
from isaxc.analysis.dynamics.cases import Cases, site_cases
from isaxc.analysis.native.moves import swaps_keep_totals
from isaxc.analysis.problem import Problem
from isaxc.analysis.sampling.layouts.multispin_plans import packed_if_faster
from isaxc.analysis.sampling.layouts.native import NativeLayout
from isaxc.analysis.sampling.plan import GibbsPlan, plan_gibbs
from isaxc.analysis.terms.all_to_all import FEWEST_SWEPT, with_totals
from isaxc.analysis.terms.families import gives
from isaxc.analysis.terms.observables import observables, uses_twin
from isaxc.diagnostics import InferenceError, UsageError
from isaxc.model import Model, Term
from isaxc.model.algebra import op
from isaxc.model.expr import Const, Lookup, Op, inputs_of, sites_of, volume
from isaxc.model.objects import Bools, Input, Ints
from isaxc.options import Options
from isaxc.schedules import LogTimes, log_times, sweeps_to_evolve

SITES_OF_ALL_CHAINS = 2**19  # a larger model averages over its own sites, and so needs fewer chains
FEWEST_CHAINS, MOST_CHAINS = 8, 256
FEWEST_TIMES, MOST_TIMES = 10, 1000
MEASURED_NUMBERS = 2**24  # by default, over all times and chains
FEATURES = {
    "gibbs": "GOES_IN_ORDER",
    "glauber": "IS_HEAT_BATH",
    "metropolis": "IS_METROPOLIS",
    "kawasaki": "HAS_NEIGHBOUR_EXCHANGES",
}


@dataclass(frozen=True)
class DynamicsPlan:
    dynamics: str
    sweeps: GibbsPlan
    chains: int
    times: Ints
    has_own_loops: bool  # or else it makes the sampler's block sweeps
    cases: Cases | None = None

    @property
    def model(self) -> Model:
        return self.sweeps.model

    @property
    def device(self) -> str:
        return self.sweeps.device

    @property
    def layout(self) -> NativeLayout:
        assert isinstance(self.sweeps.layout, NativeLayout)
        return self.sweeps.layout

    @property
    def mends_starts(self) -> bool:
        """Whether a random start may break a rule, and is then redrawn until it breaks none."""
        return self.has_own_loops and bool(self.sweeps.support.rules or self.sweeps.support.allowed)

    @property
    def is_frozen(self) -> bool:
        return self.has_own_loops and self.dynamics != "kawasaki" and bool(self.layout.arrays["is_tied"].all())

    @property
    def memory(self) -> int:
        """Of the measurements, which are copied once, and of a few copies of the states."""
        states = 24 * (1 + uses_twin(self.model)) * self.model.site_count
        return self.chains * (16 * len(self.times) * measured_entries(self.model) + states)


def plan_dynamics(problem: Problem) -> DynamicsPlan:
    options, model, dynamics = problem.options, problem.model, problem.options.dynamics or "gibbs"
    # Parameters that stay as they are may be folded into tables. Precision must suit the largest beta.
    driven = tuple(item for item in model.tunable if not item.shape and item.name in model.schedule)
    beta = float(np.max(model.schedule.get("beta", model.beta)))
    model = replace(model, tunable=driven, parameters={**model.parameters, "beta": beta})
    terms = problem.terms if dynamics == "kawasaki" else with_totals(problem.terms, FEWEST_SWEPT)
    fitting = SITES_OF_ALL_CHAINS // max(model.site_count, measured_entries(model))
    chains = options.chains or int(np.clip(2 ** (fitting.bit_length() - 1), FEWEST_CHAINS, MOST_CHAINS))
    times = _times(options, chains * measured_entries(model))
    terms = terms if dynamics == "gibbs" else [_with_coupling_outside(term, driven) for term in terms]
    problem = replace(problem, model=model, terms=terms)
    blocks = _block_sweeps(problem, chains) if dynamics == "gibbs" and not _can_forbid(problem) else None
    sweeps = blocks or plan_gibbs(model, terms, problem.support, problem.device, layout="native")
    if not isinstance(sweeps.layout, NativeLayout) or (sweeps.layout.engine.opaque and dynamics == "gibbs"):
        return DynamicsPlan(dynamics, sweeps, chains, times, has_own_loops=False)
    layout, cases = _site_loops(problem, sweeps.layout, dynamics)
    return DynamicsPlan(dynamics, replace(sweeps, layout=layout), chains, times, True, cases)


def measured_entries(model: Model) -> int:
    """Of one chain at one time."""
    return sum(volume(each.axes) for each in observables(model).values())


def _times(options: Options, entries: int) -> Ints:
    """The first and the last are always among them."""
    sweeps = sweeps_to_evolve(options.sweeps, options.schedule, options.times)
    if options.times and options.thin:
        raise UsageError("`times` and `thin` both say when to measure", None, "leave one out")
    if options.times:
        chosen = log_times(options.times, sweeps) if isinstance(options.times, LogTimes) else options.times
        return np.union1d(chosen, [0, sweeps])
    thin = options.thin or -(-sweeps // int(np.clip(MEASURED_NUMBERS // entries, FEWEST_TIMES, MOST_TIMES)))
    options.require_memory(16 * entries * (sweeps // thin), "chains or times")
    return np.append(np.arange(0, sweeps, thin), sweeps)


def _with_coupling_outside(term: Term, driven: Collection[Input]) -> Term:
    """`potts J` as J times an agreement, so that a schedule changes one weight and no table."""
    match term.body:
        case Op("where", (Op("==") as agrees, Lookup(array) as coupling, Const(0))) if array in driven:
            return replace(term, body=op("*", coupling, agrees))
    return term


def _can_forbid(problem: Problem) -> bool:
    return bool(problem.support.rules or problem.support.allowed) or _may_come_to_forbid(problem)


def _may_come_to_forbid(problem: Problem) -> bool:
    """Whether the schedule could bring a weight to 0."""
    driven = set(problem.model.tunable)
    return any(gives(term, driven) != "score" for term in problem.terms if not driven.isdisjoint(inputs_of(term.body)))


def _block_sweeps(problem: Problem, chains: int) -> GibbsPlan | None:
    """Unless their plan is made from a value that the schedule changes."""
    plan, driven = plan_gibbs(problem.model, problem.terms, problem.support, problem.device), set(problem.model.tunable)
    if any(len(sites_of(term.body)) > 1 and not driven.isdisjoint(inputs_of(term.body)) for term in problem.terms):
        plan = replace(plan, largest_sum=math.inf)  # a driven coupling may grow too large for float32
    options = packed_if_faster(plan, chains, problem.device), plan
    return next((each for each in options if driven.isdisjoint(each.structure)), None)


def _site_loops(problem: Problem, layout: NativeLayout, dynamics: str) -> tuple[NativeLayout, Cases | None]:
    engine, features, arrays, bonds = layout.engine, {"HAS_DYNAMICS", FEATURES[dynamics]}, dict(layout.arrays), None
    for term in engine.opaque:
        message = f"`{dynamics}` needs the effect of one site on each term, and this one can only be evaluated whole"
        raise InferenceError(message, term.span, "use `--dynamics gibbs`")
    if dynamics == "kawasaki":
        if not len(bonds := neighbour_pairs(problem.terms, engine.tables)):
            message = "`kawasaki` exchanges neighbours, and no two sites with the same values share a term"
            raise InferenceError(message, None, "couple them, as `edge J on s over grid` does with `param J = 0`")
        arrays |= {"neighbour_count": len(bonds), "neighbours": bonds.ravel()}
        features |= {"SWAPS_KEEP_TOTALS"} if swaps_keep_totals(engine, *bonds.T) else set()
    others = engine.features & {"HAS_PAIR_RULES", "HAS_TOTALS", "HAS_LINES", "HAS_FORMULAS"}
    features |= {"SCORES_ONLY_PAIRS"} if len(arrays["link_sites"]) and not others else set()
    others -= {"HAS_TOTALS"} if "SWAPS_KEEP_TOTALS" in features else set()
    is_pairwise = not (others or _may_come_to_forbid(problem))
    cases = site_cases(engine, _observed_sites(problem), bonds) if is_pairwise and dynamics != "gibbs" else None
    features |= {"COUNTS_AGREEMENTS"} if cases and cases.reach else set()
    return replace(layout, arrays=arrays, features=layout.features | features), cases


def _observed_sites(problem: Problem) -> Bools:
    return np.concatenate([problem.support.observed.get(v, np.full(v.size, -1)) >= 0 for v in problem.model.variables])
