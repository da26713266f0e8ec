"""Which moves a sampler starts with, and which it adds when its chains do not agree."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from isaxc.analysis.problem import Problem
from isaxc.analysis.sampling.costs import FEWEST_MEASUREMENTS, costs, default_chains, lanes, move_period
from isaxc.analysis.sampling.irreducibility import unproved_rule
from isaxc.analysis.sampling.layouts.lane_plans import in_lanes_if_faster
from isaxc.analysis.sampling.layouts.multispin_plans import packed_if_faster
from isaxc.analysis.sampling.layouts.native import NativeLayout
from isaxc.analysis.sampling.layouts.replicas import ReplicaLayout, replica_layout
from isaxc.analysis.sampling.moves.clusters import ClusterMoves, cluster_moves, with_wolff_growth
from isaxc.analysis.sampling.moves.flips import GlobalFlips
from isaxc.analysis.sampling.moves.hot_end import fast_mixing_beta
from isaxc.analysis.sampling.moves.jumps import ModeJumps, mode_jumps
from isaxc.analysis.sampling.moves.loops import loops
from isaxc.analysis.sampling.moves.move import Move
from isaxc.analysis.sampling.moves.pairs import pair_moves
from isaxc.analysis.sampling.moves.patches import PatchRedraws, patch_redraws
from isaxc.analysis.sampling.moves.reversals import reversals
from isaxc.analysis.sampling.moves.tempering import expected_temperatures
from isaxc.analysis.sampling.moves.windows import windows, windows_reach_everything
from isaxc.analysis.sampling.plan import Conditional, GibbsPlan, interactions_of, plan_gibbs
from isaxc.analysis.search.quadratic import Quadratic, quadratic_form
from isaxc.analysis.signed_graphs import side_labels
from isaxc.analysis.terms.all_to_all import FEWEST_SWEPT, with_totals
from isaxc.analysis.terms.observables import uses_twin
from isaxc.analysis.terms.support import Support
from isaxc.diagnostics import InferenceError, UsageError, listed
from isaxc.model import Model, Term
from isaxc.model.objects import Variable
from isaxc.options import Options

DEAR_MEASUREMENT = 100  # Gibbs sweeps, which cost as much as several with cluster moves
DEAR_ROUND_SECONDS = QUICK_LADDER_SECONDS = 1.0
LADDER_FOR_LOG_Z = "parallel tempering, which gives log Z"
ORDERING_BRANCHING = 1.05  # at the critical point it is 1.24 on a square lattice, and 1.09 on a cubic one
GIANT_BRANCHING = 1.35  # from here one cluster fills the lattice, and data pin it
ORDERING_SITES = range(400, 2**20)  # fewer mix anyway, and listing the bonds of more takes long
CPU_MARGIN = 2  # how much faster than a GPU one core must be expected to be
CLUSTER_TAU = 4  # sweeps, for an unfrustrated model even at its critical point


def plan_sampler(problem: Problem) -> GibbsPlan:
    """For a GPU, unless it would mostly wait for launches. A fit or a caller's code may have any number of chains."""
    plan = _plan_for_device(problem)
    if plan.device == "cpu" or problem.is_embedded or problem.model.learned:
        return plan
    chains = chain_count(plan, problem.options)
    if _sweep_cost(plan, chains) > 2 * _sweep_cost(plan, 0):
        return plan
    on_cpu = _plan_for_device(replace(problem, device="cpu"))
    return on_cpu if CPU_MARGIN * _sweep_cost(on_cpu, chains) < _sweep_cost(plan, chains) else plan


def _sweep_cost(plan: GibbsPlan, chains: int) -> float:
    return costs(plan, chains, expected_temperatures(plan) if plan.tempering else 1).sweep


def _plan_for_device(problem: Problem) -> GibbsPlan:
    model, support, options, method = problem.model, problem.support, problem.options, problem.options.method
    terms = problem.terms if method == "cluster" else with_totals(problem.terms, FEWEST_SWEPT)
    moves: tuple[Move, ...] = ()
    reasons, doubt, tempering = [], unproved_rule(support, pairs=False), method == "tempering"
    if doubt and method not in ("gibbs", "cluster"):
        lines, worms = windows(support, terms), loops(model, support)
        is_whole = any(each.reach_everything for each in worms)
        pairs, lines = ((), ()) if is_whole else (pair_moves(support, lines), lines)
        moves = (*pairs, *lines, *worms, *(reversals(terms) if pairs else ()))
        if names := listed(list(dict.fromkeys(move.name for move in moves))):
            reasons.append(f"{names}, because line {doubt.span.line} ties sites together")
        is_whole = is_whole or bool(lines and windows_reach_everything(support, lines))
        doubt = None if is_whole else unproved_rule(support, pairs=bool(pairs))
        if doubt:
            why = f"because line {doubt.span.line} may cut the legal assignments apart"
            tempering, reasons = True, [*reasons, f"parallel tempering that softens the rules, {why}"]
    if method == "cluster":
        found = _clusters(model, terms, support)
        if not (moves := tuple(each for each in found if isinstance(each, ClusterMoves))):
            raise InferenceError(f"there is nothing for cluster moves to do: {found[0]}", None, "use `auto`")
    # Without rules, Z is known at a beta of 0, and the chains can walk there. A small model's ladder does so sooner.
    if options.log_z and not tempering and (support.rules or _has_quick_ladder(problem, terms)):
        tempering, reasons = True, [*reasons, LADDER_FOR_LOG_Z]
    if method in ("auto", "sample"):
        if not tempering and (wish := _wish_for_tempering(problem, terms)):
            tempering, reasons = True, [*reasons, f"parallel tempering, because {wish}"]
        moves += (GlobalFlips(),) * tempering  # flips spare it many round trips
    beta_min = _beta_min(problem)
    if tempering:
        plan = _tempered(model, terms, support, problem.device, moves, beta_min, may_pack=not problem.is_embedded)
    else:
        plan = replace(with_wolff_growth(plan_gibbs(model, terms, support, problem.device, moves)), beta_min=beta_min)
        plan = packed_if_faster(plan, options.chains or default_chains(plan), plan.device)
        plan = plan if problem.is_embedded else in_lanes_if_faster(plan, options.chains)
    return replace(plan, freezing_rule=None if tempering else doubt, reasons=tuple(reasons))


def foreseen_complaint(plan: GibbsPlan, options: Options) -> str | None:
    """Why plain sweeps are not worth a first round, if a run until convergence should start with stronger moves."""
    if options.method not in ("auto", "sample") or options.sweeps or plan.tempering:
        return None
    if isinstance(plan.layout, NativeLayout) and any(move.replaces_sweeps for move in _patches(plan)):
        return "single sites would be dear, and would seldom move a layer"
    cost = costs(plan, options.chains or default_chains(plan))
    is_dear = cost.measurement > max(DEAR_MEASUREMENT * cost.sweep, DEAR_ROUND_SECONDS * 1e9 / FEWEST_MEASUREMENTS)
    if is_dear and stronger(plan, "").uses(ClusterMoves):
        return "many dear measurements might be wasted"
    name = None if plan.move_names or plan.packing else _nearly_ordered(plan)
    return name and f"`{name}` would mix slowly, as its bonds are near to ordering it or beyond"


def _nearly_ordered(plan: GibbsPlan) -> str | None:
    """A variable with strong, unfrustrated bonds and no field."""
    if plan.model.beta * plan.largest_sum > 1 and plan.model.site_count in ORDERING_SITES:
        found = (each for each in _clusters(plan.model, plan.terms, plan.support) if isinstance(each, ClusterMoves))
        for each in found:
            if not (each.has_fields or each.is_frustrated) and each.branching(plan.model.beta) > ORDERING_BRANCHING:
                return each.variable.name
    return None


def stronger(plan: GibbsPlan, complaint: str, may_patch: bool = True) -> GibbsPlan:
    """The next plan: with patches, if they suit; then with clusters, flips and jumps; and last with tempering."""
    moves, model, tempering = () if plan.uses(PatchRedraws) else plan.moves, plan.model, plan.uses(GlobalFlips)
    found = () if tempering else _clusters(model, plan.terms, plan.support)
    clusters = [each for each in found if isinstance(each, ClusterMoves) and each.is_useful]
    if patches := _patches(plan) if may_patch else ():
        moves = (*patches, *(each for each in clusters if each.branching(model.beta) < GIANT_BRANCHING))
    else:
        moves += () if tempering else (*clusters, GlobalFlips())
        moves += () if plan.uses(ModeJumps) else mode_jumps(model)
    parts = model, plan.terms, plan.support, plan.device, moves
    if tempering:
        made = _tempered(*parts, plan.beta_min, may_pack=not plan.tempering)
    else:
        made = replace(with_wolff_growth(plan_gibbs(*parts)), beta_min=plan.beta_min)
    added = listed([name for name in made.move_names if name not in plan.move_names])
    return replace(made, reasons=(*plan.reasons, f"{added}, because without, {complaint}"))


def _patches(plan: GibbsPlan) -> tuple[PatchRedraws, ...]:
    """Only as the first moves of a model that is too large for tempering to be quick."""
    if plan.move_names or tempering_seconds(plan) < QUICK_LADDER_SECONDS:
        return ()
    return patch_redraws(plan.model, plan.terms)


def with_ladder(plan: GibbsPlan, has_flips: bool) -> GibbsPlan:
    """As `log_z` once planned every sampler, for the checkpoints of such runs."""
    moves = plan.moves + (GlobalFlips(),) * has_flips
    made = _tempered(plan.model, plan.terms, plan.support, plan.device, moves, 0.0, may_pack=True)
    return replace(made, reasons=(*plan.reasons, LADDER_FOR_LOG_Z))


def cluster_speedup(plan: GibbsPlan, tau: float) -> float:
    """About how much sooner the `stronger` plan would give an independent sample, if it adds cluster moves."""
    if plan.uses(GlobalFlips) or plan.uses(PatchRedraws) or not (made := stronger(plan, "")).uses(ClusterMoves):
        return 0
    chains = default_chains(made)
    return tau * costs(plan, chains).sweep / (CLUSTER_TAU * costs(made, chains).sweep)


def shares_ladder(plan: GibbsPlan, options: Options) -> bool:
    """Whether the points of a scan of beta do. One that `auto` chose for other reasons is each point's own."""
    return plan.tempering and bool(options.method == "tempering" or options.average or options.beta_min is not None)


def measuring_period(plan: GibbsPlan) -> int:
    """Measurements wait for any swaps, clusters or patches, so they come a multiple of this many sweeps apart."""
    return move_period(plan) if plan.tempering or plan.uses(ClusterMoves) or plan.uses(PatchRedraws) else 1


def chain_count(plan: GibbsPlan, options: Options) -> int:
    """Each sample of an average has one core, so it needs no second word of ladders."""
    return options.chains or (
        lanes(plan) if options.average and isinstance(plan.layout, ReplicaLayout) else default_chains(plan)
    )


def sampler_defaults(plan: GibbsPlan, options: Options) -> dict[str, int]:
    """The chains, and the sweeps between measurements."""
    chains = chain_count(plan, options)
    cost = costs(plan, chains * (1 + uses_twin(plan.model)), expected_temperatures(plan) if plan.tempering else 1)
    period = measuring_period(plan)
    return {"chains": chains, "thin": options.thin or -(-cost.thin(options.sweeps) // period) * period}


def method_of(plan: GibbsPlan) -> str:
    return "tempering" if plan.tempering else "cluster" if plan.uses(ClusterMoves) else "gibbs"


def tempering_seconds(plan: GibbsPlan) -> float:
    """About how long enough round trips of a ladder would take. It would have no patches."""
    plan, temperatures = replace(plan, moves=()) if plan.uses(PatchRedraws) else plan, expected_temperatures(plan)
    return (
        20 * temperatures**2 * move_period(plan) * costs(plan, min(default_chains(plan), 8), temperatures).sweep * 1e-9
    )


def _wish_for_tempering(problem: Problem, terms: Sequence[Term]) -> str | None:
    if problem.options.beta_min is not None:
        return "`beta_min` was given"
    if problem.options.average and (form := _quadratic(problem.model, terms, problem.support)):
        pairs = form.couplings[:-1, :-1].tocoo()
        if np.equal(*side_labels(np.stack(pairs.coords), pairs.data < 0, pairs.shape[0])).any():
            return "the samples are frustrated"  # and each would otherwise find out that nothing less will do
    return None


def _beta_min(problem: Problem) -> float | None:
    """A program in a user's own code may be given other couplings, so it goes all the way to 0."""
    given, beta = problem.options.beta_min, problem.model.beta
    if given and problem.options.log_z:
        raise UsageError("log Z needs a ladder that starts at beta 0", None, "leave out `beta_min`")
    if given and given > beta:
        raise UsageError(f"`beta_min` is {given:g}, which is above beta, {beta:g}", None, "it is a ladder's hot end")
    return 0.0 if given is None and (problem.options.log_z or problem.is_embedded) else given


def _quadratic(model: Model, terms: Sequence[Term], support: Support) -> Quadratic | None:
    fields, interactions = interactions_of(model, terms)
    return quadratic_form(model, [*fields, *interactions], support, rounds=0)


def _tempered(
    model: Model,
    terms: Sequence[Term],
    support: Support,
    device: str,
    moves: tuple[Move, ...],
    beta_min: float | None,
    may_pack: bool,
) -> GibbsPlan:
    """Packed replicas make no mode jumps, until a search has shown that they miss a mode."""
    form = _quadratic(model, terms, support)
    if beta_min is None:
        beta_min = fast_mixing_beta(form) if form else 0.0
    may_pack &= device == "cpu" and len(model.variables) == 1
    may_pack &= all(isinstance(move, GlobalFlips | ModeJumps) for move in moves)
    if may_pack and form and (layout := replica_layout(form, model.beta)):
        reason = "its sites have two values, and only fields and pairs"
        flips = tuple(move for move in moves if isinstance(move, GlobalFlips))
        parts = layout, reason, dict[Variable, Conditional](), tuple(terms), float(layout.arrays["largest_sum"])
        return GibbsPlan(model, tuple(terms), support, (), *parts, flips, device, tempering=True, beta_min=beta_min)
    return replace(
        with_wolff_growth(plan_gibbs(model, terms, support, device, moves, tempering=True)), beta_min=beta_min
    )


def _has_quick_ladder(problem: Problem, terms: Sequence[Term]) -> bool:
    return tempering_seconds(plan_gibbs(problem.model, terms, problem.support, problem.device)) < QUICK_LADDER_SECONDS


def _clusters(model: Model, terms: Sequence[Term], support: Support) -> list[ClusterMoves | str]:
    fields, interactions = interactions_of(model, terms)
    return [cluster_moves(v, fields, interactions, set(model.tunable), v in support.observed) for v in model.variables]
