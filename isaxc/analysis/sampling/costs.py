"""What a sweep and a measurement cost, and the defaults that follow.

These are estimates from the plan, never from a clock, so that a seed gives the same numbers on every run.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from isaxc.analysis.sampling.layouts.lanes import CHAIN_LANES, DEFAULT_CHAINS, LaneLayout
from isaxc.analysis.sampling.layouts.lattice import LatticeLayout
from isaxc.analysis.sampling.layouts.multispin import WORD
from isaxc.analysis.sampling.layouts.native import NativeLayout
from isaxc.analysis.sampling.layouts.replicas import REPLICA_LANES, SWAP_PERIOD, ReplicaLayout
from isaxc.analysis.sampling.moves.clusters import ClusterMoves
from isaxc.analysis.sampling.moves.move import Prices
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.terms.clauses import Clause
from isaxc.analysis.terms.families import Agreement, General, Opaque
from isaxc.analysis.terms.observables import as_measured, observables, site_sums, uses_twin
from isaxc.analysis.transforms.parts import Transform
from isaxc.diagnostics import InferenceError
from isaxc.model.algebra import FUNCTIONS, substitute
from isaxc.model.expr import (
    ZERO,
    Aggregate,
    Energy,
    Expr,
    Lookup,
    Match,
    Op,
    Site,
    TrainEntry,
    is_wide,
    sites_of,
    volume,
    walk,
)
from isaxc.model.objects import Variable

# Nanoseconds for one chain on one CPU core. `python -m benchmarks.refit` fits them again.
DRAW = 0.45
NEIGHBOUR = 0.03
LOOKUP = 0.3
SELECT = 0.02
UNPACK = 1.0
COUNT = 0.35
OPERATION = 0.35
VECTOR_OPERATION = 0.15  # on a graph, with enough chains to fill the vector unit
WHOLE, STEP = 1.0, 1.5  # an operation of a term that is evaluated whole for each site, and one of a pattern
FUNCTION = 6.0
FFT = 0.5  # for each point and each doubling of their number
RECORD = 3.0  # one entry of a report, added to its batch
CALL = 60.0  # one compiled loop, which all chains share
PACKED_DRAW = 0.11
PACKED_GATHER = 0.02
PACKED_SCORE = 0.05
BLINK = 2e7
# For a GPU, from sweeps that were written by hand for an H100.
LAUNCH = 1500.0
GPU_SPEEDUP = 100  # over one core, once the launches are paid for

FEWEST_SWEEPS = 8  # no run converges in fewer
FEWEST_MEASUREMENTS = 128  # of each chain; a short run may have a quarter as many
FIRST_THIN = 8


@dataclass(frozen=True)
class Costs:
    sweep: float  # nanoseconds, for all chains
    measurement: float
    memory: int
    marginal_memory: int

    def thin(self, sweeps: int | None) -> int:
        """The fewest sweeps between measurements that keep those to a quarter of the time, or to a blink.

        However dear they are, a run of known length gets enough of them for an error.
        """
        if sweeps and sweeps * self.measurement <= BLINK:
            return 1
        thin = math.ceil(3.5 * self.measurement / self.sweep)
        if sweeps:
            thin = min(thin, max(sweeps // FEWEST_MEASUREMENTS, min(4 * sweeps // FEWEST_MEASUREMENTS, FIRST_THIN)))
        return max(1, thin)

    def require_time(self, limit: float, cores: int, sweeps: int | None) -> None:
        """The clock is read only between sweeps."""
        if (seconds := self.sweep * 1e-9 / cores) > limit / (1 if sweeps else FEWEST_SWEEPS):
            hint = "raise `time_limit`, use fewer chains, or try `--method exact` with no time limit"
            message = (
                f"a single sweep would take about {float(f'{seconds:.2g}'):g} s, and the time limit is {limit:g} s"
            )
            raise InferenceError(message, None, hint)


def default_chains(plan: GibbsPlan) -> int:
    """Enough to see disagreement and, on a graph, to fill the vector units; few, so that each runs long."""
    if isinstance(plan.layout, ReplicaLayout):
        return 2 * lanes(plan)
    if isinstance(plan.layout, LaneLayout):
        return DEFAULT_CHAINS
    sites = plan.model.site_count
    reported = sum(volume(each.axes) for each in observables(plan.model).values())  # each chain keeps its own sums
    if plan.layout.chain_axis == 0 or plan.tempering or plan.uses(ClusterMoves) or reported > 2**15:
        return 8 if sites <= 2**16 else 4
    return 32 if sites <= 2**16 else 16 if sites <= 2**19 else 8


def lanes(plan: GibbsPlan) -> int:
    """How many chains share a word or a vector, and so cannot be split between shards."""
    if isinstance(plan.layout, ReplicaLayout):
        return REPLICA_LANES // (1 + uses_twin(plan.model))
    if isinstance(plan.layout, LaneLayout):
        return CHAIN_LANES
    return WORD if plan.packing and plan.layout.chain_axis == -1 else 1


def move_period(plan: GibbsPlan) -> int:
    """Sweeps between the moves that look at a whole chain. Swaps and flips get about half of the time."""
    if isinstance(plan.layout, ReplicaLayout):
        return SWAP_PERIOD
    if needed := [move.period for move in plan.moves if move.period]:
        return max(needed)
    return max(1, round(_each_period(plan, 64) / max(sum(_redraws(plan, v) for v in plan.model.variables), 1)))


def costs(plan: GibbsPlan, chains: int, temperatures: int = 1) -> Costs:
    model, replicas = plan.model, chains * temperatures
    counted = sum(variable.size * (variable.domain.size - 1) for variable in model.variables)
    moves = [(move, move.cost(_prices(plan, replicas))) for move in plan.moves]
    sweeping = sum(_redraws(plan, v) for v in model.variables) + _each_period(plan, replicas) / move_period(plan)
    sweeping += sum(cost.nanoseconds for move, cost in moves if move.when != "after each period")
    speedup, call, count = (
        (1, CALL, plan.layout.calls) if plan.device == "cpu" else (GPU_SPEEDUP, LAUNCH, plan.layout.launches)
    )
    calls = count(len(model.variables)) + sum(cost.calls for _, cost in moves)
    return Costs(
        replicas * sweeping / speedup + call * (calls + 2 + 10 * len(plan.move_names)),
        chains * (_measuring(plan, chains) + COUNT * counted) / speedup
        + call * (10 + 3 * (len(plan.terms) + len(observables(model)))),
        _memory(plan, replicas) + replicas * sum(cost.memory for _, cost in moves),
        counted * (12 * chains + 24),
    )


def _memory(plan: GibbsPlan, replicas: int) -> int:
    layout, sites = plan.layout, plan.model.site_count
    if isinstance(layout, ReplicaLayout):
        return 8 * replicas * sites  # they are unpacked at the start, and for checkpoints
    if isinstance(layout, LaneLayout):
        return replicas * 8 * (sites + sum(volume(term.axes) for term in plan.terms)) + layout.memory
    if isinstance(layout, LatticeLayout):
        weighed = (v.size * v.domain.size for v, kind in plan.conditionals.items() if kind == "categorical")
        in_one_block = 20 * max(weighed, default=0) // math.prod(layout.period)
        return replicas * (sites * (4 if plan.packing else 24) + in_one_block)
    if isinstance(layout, NativeLayout):
        return replicas * 8 * (4 * sites + sum(volume(term.axes) for term in plan.terms)) + 24 * sum(
            map(np.size, layout.arrays.values())
        )
    tried = max((site.variable.domain.size for family in layout.opaque for site in family.sites), default=0)
    each = 8 * (3 * sites + sum(volume(term.axes) for term in plan.terms)) + 16 * sites * tried
    return replicas * each + 16 * sum(len(incidence.own) for incidence in layout.incidences)


def _measuring(plan: GibbsPlan, chains: int) -> float:
    at_hand = dict.fromkeys([Energy(), *site_sums(plan.model)] if plan.measures_words else (), ZERO)
    sizes = {as_measured(plan.model, expr): volume(each.axes) for expr, each in observables(plan.model).items()}
    reading = sum(_evaluation(substitute(expr, at_hand), size, OPERATION) for expr, size in sizes.items())
    reading += RECORD * sum(size for size in sizes.values() if size > 1)
    if plan.measures_words:
        return reading + plan.model.site_count * (PACKED_SCORE + UNPACK * bool(reading))
    return reading + _scoring(plan, chains)


def _scoring(plan: GibbsPlan, chains: int) -> float:
    operation = OPERATION if plan.layout.chain_axis == 0 or chains < 32 else VECTOR_OPERATION
    terms = sum(_evaluation(term.body, volume(term.axes), operation) for term in plan.terms)
    return UNPACK * plan.model.site_count * operation / OPERATION + terms


def _prices(plan: GibbsPlan, chains: int) -> Prices:
    return Prices(_scoring(plan, chains), partial(_redraws, plan))


def _each_period(plan: GibbsPlan, chains: int) -> float:
    if isinstance(plan.layout, ReplicaLayout):
        return 0.0  # the cost of its sites includes this
    prices = _prices(plan, chains)
    moves = (move for move in plan.moves if move.when == "after each period")
    return plan.tempering * prices.score + sum(move.cost(prices).nanoseconds for move in moves)


def _redraws(plan: GibbsPlan, variable: Variable) -> float:
    layout, size = plan.layout, variable.domain.size
    if isinstance(layout, ReplicaLayout):
        return variable.size * layout.site_cost
    if isinstance(layout, LaneLayout):
        return layout.sweep_cost
    if isinstance(layout, NativeLayout):
        if any(move.replaces_sweeps for move in plan.moves):
            return _scoring(plan, 1)
        others = sum(_evaluation(term.body, volume(term.axes), WHOLE) for term in layout.engine.opaque)
        steps = 3 * len(layout.arrays["proposed_sites"]) * variable.size / plan.model.site_count
        return math.sqrt(layout.rounds) * layout.redraw_cost(variable) + steps * (others + 10 * plan.model.site_count)
    if plan.packing:
        gathered = sum(count.terms * (len(count.families[0].sites) - 1) for count in plan.packing.counts)
        return variable.size * (PACKED_DRAW + PACKED_GATHER * gathered * (lanes(plan) > 1))
    values = size if plan.conditionals[variable] == "categorical" else 1
    is_skipped = layout.skips_observed and variable in plan.support.observed
    cost = DRAW * values * (int((plan.support.observed[variable] < 0).sum()) if is_skipped else variable.size)
    for family, count in layout.visits(variable):
        if isinstance(family, Opaque):
            has_pattern = any(isinstance(part, Match) for part in walk(family.score))
            cost += count * size * _evaluation(family.score, volume(family.axes), STEP if has_pattern else WHOLE)
        elif isinstance(family, Clause):
            cost += count * LOOKUP
        elif isinstance(family, General) and layout.chain_axis == -1:
            cost += count * SELECT * min(math.prod(site.variable.domain.size for site in family.sites), 10 * size)
        elif isinstance(family, General):
            cost += count * size * LOOKUP
        else:
            cost += count * NEIGHBOUR * (values if isinstance(family, Agreement) else len(family.sites) - 1)
    return cost


def _evaluation(expr: Expr, copies: int, operation: float) -> float:
    random = [part for part in walk(expr) if part.random]
    widest = max([copies, *(volume((*part.free, *part.axes)) for part in random if isinstance(part, Aggregate))])
    each = operation * (1 + sum(isinstance(part, Site) for part in random))
    each += 5 * LOOKUP * sum(isinstance(part, Lookup) for part in random)
    functions = (part for part in random if isinstance(part, Op) and part.name in FUNCTIONS and part.name != "abs")
    each += sum(max(core.size for core in part.train.cores) for part in random if isinstance(part, TrainEntry))
    calls = sum(volume(part.free) * (LOOKUP if _is_tabulated(part) else FUNCTION) for part in functions)
    calls += FFT * sum({part.fields: part.work for part in random if isinstance(part, Transform)}.values())
    return widest * each + calls if random else 0.0


def _is_tabulated(function: Op) -> bool:
    """Roughly, whether a program looks it up: the sines and cosines of a clock model are."""
    return function.name in ("sin", "cos") and not is_wide(function) and len(sites_of(function)) <= 2
