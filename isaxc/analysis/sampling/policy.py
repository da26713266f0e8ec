"""Which moves a sampler starts with, and which it adds when its chains do not agree."""

from collections.abc import Sequence
from dataclasses import replace

from isaxc.analysis.sampling.costs import costs, default_chains, move_period
from isaxc.analysis.sampling.irreducibility import unproved_rule
from isaxc.analysis.sampling.layouts.multispin_plans import packed_if_faster
from isaxc.analysis.sampling.moves import plan as planned
from isaxc.analysis.sampling.moves.jumps import can_jump
from isaxc.analysis.sampling.moves.plan import Bonds, Moves
from isaxc.analysis.sampling.moves.tempering import expected_rungs
from isaxc.analysis.sampling.plan import GibbsPlan, interactions_of, plan_gibbs
from isaxc.analysis.terms.support import Support
from isaxc.diagnostics import InferenceError, listed
from isaxc.model import Model, Term
from isaxc.model.objects import Variable


def plan_sampler(
    model: Model,
    terms: Sequence[Term],
    support: Support,
    method: str,
    log_z: bool,
    device: str,
    chains: int | None = None,
) -> GibbsPlan:
    moves, reasons = Moves(), []
    doubt = unproved_rule(support, pairs=False)
    if doubt and method not in ("gibbs", "cluster"):
        windows = planned.windows(support, terms)
        moves = Moves(planned.partners(support, windows), windows)
        reasons += [f"{' and '.join(moves.names)}, because line {doubt.span.line} ties sites together"] * bool(
            moves.names
        )
        by_windows = windows and planned.windows_reach_everything(support, windows)
        doubt = None if by_windows else unproved_rule(support, pairs=bool(moves.partners))
        if doubt:
            reasons.append(
                f"tempering that softens the rules, because line {doubt.span.line} may cut the legal assignments apart"
            )
        moves = replace(moves, tempering=bool(doubt))
    if method == "cluster":
        found = _clusters(model, terms)
        if not (usable := {variable: bonds for variable, bonds in found.items() if isinstance(bonds, Bonds)}):
            raise InferenceError(
                f"there is nothing for cluster moves to do: {next(iter(found.values()))}", None, "use `auto`"
            )
        moves = replace(moves, clusters=usable)
    reasons += ["tempering, which gives log Z"] * (log_z and not moves.tempering and method != "tempering")
    moves = replace(moves, tempering=moves.tempering or log_z or method == "tempering")
    # There is no stronger plan after tempering, so it takes along the flips that spare it many round trips.
    moves = replace(moves, relabel=moves.tempering and method in ("auto", "sample"))
    plan = plan_gibbs(model, terms, support, device, moves)
    plan = packed_if_faster(plan, chains or default_chains(plan), device)
    return replace(plan, freezing_rule=None if moves.tempering else doubt, reasons=tuple(reasons))


def stronger(plan: GibbsPlan, device: str, complaint: str) -> GibbsPlan:
    """The next plan to try: first with flips, clusters and jumps, which are cheap, and then with tempering."""
    moves, model = replace(plan.moves, jumps=can_jump(plan.model)), plan.model
    if moves.relabel:
        moves = replace(moves, tempering=True)
    else:
        found = _clusters(model, plan.terms).items()
        usable = {v: bonds for v, bonds in found if isinstance(bonds, Bonds) and not planned.is_frustrated(v, bonds)}
        moves = replace(moves, relabel=True, clusters=usable)
    added = listed([name for name in moves.names if name not in plan.moves.names])
    made = plan_gibbs(model, plan.terms, plan.support, device, moves)
    return replace(made, reasons=(*plan.reasons, f"{added}, because without, {complaint}"))


def tempering_seconds(plan: GibbsPlan) -> float:
    """About how long enough round trips of a ladder would take."""
    rungs = expected_rungs(plan)
    return 20 * rungs**2 * move_period(plan) * costs(plan, min(default_chains(plan), 8), rungs).sweep * 1e-9


def _clusters(model: Model, terms: Sequence[Term]) -> dict[Variable, Bonds | str]:
    interactions = interactions_of(model, terms)[1]
    return {variable: planned.cluster_bonds(variable, interactions) for variable in model.variables}
