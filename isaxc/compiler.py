"""The pipeline, once a file is a `Model`: settle the options, normalise, choose a method, and plan. The program is
emitted from the plan when it is first asked for.
"""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from isaxc.analysis.exact.effort import planning
from isaxc.analysis.problem import Problem, Unsuitable, normalise
from isaxc.applicable import applicable_options, candidates, unsuited_option
from isaxc.compilation import Compilation, Method
from isaxc.diagnostics import InferenceError, UsageError
from isaxc.frontend.lowering.observations import given_sites, with_likelihoods, with_observations
from isaxc.limits import LimitError
from isaxc.methods import METHODS
from isaxc.model import Model
from isaxc.model.gathering import with_gathered_variables
from isaxc.model.log_z import reads_log_z, with_log_z
from isaxc.options import Options
lazy from isaxc.stored.resuming import kept_options, require_resumable

LAST_RESORT_EFFORT = 3  # times the usual allowance for planning


def compile_model(
    model: Model,
    task: str,
    given: Mapping[str, Any],
    device: str = "cpu",
    is_embedded: bool = False,
    first: Method[Any] | None = None,
) -> Compilation:
    options = options_for(model, task, given)
    model = with_likelihoods(with_observations(model, options.observe or {}), options.likelihood or {})
    list(given_sites(model, options.init or {}, "init"))  # a mistake in it shows before anything runs
    if not (model.externs or options.method == "cross"):  # trains and probes are stored in the declared order
        model = with_gathered_variables(model)
    return choose_method(model, task, options, device, is_embedded, first)


def choose_method(
    model: Model, task: str, options: Options, device: str, is_embedded: bool = False, first: Method[Any] | None = None
) -> Compilation:
    """The methods before `first` count as passed over."""
    model = model if task == "infer" else with_log_z(model, math.nan)
    methods, reason = candidates(task, options)
    methods = [method for method in methods if method.embeds or not is_embedded] or methods
    problem = replace(normalise(model, task, options, device), is_embedded=is_embedded)
    passed = methods.index(first) if first in methods else 0
    compilation = _Choice(problem, methods[passed:], reason, methods[:passed]).first_suitable()
    if not compilation:
        raise unsuited_option(task, options)
    if options.resume:
        require_resumable(options.resume, task, is_exact=compilation.method.name == "exact")
    return compilation


@dataclass(frozen=True)
class _Choice:
    """The methods that are left to try, and why the first of all methods was passed over."""

    problem: Problem
    methods: Sequence[Method[Any]]
    reason: str
    passed: Sequence[Method[Any]] = ()  # those that were found unsuitable

    def first_suitable(self, has_refused: bool = False) -> Compilation | None:
        """In the order of the table and, once a method has refused, also among those that were passed over."""
        choice, started, refusal = self, time.perf_counter(), None
        with planning(self.problem.time_limit):
            while choice.methods:
                method, choice = choice.methods[0], replace(choice, methods=choice.methods[1:])
                try:
                    return choice._compiled(self.problem, method, started)
                except Unsuitable as why:
                    choice = replace(choice, reason=choice.reason or str(why), passed=(*choice.passed, method))
                except (InferenceError, LimitError) as error:
                    if not (method.may_fail and self.problem.options.method == "auto"):
                        raise
                    choice, refusal = choice._without(method), refusal or error
        found = choice._last_resort() if has_refused or refusal else None
        if refusal and not (found or has_refused):
            raise refusal
        return found

    def after_refusal(self, time_limit: float | None, called_for: str | None) -> Compilation | None:
        methods = [METHODS[called_for], *self.methods] if called_for else self.methods
        problem = _with_options(self.problem, time_limit=time_limit)
        return replace(self, problem=problem, methods=methods).first_suitable(True)

    def _last_resort(self) -> Compilation | None:
        """Each method is planned as if it had been named, and planning may take longer."""
        choice, started, limit = self, time.perf_counter(), self.problem.time_limit
        with planning(LAST_RESORT_EFFORT * limit):
            while choice.passed and not self.problem.options.resume:
                method, choice = choice.passed[0], replace(choice, passed=choice.passed[1:])
                with suppress(Unsuitable, InferenceError, LimitError, UsageError):
                    named = _with_options(self.problem, method=method.name, time_limit=limit)
                    return replace(choice._compiled(named, method, started), is_last_resort=True)
        return None

    def _compiled(self, problem: Problem, method: Method[Any], started: float) -> Compilation:
        plan, left, reason = method.plan(problem), self._without(method), self.reason or "it is cheap"
        has_next = left.methods or left.passed or method.hands_over
        goes_on = method.may_fail and self.problem.options.method == "auto" and has_next
        fallback = left.after_refusal if goes_on else None
        return Compilation(problem.model, problem.task, problem.options, method, plan, reason, started, fallback)

    def _without(self, refused: Method[Any]) -> _Choice:
        methods, passed = ([each for each in own if each.name != refused.name] for own in (self.methods, self.passed))
        return replace(self, methods=methods, passed=passed)


def _with_options(problem: Problem, **changes: Any) -> Problem:
    return replace(problem, options=replace(problem.options, **changes))


def options_for(model: Model, task: str, given: Mapping[str, Any]) -> Options:
    """The options of a new run, in which the model's externs have not failed yet."""
    for extern in model.externs:
        extern.failure = None
    run = model.run if model.run.task == task else None
    options = applicable_options(task, given, run)
    if options.resume and task == "infer":
        stated = {name: value for name, value in given.items() if value is not None}
        options = applicable_options(task, kept_options(options.resume) | stated, run)
    return replace(options, log_z=True) if task == "infer" and reads_log_z(*model.reports) else options
