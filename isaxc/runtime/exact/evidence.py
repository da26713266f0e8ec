"""Exact answers under new evidence, from a plan that was made without any."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from isaxc.analysis.exact.evidence import EvidencePlan, is_moderate, plan_for_evidence, tempered_logs
from isaxc.analysis.messages.tables import Factors
from isaxc.analysis.terms.support import impossible
from isaxc.diagnostics import Span
from isaxc.frontend.lowering.observations import given_likelihoods, given_sites
from isaxc.model import Model
from isaxc.model.objects import Ints, Variable
from isaxc.options import Options
from isaxc.results import Best, Estimate, Result
from isaxc.runtime.exact.buckets import Answers, Buckets

MOST_ENTRIES = 2**26  # of one case; past this, a plan for its own evidence may well be quicker
LIKELY_QUERIES = 100
WANTED = {"infer": "marginals", "optimize": "best"}


@dataclass(frozen=True)
class Queries:
    """A model that is asked the same task again and again."""

    model: Model
    task: str
    plan: EvidencePlan
    _kept: dict[object, Buckets] = field(default_factory=dict)  # for the next query, unless a thread is using it

    @staticmethod
    def of(model: Model, task: str) -> Queries | None:
        plan = plan_for_evidence(model, task, {}, LIKELY_QUERIES)
        return Queries(model, task, plan) if plan else None

    def answer(self, options: Options) -> Result | None:
        """None if this evidence needs a plan of its own, if only to say what is wrong with it."""
        started, plan, seen = time.perf_counter(), self.plan, self.plan.observed.copy()
        given = dict(zip(options.observe or {}, given_sites(self.model, options.observe or {}, "observe"), strict=True))
        for variable, positions in given.values():
            if not observe(seen[plan.numbering.rows(variable)], positions.ravel()):
                return None
        if fields := list(map(self._field, given_likelihoods(self.model, options.likelihood or {}))):
            if not all(is_moderate(each.logs) for each in fields):
                return None
            plan = plan.with_tables(fields)
        key = options.memory, *(options.likelihood or ())
        buckets = self._kept.pop(key, None) or Buckets(plan, WANTED[self.task], 1, MOST_ENTRIES, options.memory)
        if fields:
            buckets.set_logs(plan.logs)
        found = buckets.answers(seen[None])
        # A statement of the model may have a part in it, which only its own plan can tell.
        is_blamed = found.totals[0] == -math.inf and not (self.model.statements or fields)
        suspects = self._conflict(buckets, given) if is_blamed else []
        self._kept.clear()
        self._kept[key] = buckets
        if suspects:
            raise impossible((Span.of_text(f"observe {each}") for each in suspects), "this evidence has probability 0")
        if not math.isfinite(found.totals[0]):
            return None
        result = result_of(self.model, plan, found, 0)
        result.seconds = {"compile": 0.0, "run": time.perf_counter() - started}
        return result

    def _field(self, likelihood: tuple[Variable, np.ndarray]) -> Factors:
        variable, logs = likelihood
        logs = tempered_logs(logs.reshape(variable.size, -1), self.model.beta if self.task == "infer" else 1)
        rows = np.arange(variable.size)
        return Factors(self.plan.numbering.first[variable] + rows[None], rows, logs)

    def _conflict(self, buckets: Buckets, given: Mapping[str, tuple[Variable, Ints]]) -> list[str]:
        """Observations that cannot occur together, from which none can be dropped."""
        plan = self.plan

        def is_impossible(targets: list[str]) -> bool:
            seen = plan.observed.copy()
            for variable, positions in map(given.__getitem__, targets):
                observe(seen[plan.numbering.rows(variable)], positions.ravel())
            return bool(buckets.answers(seen[None]).totals[0] == -math.inf)

        suspects, count = list(given), len(given)
        while count:
            for start in reversed(range(0, len(suspects), count)):
                if is_impossible(rest := suspects[:start] + suspects[start + count :]):
                    suspects = rest
            count //= 2
        return suspects


def observe(seen: Ints, positions: Ints) -> bool:
    """Adds to the positions that are seen, and says whether they agree."""
    np.copyto(seen, positions, where=seen < 0)
    return not ((positions >= 0) & (positions != seen)).any()


def result_of(model: Model, plan: EvidencePlan, found: Answers, rows: int | slice | Ints) -> Result:
    """Of one case, or with a leading axis over some."""
    result, totals, start = Result.of(model, "exact", exact=True, converged=True), found.totals[rows], 0
    if not found.marginals.shape[1]:
        positions, state = found.positions[rows], {}
        for variable in model.variables:
            own, numbers = positions[..., plan.numbering.rows(variable)], variable.domain.numbers
            values = numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers
            state[variable.name] = values[own].reshape((*totals.shape, *variable.shape))
        objective = model.objective_sign * totals + 0.0
        result.best = Best(objective if totals.ndim else float(objective), True, state)
        return result
    marginals, result.log_z = found.marginals[rows], Estimate.exactly(np.asarray(totals))
    for variable in model.variables:
        size = variable.domain.size
        shares = marginals[..., start : (start := start + variable.size * size)]
        result.marginals[variable.name] = shares.reshape((*totals.shape, *variable.shape, size))
    return result
