"""New observations as a mask on the weights of one contraction, for models with automata or reports."""

import math
import time
from dataclasses import replace
from functools import cached_property
from threading import Event
from typing import Any

import numpy as np

from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.plan import plan_within
from isaxc.analysis.problem import normalise
from isaxc.compilation import Compilation, Listener, Method
from isaxc.diagnostics import ModelError
from isaxc.frontend.lowering.observations import given_sites
from isaxc.kernels.exact.contraction import Factors
from isaxc.model import Model, Report
from isaxc.model.gathering import with_gathered_variables
from isaxc.options import Options
from isaxc.results import Estimate, Result
from isaxc.runtime.exact.contractor import Contractor

MOST_SECONDS = 0.25  # of one contraction; past this, a plan that the observations have narrowed may well be quicker


class MaskedQueries:
    def __init__(self, model: Model, exact: Method[Any]) -> None:
        self.model, self.exact, self.was_asked = model, exact, False

    def answer(self, options: Options) -> Result | None:
        """None if these observations need a plan of their own. The first always do, as there may be no others."""
        was_asked, self.was_asked = self.was_asked, True
        if not was_asked or options.likelihood or options.memory_limit or not (compilation := self._unobserved):
            return None
        runner = _Masked([replace(compilation, options=options, started=time.perf_counter())], 0, Listener(), Event())
        runner.allowed = allowed = runner.allowed.copy()
        for variable, positions in given_sites(self.model, options.observe or {}, "observe"):
            start, seen = self._first_sites[variable.name], positions.reshape(-1, 1)
            allowed[start : start + variable.size] &= (seen < 0) | (seen == np.arange(allowed.shape[1]))
        try:
            (result,) = runner.run()
        except _NeedsOwnPlan:
            return None
        return None if result.refusal else result.as_declared(compilation.model)

    @cached_property
    def _unobserved(self) -> Compilation | None:
        """It is planned as if embedded, so that no site is dropped as barren."""
        if self.model.externs:
            return None
        try:
            problem = normalise(with_gathered_variables(self.model), "infer", Options(), "cpu")
            plan = plan_within(replace(problem, is_embedded=True), MOST_SECONDS)
        except TooLarge, ModelError:
            return None
        return None if plan.network.given else Compilation(problem.model, "infer", Options(), self.exact, plan, "", 0.0)

    @cached_property
    def _first_sites(self) -> dict[str, int]:
        assert self._unobserved
        first = self._unobserved.plan.network.numbering.first
        return {part.name: start + k for own, start in first.items() for k, part in enumerate(own.parts or (own,))}


class _NeedsOwnPlan(Exception):
    pass


class _Masked(Contractor):
    """Whatever plans again, blames statements or draws at random is left to a model that has the observations."""

    def _weights(self) -> Factors:
        factors = super()._weights()
        return factors._replace(sites=np.where(self.allowed, factors.sites, -np.inf))

    def _require_defined(self, total: float) -> None:
        if not math.isfinite(total):
            raise _NeedsOwnPlan

    def _about_best(self, factors: Factors) -> Factors:
        raise _NeedsOwnPlan

    def _drawn_reports(self, reports: list[Report], factors: Factors) -> dict[str, Estimate]:
        raise _NeedsOwnPlan
