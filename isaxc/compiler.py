"""The pipeline: a file and its bindings to a `Model`, a plan, and an emitted program."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from isaxc.analysis.gibbs import GibbsPlan, plan_gibbs
from isaxc.backend.emit import Emitted, emit_gibbs
from isaxc.frontend.observations import with_observations
from isaxc.model import Model
from isaxc.options import Options, read_options


@dataclass
class Compilation:
    model: Model
    options: Options
    plan: GibbsPlan
    started: float = field(default_factory=time.perf_counter)

    @cached_property
    def emitted(self) -> Emitted:
        return emit_gibbs(self.plan)


def compile_model(model: Model, task: str, given: Mapping[str, Any], device: str = "cpu") -> Compilation:
    started = time.perf_counter()
    options = read_options(given, model.run if model.run.task == task else None)
    model = with_observations(model, options.observe or {})
    return Compilation(model, options, plan_gibbs(model, device), started)
