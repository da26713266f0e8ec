"""How long the present moves get before stronger ones are tried. It goes by estimates of cost, and not the clock."""

from collections.abc import Sequence

from isaxc.analysis.sampling.moves.flips import GlobalFlips
from isaxc.analysis.sampling.moves.jumps import ModeJumps, mode_jumps
from isaxc.analysis.sampling.moves.patches import PatchRedraws
from isaxc.analysis.sampling.policy import cluster_speedup, tempering_seconds
from isaxc.runtime.estimates.answers import Answers
from isaxc.runtime.sampling.ensemble import Ensemble
from isaxc.runtime.sampling.rounds import Round

WIDE_SHARE = 0.25  # of the sites; chains that differ at more are in modes that no patch spans
PATIENCE_SECONDS = 1.0  # what the present moves may still cost before stronger ones are worth compiling


def estimated_seconds(ensemble: Ensemble, this: Round, sweeps: float) -> float:
    cost = ensemble.costs
    return sweeps * (cost.sweep + cost.measurement / this.schedule.thin) * 1e-9


def is_long(needed_seconds: float) -> bool:
    return needed_seconds >= 2 * PATIENCE_SECONDS


def is_worth_strengthening(
    ensemble: Ensemble, found: Sequence[Answers], needed_seconds: float, limit: float, missed_a_mode: bool
) -> bool:
    """`found` is from the last round."""
    plan = ensemble.plan
    if plan.tempering:
        return bool(missed_a_mode and mode_jumps(plan.model)) and not plan.uses(ModeJumps)
    if not (plan.uses(GlobalFlips) or plan.uses(PatchRedraws)):
        return needed_seconds >= PATIENCE_SECONDS
    # Tempering is the last resort, and its cost is known only roughly.
    tempering = tempering_seconds(plan)
    for move in (move for move in plan.moves if isinstance(move, PatchRedraws)):
        # One round says little of how soon patches will free a trapped chain.
        has_waited = ensemble.sweep * ensemble.costs.sweep * 1e-9 >= min(tempering, limit / 4)
        return (has_waited and tempering <= 3 * limit) or (move.is_whole and any(map(_differ_widely, found)))
    patience = max(min(10 * tempering, limit / 3), tempering)
    return is_long(needed_seconds) and needed_seconds >= patience and tempering <= 30 * limit


def _differ_widely(found: Answers) -> bool:
    return found.apart and any(failed.mean() > WIDE_SHARE for failed in found.failed_sites.values())


def would_refine_sooner(ensemble: Ensemble, this: Round, found: Answers, growth: float) -> bool:
    """Whether cluster moves would bring the errors down far sooner than making this round so many times as long."""
    tau = max(each.tau or 0 for each in (found.energy, *found.reports.values()))
    is_slow = estimated_seconds(ensemble, this, growth * this.schedule.sweeps) > PATIENCE_SECONDS
    return is_slow and tau > 2 * this.schedule.thin and cluster_speedup(ensemble.plan, tau) > 2
