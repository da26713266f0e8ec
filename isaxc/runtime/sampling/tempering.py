"""What a finished round says about its ladder: swap rates, round trips, and log Z."""

import math
from typing import Any

import numpy as np

from isaxc.analysis.sampling.moves.tempering import Ladder
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.results import Estimate
from isaxc.runtime.estimates.answers import verdict_on
from isaxc.runtime.estimates.statistics import Batches, Verdict, standard_error
from isaxc.runtime.sampling.ensemble import Ensemble
from isaxc.runtime.sampling.rounds import Round

TRIPS_PER_LADDER = 5
TWO_PHASE_TRIPS = 100  # since the number of replicas in each phase drifts far more slowly than a trip


def ladder_summary(ensemble: Ensemble, this: Round, ladder: Ladder) -> dict[str, Any]:
    trips = sum(shard.chains.round_trips() for shard in ensemble.shards) - sum(log.trips_before for log in this.logs)
    rates = Batches.joined([log.swaps.result() for log in this.logs]).mean()
    softened = {"strictness": ladder.penalty} if ladder.hardness else {}
    return {"betas": ladder.betas, **softened, "swap_rates": rates, "round_trips": trips}


def round_trip_verdict(trips: int, ladders: int, has_two_phases: bool) -> dict[str, Verdict]:
    """Only a chain that has come all the way from the uniform end is sure to have forgotten its mode."""
    needed = (TWO_PHASE_TRIPS if has_two_phases else TRIPS_PER_LADDER) * ladders
    complaint = f"the ladders made {trips} round trips of the {needed} needed"
    return {complaint: Verdict(math.nan, math.nan, trips >= needed, needed / max(trips, 0.5), True)}


def log_z(plan: GibbsPlan, this: Round, ladder: Ladder, target: int) -> tuple[Estimate, Verdict]:
    """From the uniform end, gap by gap, with the error of the linearised sum."""
    gaps = ladder.target_temperatures[target]
    whole = Batches.joined([log.bridges.result() for log in this.logs])
    bridges = Batches(whole.sizes, whole.means[..., :gaps], whole.variances[..., :gaps])
    with np.errstate(all="ignore"):
        means, signs = bridges.mean(), np.array([[1], [-1]])
        value = plan.support.log_assignments(plan.model) + ladder.offsets[:gaps].sum() + (signs * np.log(means)).sum()
        moved = (signs * (bridges.means / means - 1) * bridges.weights).sum(axis=(2, 3))
        found = verdict_on(bridges)
        estimate = Estimate(float(value), float(standard_error(moved * moved.size)), None, found.r_hat, found.ess)
    return estimate, found if math.isfinite(value) else Verdict(math.inf, 0, False, math.inf)
