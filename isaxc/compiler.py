"""The pipeline: a `Model` and its options to a plan, and the plan to a program."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from isaxc.applicable import applicable_options
from isaxc.backend.emit import Emitted, emit
from isaxc.frontend.lowering.observations import given_sites, with_observations
from isaxc.methods import Plan, choose_plan
from isaxc.model import Model
from isaxc.options import Options
from isaxc.stored.resuming import kept_options


@dataclass(frozen=True)
class Compilation:
    model: Model
    task: str
    options: Options
    plan: Plan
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
        return replace(self, options=options_for(self.model, self.task, given), started=time.perf_counter())


def compile_model(model: Model, task: str, given: Mapping[str, Any], device: str = "cpu") -> Compilation:
    started, options = time.perf_counter(), options_for(model, task, given)
    model = with_observations(model, options.observe or {})
    list(given_sites(model, options.init or {}, "init"))  # a mistake in it shows before anything runs
    return Compilation(model, task, options, *choose_plan(model, task, options, device), started)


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
