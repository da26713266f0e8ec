"""`infer` and `optimize` for each of some examples, as one result with a leading axis over them."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isaxc.analysis.exact.plan import has_only_rules
from isaxc.analysis.terms.simplify import HUGE
from isaxc.batches.evidence import Cases
from isaxc.batches.grouping import Batch
from isaxc.batches.jobs import BatchCompilation, Stack, compile_single
from isaxc.compilation import Compilation, Listener, Runner
from isaxc.diagnostics import MOST_NAMED, InferenceError, ModelError
from isaxc.kernels.common import streams
from isaxc.kernels.exact.counting import ROUNDED_BITS
from isaxc.model.objects import Bools, Floats, Ints, Variable
from isaxc.options import DEFAULT_SECONDS
from isaxc.results import Best, Estimate, Result, padding_value, widened
from isaxc.runtime.batches.joining import BY_SITE, joined, with_leading_axis
from isaxc.runtime.exact.buckets import Buckets
from isaxc.runtime.exact.evidence import MOST_ENTRIES, WANTED, result_of
from isaxc.runtime.scans import run_scan
lazy from isaxc.batches.decoding import Words
lazy from isaxc.runtime.batches.decoding import BatchDecoding
lazy from isaxc.runtime.batches.mapping import mapped_for
lazy from isaxc.runtime.batches.stacks import Stacked
lazy from isaxc.runtime.estimates.precision import compares_fractions
lazy from isaxc.runtime.exact.offsets import LARGEST_TIED

LEAST_SECONDS = 0.05  # for one example's share of the time


class ExampleRun(Runner):
    compilation: BatchCompilation

    def __init__(self, group: Sequence[Compilation], point: int, listener: Listener, stop: Event) -> None:
        super().__init__(group, point, listener, stop)
        compilation, self.task, self.began = self.compilation, self.compilation.task, time.perf_counter()
        self.parts: list[tuple[Ints, Result]] = [
            (np.array([k]), Result.failed({}, e)) for k, e in compilation.errors.items()
        ]
        self.count = len(self.parts) + sum(len(batch) for batch, _ in compilation.jobs)
        self.singles: list[tuple[Batch, int]] = []  # the examples that run on their own, each as a row of its batch
        self.spent, self.is_refused = 0.0, False  # seconds that those have run, and whether one had no answer

    def run(self) -> list[Result]:
        for batch, stack in self.compilation.jobs:
            self.watch.progress(0, "contracting")
            if isinstance(stack, Cases):
                rows = self._eliminate(stack)
            elif isinstance(stack, Words):
                rows = self._decode(stack)
            else:
                # An example on its own checks each draw against the rules that rounding could decide.
                is_checked = stack and self.options.draws and any(map(compares_fractions, stack.plan.support.rules))
                rows = self._contract(batch, stack) if stack and not is_checked else np.arange(len(batch))
            self.singles += [(batch, row) for row in rows.tolist()]
        # Each is a point of a scan, which runs side by side those that cannot fill the cores.
        points = [partial(self._compile, *single) for single in self.singles]
        for _ in run_scan(points, _Collector(self._add), lambda _, error: Result.failed({}, error)):
            pass
        return [self._result()]

    def interrupted(self) -> Result:
        left = np.setdiff1d(np.arange(self.count), [number for numbers, _ in self.parts for number in numbers])
        self.parts += [(left, Result.failed({}, InferenceError("interrupted")))] * bool(len(left))
        return self._result()

    def _result(self) -> Result:
        result = joined(self.parts, self.count)
        result.params = _shared_parameters(self.compilation)
        compiling = sum(part.seconds["compile"] for _, part in self.parts)
        running = max(time.perf_counter() - self.began - compiling, 0)
        result.seconds = {"compile": self.began - self.compilation.started + compiling, "run": running}
        return result

    def _contract(self, batch: Batch, stack: Stack) -> Ints:
        """Gives the rows whose total is huge or not finite. On their own they keep their digits, or say why not."""
        self.options.require_memory(32 * self.options.draws * len(batch) * batch.model.site_count, "draws")
        stacked = Stacked(stack, mapped_for(stack))
        totals, found = stacked.answers("best" if self.task == "optimize" else "marginals")
        is_left = ~(abs(totals) < (HUGE if self.task == "optimize" else LARGEST_TIED))
        counts = self.task == "infer" and has_only_rules(batch.model, batch.model.terms)
        is_left |= counts and totals > ROUNDED_BITS * np.log(2)
        rows = np.flatnonzero(~is_left) if is_left.any() else slice(None)
        if len(own := batch.take(rows)):
            result = _exact_result(own, totals[rows], {name: array[rows] for name, array in found.items()}, self.task)
            result.count = [str(round(each)) for each in np.exp(totals[rows]).tolist()] if counts else None
            if self.options.draws:
                random = streams.generator("exact", self.options.seed, self.point, int(batch.numbers[0]))
                drawn = stacked.draws(
                    random.random((len(batch), stack.plan.network.numbering.count, self.options.draws))
                )
                _add_draws(result, own, {name: array[rows] for name, array in drawn.items()}, self.options.draws)
            self.parts.append((own.numbers, _trimmed(result, own)))
        return self._left(batch, totals, is_left)

    def _eliminate(self, cases: Cases) -> Ints:
        """Gives the rows that are too large for the shared order, or impossible."""
        buckets = Buckets(cases.plan, WANTED[self.task], len(cases.seen), MOST_ENTRIES, self.options.memory)
        found = buckets.answers(cases.seen)
        is_left = ~np.isfinite(found.totals)
        rows = np.flatnonzero(~is_left) if is_left.any() else slice(None)
        if not is_left.all():
            self.parts.append((cases.batch.numbers[rows], result_of(cases.batch.model, cases.plan, found, rows)))
        return self._left(cases.batch, found.totals, is_left)

    def _left(self, batch: Batch, totals: Floats, is_left: Bools) -> Ints:
        if len(unexplained := np.flatnonzero(totals == -np.inf)[MOST_NAMED:]):  # blaming statements takes long
            error = ModelError("no assignment is possible (Z = 0)", None, "run this example on its own to see why")
            self.parts.append((batch.numbers[unexplained], Result.failed({}, error)))
            is_left[unexplained] = False
        return np.flatnonzero(is_left)

    def _decode(self, words: Words) -> Ints:
        """Gives the first few rows that have no legal word. On their own they say why not."""
        numbers, decoding = words.batch.numbers, BatchDecoding(words, self.watch)
        try:
            decoding.run()
        finally:  # so that Ctrl-C keeps the words that are done
            done, rows, result = decoding.answers()
            self.parts += [(numbers[rows], result)] if result else []
        left, late = np.setdiff1d(np.arange(done), rows), numbers[done:]
        unexplained = InferenceError("no legal assignment was found", None, "run this example on its own to see why")
        too_late = InferenceError("the time ran out before its turn", None, "raise `time_limit`")
        for own, error in ((numbers[left[MOST_NAMED:]], unexplained), (late, too_late)):
            self.parts += [(own, Result.failed({}, error))] * bool(len(own))
        return left[:MOST_NAMED]

    def _compile(self, batch: Batch, row: int, device: str) -> Compilation:
        """A search uses all the time that it gets, so each has its share. A sampler stops once it has converged."""
        options, limit = self.options, self.options.time_limit
        if self.task == "optimize" and (limit or not (options.sweeps or options.schedule)):
            limit = max((limit or DEFAULT_SECONDS[self.task]) / len(self.singles), LEAST_SECONDS)
        elif limit:
            if self.is_refused and self.spent > limit:
                raise InferenceError("the time ran out before its turn", None, "raise `time_limit`")
            is_last = batch is self.singles[-1][0] and row == self.singles[-1][1]
            limit = max((limit - self.spent) / (1 if is_last else 2), LEAST_SECONDS)  # one must not starve the rest
        found = compile_single(batch, row, self.task, options, device)
        origin = (*self.compilation.origin, int(batch.numbers[row]))
        return replace(found, options=replace(options, time_limit=limit), origin=origin)

    def _add(self, point: int, result: Result) -> None:
        batch, row = self.singles[point]
        own = batch.take(slice(row, row + 1))
        self.parts.append((own.numbers, _trimmed(with_leading_axis(result), own)))
        self.spent, self.is_refused = self.spent + result.seconds["run"], self.is_refused or bool(result.refusal)
        self.watch.progress((point + 1) / len(self.singles), f"example {point + 1:,} of {len(self.singles):,}")


@dataclass
class _Collector(Listener):
    """Unlike a loop over a scan's results, it also hears of those that finish after Ctrl-C."""

    add: Callable[[int, Result], None]

    def finished(self, point: int, result: Result) -> None:
        self.add(point, result)


def _shared_parameters(compilation: BatchCompilation) -> dict[str, float]:
    models = [batch.model for batch, _ in compilation.jobs]
    return {
        name: value
        for name, value in models[0].parameters.items()
        if name not in (compilation.options.examples or {}) and all(each.parameters[name] == value for each in models)
    }


def _exact_result(batch: Batch, totals: Floats, found: Mapping[str, NDArray[Any]], task: str) -> Result:
    model = batch.model
    result = Result.of(model, "exact", exact=True, converged=True)
    if task == "optimize":
        state = {v.name: widened(found[v.name]) if v.name in found else _values(v, batch) for v in model.variables}
        result.best = Best(model.objective_sign * totals + 0.0, True, state)
    else:
        result.log_z = Estimate.exactly(totals)
        result.marginals = {
            v.name: found[v.name] if v.name in found else (batch.seen[v][..., None] == v.domain.numbers).astype(float)
            for v in model.variables
        }
    return result


def _add_draws(result: Result, batch: Batch, drawn: Mapping[str, NDArray[Any]], count: int) -> None:
    for v in batch.model.variables:
        draws = widened(drawn[v.name]) if v.name in drawn else _values(v, batch)[:, None].repeat(count, axis=1)
        result.draws[v.name], result.final[v.name] = draws[:, None], draws[:, -1:].copy()


def _values(variable: Variable, batch: Batch) -> NDArray[Any]:
    values = np.nan_to_num(batch.seen[variable])
    return values.astype(np.int64) if (variable.domain.numbers % 1 == 0).all() else values


def _trimmed(result: Result, batch: Batch) -> Result:
    """With padding past the end of each example."""

    def trim(arrays: Mapping[str, NDArray[Any]], by_value: bool) -> dict[str, NDArray[Any]]:
        found = dict(arrays)
        for variable in (v for v, axes in batch.ragged.items() if axes and v.name in arrays):
            array, past = np.require(arrays[variable.name], requirements="W"), batch.past_end(variable)
            if by_value:
                array[past] = np.nan
            else:
                past = np.expand_dims(past, tuple(range(1, 1 + array.ndim - past.ndim)))
                array = array.astype(np.result_type(array, np.min_scalar_type(padding_value(variable))), copy=False)
                np.copyto(array, padding_value(variable), where=past)
            found[variable.name] = array
        return found

    result.best = result.best and replace(result.best, state=trim(result.best.state, False))
    result.top = [replace(each, state=trim(each.state, False)) for each in result.top]
    for group in BY_SITE:
        setattr(result, group, trim(getattr(result, group), "marginal" in group))
    return result
