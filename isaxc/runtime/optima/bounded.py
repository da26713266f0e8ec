"""Gives a bound to the results of methods that have none of their own."""

import math
from dataclasses import replace

from isaxc.analysis.terms.simplify import simple_terms
from isaxc.model import Model
from isaxc.results import Result
lazy from isaxc.analysis.optima.ceiling import ceiling


def with_bound(result: Result, model: Model) -> Result:
    if not result.best or result.best.bound is not None:
        return result
    sign = model.objective_sign
    most = max(ceiling(simple_terms(model)), math.nextafter(sign * result.best.objective, math.inf))
    return replace(result, best=replace(result.best, bound=0.0 + sign * most))
