"""The points of a scan, run side by side where one point cannot fill the cores."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import batched, chain
from threading import Event

import numpy as np

from isaxc.compilation import FALLBACK, Compilation, Listener, Runner
from isaxc.diagnostics import InferenceError, IsaxcError, refusing_out_of_memory
from isaxc.results import Result
from isaxc.runtime.chains import hosts
from isaxc.runtime.chains.shards import CALL_SECONDS, device_kind, place_count, shard_count
from isaxc.runtime.estimates.wanted import held_to_error
lazy from isaxc.batches.jobs import BatchCompilation
lazy from isaxc.batches.learning import FitCompilation
lazy from isaxc.runtime.batches.examples import ExampleRun
lazy from isaxc.runtime.fitting.fitter import Fitter
lazy from isaxc.runtime.fitting.tables import TableFitter
lazy from isaxc.runtime.optima.bounded import with_bound
lazy from isaxc.runtime.top import with_top
lazy from isaxc.stored.resuming import require_run

MOST_SHARING = 256  # points that are compiled ahead, to see which can share a run
SAMPLES_PER_PLACE = 2  # a short run spends much of its time in Python, which only one thread can run at once
LEAST_SHARE_LEFT = 0.1  # of a time limit, for which another method is worth trying


type Point = Callable[[str], Compilation]
type Groups = list[tuple[list[int], list[Compilation]]]  # the points of each run
type Failed = Callable[[int, IsaxcError], Result]  # the result of a point that ended in an error


def run_scan(
    points: Sequence[Point], listener: Listener, failed: Failed, sample_size: int | None = None
) -> Generator[Result]:
    """The results in order. An error at one point does not stop the others. On Ctrl-C, those under way still report.

    With a `sample_size`, each stretch of so many points is a sample of an average, and no run is shared between two.
    """
    stretches = batched(enumerate(points), sample_size or len(points) or 1, strict=False)
    room = place_count() * (SAMPLES_PER_PLACE if sample_size else 1)
    with ThreadPoolExecutor(room) as pool:
        scan = _Scan(listener, failed, pool, room)
        try:
            for numbers, group in chain.from_iterable(map(scan.groups, stretches)):
                hosts.require_alive()
                yield from scan.start(numbers, group)
            yield from scan.collect(0)
        except KeyboardInterrupt, GeneratorExit:
            scan.stop.set()
            raise
        finally:
            try:
                while scan.running and not scan.running[0][1].exception():
                    list(scan.collect(len(scan.running) - 1))
                list(scan.collect(len(scan.running)))
            finally:
                scan.stop.set()


class _Scan:
    def __init__(self, listener: Listener, failed: Failed, pool: ThreadPoolExecutor, room: int) -> None:
        self.listener, self.failed, self.pool, self.room, self.stop = listener, failed, pool, room, Event()
        self.running: deque[tuple[list[int], Future[list[Result]], list[Compilation]]] = deque()
        self.waiting: dict[int, Result] = {}
        self.planning: dict[int, float] = {}  # seconds
        self.refused: dict[int, list[Result]] = defaultdict(list)  # by the methods that were tried first
        self.reported, self.compiled_until = 0, 0.0

    def groups(self, points: Sequence[tuple[int, Point]]) -> Iterator[tuple[list[int], list[Compilation]]]:
        """Each point is compiled when its turn comes. Those that differ only in beta may share a run."""
        groups: Groups = []
        for number, point in points:
            began = time.perf_counter()
            try:
                with refusing_out_of_memory():
                    compilation = point(device_kind())
                    compilation = replace(compilation, origin=compilation.origin or (number,))
                    if compilation.method.runs_program:
                        compilation.emitted  # noqa: B018
            except IsaxcError as error:
                self.waiting[number] = self.failed(number, error)
                continue
            self.planning[number] = time.perf_counter() - began
            if compilation.options.resume and len(self.planning) == 1:
                require_run(compilation.options.resume)
            if not groups and (not _shares_betas(compilation) or len(points) > MOST_SHARING):
                yield [number], [compilation]
            else:
                _add_to(groups, number, compilation)
        yield from groups

    def start(self, numbers: list[int], group: list[Compilation]) -> Iterator[Result]:
        """Yields the results that finish until there is room for the next group."""
        point, room, kind = numbers[0], self.room, _runner(group[0])
        self.listener.compiled(point, group[0])
        if not kind.shares_cores:
            yield from self.collect(0)  # so that the limit on memory holds
        group = [replace(each, started=time.perf_counter()) for each in group]
        try:
            with refusing_out_of_memory():
                runner = kind(group, point, self.listener, self.stop)
        except IsaxcError as error:
            yield from self._conclude(numbers, [self.failed(number, error) for number in numbers], group)
        else:
            if kind.watches:
                self.running.append((numbers, self.pool.submit(self._attempt, numbers, runner), group))
                room //= shard_count(runner.chains, room)
            else:
                yield from self._conclude(numbers, self._attempt(numbers, runner), group)
        yield from self.collect(max(room - 1, 0) if kind.shares_cores else 0)

    def collect(self, at_most: int) -> Iterator[Result]:
        while self.reported in self.waiting or len(self.running) > at_most:
            if self.reported in self.waiting:
                self.listener.finished(self.reported, self.waiting[self.reported])
                self.reported += 1
                yield self.waiting.pop(self.reported - 1)
            else:
                numbers, future, group = self.running[0]
                while not future.done():  # a signal that reaches another thread does not wake this one
                    wait([future], CALL_SECONDS)
                results = future.result()
                self.running.popleft()
                yield from self._conclude(numbers, results, group)

    def _attempt(self, numbers: list[int], runner: Runner) -> list[Result]:
        try:
            with refusing_out_of_memory():
                results = (with_top(result, runner.compilation) for result in runner.run())
                results = (held_to_error(result, runner.model, runner.options) for result in results)
                return [with_bound(result, runner.model).as_declared(runner.model) for result in results]
        except (KeyboardInterrupt, hosts.ProcessLostError) as end:  # a failed result would replace what was saved
            if result := runner.interrupted():
                self.waiting[runner.point] = vars(end)["result"] = result.as_declared(runner.model)
            raise
        except IsaxcError as error:
            return [self.failed(number, error) for number in numbers]

    def _conclude(self, numbers: list[int], results: list[Result], group: list[Compilation]) -> Iterator[Result]:
        """A refusal under `auto` is final only when no method or no time is left."""
        final: dict[int, Result] = {}
        retried: Groups = []
        for point, result, compilation in zip(numbers, results, group, strict=True):
            kept = result
            if _is_refusal(result) and compilation.is_last_resort and point in self.refused:
                kept = self.refused[point].pop()
            try:
                fallback = self._fallback(compilation, result) if _is_refusal(result) else None
            except IsaxcError as error:  # such as a proof that Z = 0
                fallback, kept = None, self.failed(point, error)
            if fallback or point in self.refused:
                kept.program = kept.program or compilation.emitted
            if fallback:
                self.refused[point].append(replace(kept, method=compilation.method.name if kept.error else kept.method))
                _add_to(retried, point, fallback)
            else:
                final[point] = kept
        if final:
            self._finish(list(final), list(final.values()), group[0].started)
        for each in retried:
            yield from self.start(*each)

    def _fallback(self, compilation: Compilation, refused: Result) -> Compilation | None:
        """A limit that was given covers all methods together. A default one holds for each."""
        if not compilation.fallback or self.stop.is_set():
            return None
        limit = compilation.options.time_limit
        left = limit and limit - refused.seconds["run"]
        if limit and (left or 0) < LEAST_SHARE_LEFT * limit:
            return None
        with refusing_out_of_memory():
            if not (found := compilation.fallback(left, refused.next_method)):
                return None
            found.emitted  # noqa: B018
        options = replace(compilation.options, method=found.options.method, time_limit=found.options.time_limit)
        return replace(found, options=options, scan=compilation.scan, origin=(*compilation.origin, FALLBACK))

    def _finish(self, numbers: list[int], results: list[Result], began: float) -> None:
        """Points that run side by side wait for one compilation, which only the first of them counts."""
        until = max(self.compiled_until, began + results[0].seconds["compile"])
        share, self.compiled_until = max(until - max(self.compiled_until, began), 0) / len(numbers), until
        for number, result in zip(numbers, results, strict=True):
            result.seconds = result.seconds | {"compile": self.planning[number] + share}
            earlier = self.refused.pop(number, ())
            result.notes[:0] = [f"`{r.method}` gave no answer: {r.refusal.message}" for r in earlier if r.refusal]
            self.waiting[number] = result


def _is_refusal(result: Result) -> bool:
    """By a method, as against a fault in the model."""
    return result.refusal is not None and isinstance(result.error, InferenceError | None)


def _runner(compilation: Compilation) -> type[Runner]:
    if _is_single(compilation):
        return compilation.method.runner()
    if isinstance(compilation, FitCompilation):
        return Fitter
    return ExampleRun if isinstance(compilation, BatchCompilation) else TableFitter


def _is_single(compilation: Compilation) -> bool:
    """Fits and batches have classes of their own, which need not be imported to tell."""
    return type(compilation) is Compilation


def _add_to(groups: Groups, number: int, compilation: Compilation) -> None:
    sharing = groups if _shares_betas(compilation) else []
    own = next((each for each in sharing if _differ_in_beta_only(each[1][0], compilation)), None)
    if own is None:
        groups.append(own := ([], []))
    own[0].append(number)
    own[1].append(compilation)


def _shares_betas(compilation: Compilation) -> bool:
    return _is_single(compilation) and compilation.method.shares_betas(compilation.plan, compilation.options)


def _differ_in_beta_only(first: Compilation, second: Compilation) -> bool:
    a, b = first.emitted, second.emitted
    if a.logic != b.logic or first.options != second.options or first.model.beta == second.model.beta:
        return False
    return all(
        np.array_equal(a.inputs[key], b.inputs[key], equal_nan=True)
        for key in a.inputs
        if key != "beta" and key not in a.externs and not key.startswith("ladder.")
    )
