"""Large log weights in a contraction. Where likely assignments have them, they swamp the small ones."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from isaxc.analysis.exact.plan import ExactPlan
from isaxc.analysis.terms.simplify import LARGE
from isaxc.diagnostics import InferenceError
from isaxc.kernels.exact.contraction import Factors, tempered
from isaxc.model import Term
from isaxc.model.algebra import minus, op
from isaxc.model.bounds import bounds
from isaxc.model.evaluate import tabulate_fully
from isaxc.model.expr import Const, Lookup
from isaxc.model.objects import Floats, Input
from isaxc.runtime.exact.kernels import Kernel, contracting_in_float64
lazy from isaxc.runtime.violated import _fixed

LARGEST_TIED = 2.0**28  # log weights that cancel at this size leave seven decimals
SHARPEST = 2.0**40  # at this size, rounding cannot yet hide a tie


def may_swamp(factors: Factors, total: float, limit: float) -> bool:
    """A large penalty is harmless if the total shows that likely assignments do not pay it."""
    if abs(float(factors.constant)) > limit or max(np.max(np.asarray(part), initial=0) for part in factors) > limit:
        return True
    return abs(total) > limit and bool(_sizes(factors).max() > limit)


def relative_to(best: Mapping[str, Any], plan: ExactPlan, beta: float) -> tuple[tuple[Term, ...], float]:
    """The terms, each large one less its value at one assignment, and the sum of what was taken out."""
    inputs = {v.name: Input(v.name, np.asarray(best[v.name], float).reshape(v.shape)) for v in plan.model.variables}
    terms, offsets = [], []
    for term in plan.terms:
        if not (term.hard or beta * bounds(term.body).magnitude <= LARGE):
            values = tabulate_fully(_fixed(inputs, op("where", term.mask, term.body, 0)), term.axes)
            if beta * abs(values).max(initial=0) > LARGE:
                offsets += values.ravel().tolist()
                own = (
                    Lookup(Input("at_best", np.array(values)), term.axes)
                    if np.ptp(values)
                    else Const(float(values.flat[0]))
                )
                terms += [replace(term, body=minus(term.body, own))] * term.body.random
                continue
        terms.append(term)
    return tuple(terms), math.fsum(offsets)


def require_no_large_ties(kernel: Kernel, factors: Factors, plan: ExactPlan, optimizing: bool) -> None:
    """Assignments may tie although they differ in large terms. No offset then leaves the small ones their digits."""
    sizes = _sizes(factors)
    limit = max(LARGEST_TIED, 2**48 * sizes[sizes > 0].min(initial=math.inf) if optimizing else 0)
    if (largest := float(sizes.max())) <= limit:
        return
    for scale in {1, min(1, SHARPEST / largest)}:
        with contracting_in_float64(kernel, tempered(factors, scale)) as ready:
            beliefs = kernel.beliefs(ready, with_tables=True)
        assert beliefs.tables is not None
        uses = np.concatenate([np.ravel(beliefs.sites), np.ravel(beliefs.tables)])
        if (tied := sizes[(uses > 1e-12) & (sizes > max(limit, LARGEST_TIED / scale))]).size:
            soft = (term for term in plan.terms if term.body.random and not term.hard)
            span = max(soft, key=lambda term: np.nan_to_num(bounds(term.body).magnitude, posinf=0)).span
            message = (
                f"float64 cannot weigh the best assignments against each other: they trade terms of {tied.max():.3g}"
            )
            raise InferenceError(message, span, "state a hard rule with `require`, or lower the large numbers or beta")


def _sizes(factors: Factors) -> Floats:
    logs: Floats = np.concatenate([np.ravel(factors.sites), np.ravel(factors.tables)])
    return np.abs(np.nan_to_num(logs, neginf=0))
