"""The pipeline, once a file is a `Model`: settle the options, normalise, choose a method, and plan. The program is
emitted from the plan when it is first asked for.
"""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from isaxc.analysis.exact.effort import planning
from isaxc.analysis.problem import Problem, Unsuitable, normalise
from isaxc.applicable import applicable_options, candidates, unsuited_option
from isaxc.compilation import Compilation, Method
from isaxc.frontend.lowering.observations import given_sites, with_observations
from isaxc.methods import EXACT
from isaxc.model import Model
from isaxc.model.gathering import with_gathered_variables
from isaxc.options import Options
from isaxc.stored.resuming import kept_options, require_resumable


def compile_model(model: Model, task: str, given: Mapping[str, Any], device: str = "cpu") -> Compilation:
    options = options_for(model, task, given)
    model = with_observations(model, options.observe or {})
    list(given_sites(model, options.init or {}, "init"))  # a mistake in it shows before anything runs
    if not (model.externs or options.method == "cross"):  # trains and probes are stored in the declared order
        model = with_gathered_variables(model)
    return choose_method(model, task, options, device)


def choose_method(model: Model, task: str, options: Options, device: str) -> Compilation:
    started = time.perf_counter()
    compilation = _first_suitable(normalise(model, task, options, device), *candidates(task, options), started)
    if options.resume:
        require_resumable(options.resume, task, is_exact=compilation.method is EXACT)
    return compilation


def _first_suitable(problem: Problem, methods: Sequence[Method[Any]], reason: str, started: float) -> Compilation:
    """The `reason` that it gives is why the first of all methods was passed over."""
    with planning(problem.time_limit):
        for tried, method in enumerate(methods, 1):
            try:
                plan = method.plan(problem)
            except Unsuitable as why:
                reason = reason or str(why)
                continue
            rest = methods[tried:] if method.may_fail else ()
            fallback = partial(_first_suitable, problem, rest, reason, started) if rest else None
            return Compilation(
                problem.model, problem.task, problem.options, method, plan, reason or "it is cheap", started, fallback
            )
    raise unsuited_option(problem.task, problem.options)


def options_for(model: Model, task: str, given: Mapping[str, Any]) -> Options:
    """The options of a new run, in which the model's externs have not failed yet."""
    for extern in model.externs:
        extern.failure = None
    run = model.run if model.run.task == task else None
    options = applicable_options(task, given, run)
    if options.resume and task == "infer":
        stated = {name: value for name, value in given.items() if value is not None}
        return applicable_options(task, kept_options(options.resume) | stated, run)
    return options
