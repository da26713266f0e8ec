"""When a sampler under `auto` should give way to `multicanonical`."""

import math
import time
from collections.abc import Callable

import numpy as np

from isaxc.analysis.multicanonical.plan import plan_multicanonical
from isaxc.analysis.problem import Problem
from isaxc.analysis.sampling.moves.flips import GlobalFlips
from isaxc.applicable import methods_taking, stated
from isaxc.diagnostics import InferenceError
from isaxc.limits import LimitError
from isaxc.model.objects import Floats
from isaxc.runtime.sampling.ensemble import Ensemble
from isaxc.runtime.sampling.rounds import Round
from isaxc.runtime.sampling.tempering import ladder_summary

FEWEST_SITES = 100  # a ladder soon crosses any barrier of a smaller model
LEAST_ENTROPY_JUMP = 0.1  # for each site
LEAST_SEPARATION = 4.5  # in the spread of energy within a phase; the halves of one bell curve are 2.65 apart
LEAST_MINORITY = 0.01  # of the measurements
PATIENCE = 1 / 8  # of what `multicanonical` would take, for which a metastable phase is given time to decay
LADDER_SHARE = 1 / 3  # of the time limit, by which a ladder should have made a round trip


class HandOver(InferenceError):
    next_method = "multicanonical"

    def __init__(self, why: str) -> None:
        super().__init__(why, None, "use `--method multicanonical`")


def consider_handing_over(
    ensemble: Ensemble, this: Round, limit: float, would_temper: bool, two_phases: Callable[[], bool]
) -> str:
    """After a round that did not converge. If the time limit alone stands in the way, it gives words that say so."""
    plan, ladder, options = ensemble.plan, ensemble.ladder, ensemble.options
    is_free = options.method == "auto" and not options.examples
    has_tried_flips = plan.tempering or plan.uses(GlobalFlips)
    if not (is_free and has_tried_flips and methods_taking("infer", stated(options), "multicanonical")):
        return ""  # clusters and flips, which are cheap, come first
    left = ensemble.watch.deadline - time.perf_counter()
    is_late = left < (1 - LADDER_SHARE) * limit
    is_stuck = bool(ladder and is_late and not ladder_summary(ensemble, this, ladder)["round_trips"])
    has_two_phases = two_phases()
    if not (is_stuck or has_two_phases):
        return ""
    try:
        seconds = plan_multicanonical(
            Problem(plan.model, list(plan.terms), plan.support, "infer", options, "cpu")
        ).seconds
    except InferenceError, LimitError:
        return ""
    why = "the chains sit in two phases" if has_two_phases else "the ladder made no round trips"
    if seconds > 2 * (left if options.time_limit else limit):
        return f"; {why}, and `multicanonical` would take about {float(f'{seconds:.1g}'):,g} s"
    if is_stuck or would_temper or ensemble.sweep * ensemble.costs.sweep * 1e-9 >= PATIENCE * seconds:
        raise HandOver(why)
    return ""


def shows_two_phases(ensemble: Ensemble, this: Round) -> bool:
    if (sites := ensemble.plan.free_sites) < FEWEST_SITES:
        return False
    jumps = (_entropy_jump(this, *each) for each in enumerate(np.unique(ensemble.betas)))
    return max(jumps) >= LEAST_ENTROPY_JUMP * sites


def _entropy_jump(this: Round, target: int, beta: float) -> float:
    """Between two phases, if the second half of a round shows two."""
    if not (traced := this.trace(target)):
        return 0.0
    energies = traced[1]["energy"]
    return beta * gap_between_phases(energies[:, energies.shape[1] // 2 :])


def gap_between_phases(energies: Floats) -> float:
    """The distance between two groups of energies that stand clear of each other, or else 0."""
    values = np.sort(energies, axis=None)
    if len(values) < 1 / LEAST_MINORITY or not math.isfinite(np.ptp(values)):
        return 0.0
    values, shares = values - values.mean(), np.arange(1, len(values)) / len(values)
    gaps = -np.cumsum(values)[:-1] / (len(values) * shares * (1 - shares))
    between = np.where(np.minimum(shares, 1 - shares) >= LEAST_MINORITY, shares * (1 - shares) * gaps**2, 0)
    gap, within = float(gaps[between.argmax()]), values.var() - between.max()  # Otsu's split
    return gap if gap**2 > LEAST_SEPARATION**2 * within else 0.0
