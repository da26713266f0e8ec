"""The tests of a finished round that its own statistics cannot make: round trips, and rules that freeze the chains."""

from collections.abc import Callable

import numpy as np

from isaxc.analysis.sampling.irreducibility import scopes
from isaxc.diagnostics import InferenceError
from isaxc.runtime.estimates.answers import Answers, doubt
from isaxc.runtime.sampling import tempering
from isaxc.runtime.sampling.ensemble import Ensemble
from isaxc.runtime.sampling.rounds import Round

LEAVE_IT_TO_AUTO = "leave out `method`, and isaxc adds the moves that the rule needs"


def judged_answers(ensemble: Ensemble, this: Round, has_two_phases: Callable[[], bool]) -> list[Answers]:
    """At each target."""
    found = ensemble.answers(this)
    for target, each in enumerate(found):
        if not each.marginals:
            each.verdicts |= doubt("`memory_limit` leaves no room to compare the chains site by site")
        if ladder := ensemble.ladder:
            trips = tempering.ladder_summary(ensemble, this, ladder)["round_trips"]
            each.verdicts |= tempering.round_trip_verdict(trips, ensemble.chains, has_two_phases())
            if ensemble.options.log_z:
                log_z, each.verdicts["log Z"] = tempering.log_z(ensemble.plan, this, ladder, target)
                each.add_log_z(log_z)
    return found


def require_irreducible(ensemble: Ensemble) -> None:
    if rule := ensemble.plan.freezing_rule:
        message = f"this rule ties sites together, so `{ensemble.options.method}` may not reach every legal assignment"
        raise InferenceError(message, rule.span, LEAVE_IT_TO_AUTO)


def require_moving(ensemble: Ensemble, this: Round, found: list[Answers] | None) -> list[Answers]:
    """For a run of a given length, which gets its answers unless the chains were illegal or frozen."""
    if found is None:
        hint = "give a longer `warmup`, or a legal `init`"
        raise InferenceError("some chains were still illegal when measured", None, hint)
    plan = ensemble.plan
    if not plan.freezing_rule:
        return found
    records = [log.records[0] for log in this.logs]
    for rule in plan.support.rules:
        moved = [
            np.concatenate([each.moved(v.name, sites) for each in records]) for v, (_, sites) in scopes(rule).items()
        ]
        if found[0].apart or np.any(moved, axis=0).mean() <= 0.5:
            message = "this rule froze the chains: one site at a time, they cannot reach every legal assignment"
            raise InferenceError(message, rule.span, LEAVE_IT_TO_AUTO)
    found[0].verdicts |= doubt(f"single-site moves may not get round line {plan.freezing_rule.span.line}")
    return found
