"""The pipeline: a `Model` and its options to a plan, and the plan to a program."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.plan import Budget, ExactPlan, plan_exact
from isaxc.analysis.gibbs import GibbsPlan, plan_sampler
from isaxc.analysis.support import Support, support
from isaxc.analysis.terms import simple_terms
from isaxc.backend.emit import Emitted, emit
from isaxc.diagnostics import InferenceError, UsageError, in_bytes
from isaxc.frontend.observations import with_observations
from isaxc.model import Model, Term
from isaxc.options import Options, read_options

CHEAP_SECONDS = 5.0
DEFAULT_SECONDS = {"infer": 60.0, "optimize": 10.0}


@dataclass(frozen=True)
class Compilation:
    model: Model
    task: str
    options: Options
    plan: GibbsPlan | ExactPlan
    reason: str  # for the method
    started: float
    _emitted: list[Emitted] = field(default_factory=list, repr=False)

    @property
    def emitted(self) -> Emitted:
        if not self._emitted:
            self._emitted.append(emit(self.plan))
        return self._emitted[0]

    def again(self, given: Mapping[str, Any]) -> Compilation:
        """The same plan and program, for another run with options that change neither."""
        _forget_failures(self.model)
        return replace(self, options=_options(self.model, self.task, given), started=time.perf_counter())


def compile_model(model: Model, task: str, given: Mapping[str, Any], device: str = "cpu") -> Compilation:
    started, options = time.perf_counter(), _options(model, task, given)
    _forget_failures(model)
    model = with_observations(model, options.observe or {})
    terms = simple_terms(model)
    restrictions = support(model, terms)
    plan, reason = _exact(model, task, options, terms, restrictions)
    return Compilation(
        model,
        task,
        options,
        plan or plan_sampler(model, terms, restrictions, options.method, options.log_z, device),
        reason,
        started,
    )


def _forget_failures(model: Model) -> None:
    for extern in model.externs:
        extern.failure = None


def _options(model: Model, task: str, given: Mapping[str, Any]) -> Options:
    options = read_options(given, model.run if model.run.task == task else None)
    if task == "fit" or (task == "optimize" and options.method in ("gibbs", "cluster", "tempering")):
        raise UsageError(f"`{task}` cannot be done with the method `{options.method}`", None, "use `infer`, or `exact`")
    return options


def _exact(
    model: Model, task: str, options: Options, terms: Sequence[Term], restrictions: Support
) -> tuple[ExactPlan | None, str]:
    """The exact plan if it is to be used, and why it is or is not."""
    insists = options.method == "exact" or task == "optimize"
    if not insists and (options.method != "auto" or options.sweeps):
        return None, "`sweeps` was given" if options.method == "auto" else "it was asked for"
    limit = options.time_limit or (math.inf if options.method == "exact" else DEFAULT_SECONDS[task])
    # Rules make sampling slow or unsure, so contraction may then take all the time there is.
    seconds = limit if insists or restrictions.rules else min(limit, CHEAP_SECONDS)
    try:
        plan = plan_exact(model, terms, restrictions, Budget(options.memory, seconds))
    except TooLarge as error:
        why = _too_large(error, options)
        if insists:
            hint = (
                "sample it instead, with `--method auto`; or observe some sites, narrow the model, or raise the limit"
            )
            raise InferenceError(f"this model is too large for an exact answer: {why}", None, hint) from None
        return None, f"an exact answer is not cheap: {why}"
    return plan, "it was asked for" if options.method == "exact" else "it is cheap"


def _too_large(error: TooLarge, options: Options) -> str:
    parts = [error.reason] if error.reason else []
    if error.numbers and 8 * error.numbers > options.memory:
        needed = (
            in_bytes(8 * error.numbers) if error.numbers < 1e21 else f"10^{math.log10(8 * error.numbers):.0f} bytes"
        )
        parts.append(f"it would need about {needed} of memory, and the limit is {in_bytes(options.memory)}")
    return "; ".join(parts)
