"""The option `error`: which answers it covers, and how much more work they need to be that precise."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from isaxc.diagnostics import Diagnostic
from isaxc.model import Model
from isaxc.model.log_z import reads_log_z
from isaxc.model.objects import Floats
from isaxc.options import Options
from isaxc.results import Estimate, Result
lazy from isaxc.runtime.estimates.answers import Answers
lazy from isaxc.runtime.estimates.unconverged import keep_unconverged

MARGIN = 1.15  # an error is itself an estimate
MOST_GROWTH = 16  # in one step, since some errors fall faster than the square root of the work
HOPELESS = 3  # times the work that there is time for
LEAST_GROWTH = 1.05


class Excess(NamedTuple):
    """The largest error among the answers, when it is over the one that is wanted."""

    name: str
    error: float
    wanted: float

    @property
    def growth(self) -> float:
        """How many times as much work would be enough."""
        return MARGIN * min(self.error / self.wanted, 1e100) ** 2

    def next_growth(self, seconds_spent: float, seconds_left: float) -> float | None:
        """By how much to multiply the work that took `seconds_spent`, or None if it is no use to go on."""
        affordable = 1 + 0.8 * seconds_left / max(seconds_spent, 1e-9)
        if affordable < LEAST_GROWTH or self.growth > HOPELESS * affordable:
            return None
        return min(self.growth, affordable, MOST_GROWTH)


def excess(
    model: Model,
    options: Options,
    reports: Mapping[str, Estimate],
    log_z: Estimate | None = None,
    marginal_errors: Mapping[str, Floats] | None = None,
) -> Excess | None:
    """`error` covers the reports, and log Z if it was asked for on its own. Without those, it covers the marginals."""
    if not options.error:
        return None
    errors = {f"`{name}`": estimate.error for name, estimate in reports.items()}
    if options.log_z and log_z and not reads_log_z(*model.reports):
        errors["log Z"] = log_z.error
    elif not model.reports:
        errors["a marginal"] = [_largest(each) for each in (marginal_errors or {}).values()]
    error, name = max(((_largest(own), name) for name, own in errors.items()), default=(0, ""))
    return Excess(name, error, options.error) if error > options.error else None


def largest_excess(model: Model, options: Options, found: Iterable[Answers]) -> Excess | None:
    """Among the answers at several betas."""
    each = (excess(model, options, own.reports, own.log_z, own.marginal_errors) for own in found)
    return max(filter(None, each), key=lambda loose: loose.error, default=None)


def excess_of(result: Result, model: Model, options: Options) -> Excess | None:
    return excess(model, options, result.reports, result.log_z, result.marginal_errors)


def held_to_error(result: Result, model: Model, options: Options) -> Result:
    """Every method does what it can within the limits. This refuses an answer that still falls short."""
    if result.refusal or not (found := excess_of(result, model, options)):
        return result
    longer = f"{float(f'{found.growth:.2g}'):,g}"
    message = (
        f"the error of {found.name} is {found.error:.2g}, and {found.wanted:g} would take about {longer} times "
        f"the {result.seconds['run']:.2g} s of this run, which the limits do not allow"
    )
    refusal = Diagnostic(message, None, "raise `time_limit` or `memory_limit`, or ask for a larger `error`")
    kept = replace(result, reports={}, marginals={}, marginal_errors={}, draws={}, log_z=None, energy=None, count=None)
    kept = replace(kept, refusal=refusal, converged=False, exact=False)
    if loose := {name: (own > found.wanted).any(axis=-1) for name, own in result.marginal_errors.items()}:
        keep_unconverged(kept, options, result.marginals, loose)
    return kept


def _largest(errors: Floats | list[float]) -> float:
    """An entry that is not a number has no error to lower."""
    return float(np.nan_to_num(errors, posinf=math.inf).max(initial=0))
