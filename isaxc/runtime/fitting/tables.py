"""`fit` for a Bayesian network from a file: counting, or EM where cells are missing. All tables lie end to end."""

import math
import time
from collections.abc import Iterator, Sequence
from threading import Event

import numpy as np

from isaxc.analysis.fitting.coordinates import LEAST_CHANCE, Values
from isaxc.batches.tables import TablesCompilation, TablesPlan
from isaxc.compilation import Compilation, Listener, Runner
from isaxc.diagnostics import InferenceError, plural
from isaxc.kernels.common import streams
from isaxc.model.objects import Floats
from isaxc.results import Result
from isaxc.runtime.exact.buckets import Buckets
from isaxc.runtime.fitting.em import CLIMBING_SECONDS, GO_ON, SAVE_SECONDS, Em, Step

MOST_ENTRIES = 2**28  # of one example
SOFTENING = 0.01  # the share of a uniform table in a start that would make some example impossible
HIDDEN_STARTS = 4


class TableEm(Em):
    def __init__(self, plan: TablesPlan, prior: float, memory: int, is_plain: bool) -> None:
        self.plan, self.prior, self.has_hidden, self.is_plain = plan, prior, plan.has_gaps, is_plain
        self.buckets = Buckets(plan.evidence, "uses", len(plan.seen), MOST_ENTRIES, memory) if plan.has_gaps else None
        self.widths = np.concatenate([np.full(t.logs[..., 0].size, t.logs.shape[-1]) for t in plan.tables])
        self.row_starts = np.cumsum(self.widths) - self.widths
        self.total = plan.weights.sum()

    def row_sums(self, cells: Floats) -> Floats:
        """For each cell."""
        return np.repeat(np.add.reduceat(cells, self.row_starts), self.widths)

    def normalised(self, cells: Floats, otherwise: Floats | float = 0.0) -> Floats:
        return np.where((sums := self.row_sums(cells)) > 0, cells / sums, otherwise)

    def expected(self, learned: Values) -> Step:
        logs = np.log(learned["tables"])
        if self.buckets:
            self.buckets.set_logs(logs)
            totals, counts = self.buckets.uses(self.plan.seen, self.plan.weights)
            if np.isnan(totals).any():
                number = self.plan.numbers[np.isnan(totals)].min()
                message = f"in example {number}: too many nodes are missing to sum over them exactly"
                raise InferenceError(
                    message, None, "leave out the examples with the most gaps, or raise `memory_limit`"
                )
            total = totals @ self.plan.weights
        else:
            counts = self._counts()
            total = counts[counts > 0] @ logs[counts > 0]
        objective = (total + (self.prior * logs.sum() if self.prior else 0)) / self.total
        return Step(learned, float(total / self.total), float(objective), "EM is still gaining", {"counts": counts})

    def maximised(self, step: Step, is_checked: bool = True) -> Values:
        """A row that no example reaches keeps its values. EM could never raise a 0 again, so it makes no new one."""
        assert step.statistics
        before = step.learned["tables"]
        found = self.normalised(step.statistics["counts"] + self.prior, before)
        return {"tables": np.where(before > 0, np.maximum(found, LEAST_CHANCE * self.has_hidden), found)}

    def _counts(self) -> Floats:
        first, seen, parts = self.plan.evidence.numbering.first, self.plan.seen, []
        for table in self.plan.tables:
            cells = np.ravel_multi_index([seen[:, first[node]] for node in table.nodes], table.logs.shape)
            parts.append(np.bincount(cells, self.plan.weights, table.logs.size))
        return np.concatenate(parts, dtype=float)


class TableFitter(Runner):
    compilation: TablesCompilation

    def __init__(self, group: Sequence[Compilation], point: int, listener: Listener, stop: Event) -> None:
        super().__init__(group, point, listener, stop)
        self.plan, options = self.compilation.plan, self.options
        self.em = TableEm(self.plan, options.prior, options.memory, is_plain=bool(options.steps))
        self.random = streams.generator("fit", options.seed, point)
        self.given = np.concatenate([table.chances for table in self.plan.tables], axis=None)
        self.best, self.curve = Step({"tables": self.given}, -math.inf, -math.inf, "no step was taken"), list[float]()
        self.notes, self.began = list[str](), time.perf_counter()
        self.limit = options.time_limit or (math.inf if options.steps else CLIMBING_SECONDS)

    def run(self) -> list[Result]:
        with np.errstate(all="ignore"):
            if not self.plan.has_gaps:
                self.best = self.em.expected(self.em.maximised(self.em.expected(self.best.learned)))._replace(
                    doubt=None
                )
            for start in self._starts() if self.plan.has_gaps else ():
                if not self._climb(start):
                    break
        steps, why = plural(len(self.curve), "step"), self.best.doubt
        if why and len(self.curve) != self.options.steps:
            hint = f"give `steps` or a longer `time_limit`; {GO_ON}"
            return [self._result(InferenceError(f"the time ran out after {steps}: {why}", None, hint))]
        return [self._result(None)]

    def interrupted(self) -> Result:
        return self._result(InferenceError(f"interrupted after {plural(len(self.curve), 'step')}", None, GO_ON))

    def _starts(self) -> Iterator[Floats]:
        """The file's own tables, and then random ones."""
        start, em, first = self.given, self.em, self.plan.evidence.numbering.first
        if em.expected({"tables": start}).objective == -math.inf:
            start = (1 - SOFTENING) * start + SOFTENING / np.repeat(em.widths, em.widths)
            start = em.normalised(start)
            self.notes += ["the zeros of the tables make some example impossible, so they were not kept"] * (
                not em.prior
            )
        is_hidden = (self.plan.seen < 0).all(axis=0)
        # EM cannot tell the states of a hidden node apart while its children's tables do not.
        is_saddle = any(
            is_hidden[first[parent]] and not np.ptp(table.chances, axis=axis).any()
            for table in self.plan.tables
            for axis, parent in enumerate(table.nodes[:-1])
        )
        for k in range(self.options.starts or (HIDDEN_STARTS if is_saddle and not self.options.steps else 1)):
            yield em.normalised((start > 0) * self.random.gamma(2, size=len(start))) if k or is_saddle else start

    def _climb(self, start: Floats) -> bool:
        """Keeps its end if that is the best so far, and says whether there is time for another start."""
        curve, saved_at, steps = list[float](), time.perf_counter(), self.options.steps
        before, last = self.best, None
        for step in self.em.steps_of_em({"tables": start}):
            if last and step.learned is not last.learned:
                curve.append(step.log_probability)
            last, spent = step, time.perf_counter() - self.began
            if not before.statistics or step.objective > before.objective:
                self.best, self.curve = step, curve
            self.watch.progress(len(curve) / steps if steps else spent / self.limit, f"step {len(curve):,}")
            if time.perf_counter() > saved_at + SAVE_SECONDS:
                self.listener.improved(self.point, self.interrupted())
                saved_at = time.perf_counter()
            if len(curve) == steps or spent > self.limit:
                break
        return time.perf_counter() - self.began < self.limit

    def _result(self, refusal: InferenceError | None) -> Result:
        best, result = self.best, Result.of(self.model, "em", exact=not refusal)
        parts = np.split(best.learned["tables"], self.plan.evidence.row_starts[1:-1])
        tables = zip(self.plan.tables, parts, strict=True)
        result.learned = {table.name: part.reshape(table.logs.shape) for table, part in tables}
        result.refusal = refusal.diagnostics[0] if refusal else None
        result.converged = not (best.doubt or refusal)
        result.notes = self.notes + [best.doubt or ""] * bool(best.doubt and not refusal) + self._unreached()
        result.trace["log_probability"] = np.array(self.curve or [best.log_probability])
        result.seconds = {"compile": self.began - self.compilation.started, "run": time.perf_counter() - self.began}
        return result

    def _unreached(self) -> list[str]:
        if self.options.prior or not self.best.statistics:
            return []
        is_unreached = np.add.reduceat(self.best.statistics["counts"], self.em.row_starts) == 0
        if not (count := int(is_unreached.sum())):
            return []
        return [f"no example reaches {plural(count, 'row')} of the tables, so they keep the values that they had"]
