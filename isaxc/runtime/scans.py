"""The points of a scan, run side by side where one point cannot fill the cores."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from threading import Event

import numpy as np

from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.sampling.policy import plan_sampler
from isaxc.analysis.search.plan import AnnealPlan
from isaxc.analysis.terms.simplify import simple_terms
from isaxc.analysis.terms.support import support
from isaxc.compiler import Compilation
from isaxc.diagnostics import IsaxcError, refusing_out_of_memory
from isaxc.results import Listener, Result
from isaxc.runtime.chains import hosts
from isaxc.runtime.chains.shards import device_kind, places, shard_count
from isaxc.runtime.exact.contractor import contract
from isaxc.runtime.sampling.rounds import Watch
from isaxc.runtime.sampling.sampler import Sampler
from isaxc.stored.resuming import require_run

MOST_SHARING = 256  # points that are compiled ahead, to see which can share a ladder


type Points = Sequence[Callable[[str], Compilation]]
type Failed = Callable[[int, IsaxcError], Result]  # the result of a point that ended in an error


def run_scan(points: Points, listener: Listener, failed: Failed) -> Iterator[Result]:
    """The results in order. An error at one point does not stop the others. On Ctrl-C, those under way still report."""
    with ThreadPoolExecutor(len(places())) as pool:
        scan = _Scan(listener, failed, pool)
        try:
            for numbers, group in scan.groups(points):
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
    def __init__(self, listener: Listener, failed: Failed, pool: ThreadPoolExecutor) -> None:
        self.listener, self.failed, self.pool, self.stop = listener, failed, pool, Event()
        self.running: deque[tuple[list[int], Future[list[Result]], float]] = deque()  # each with when it began
        self.waiting: dict[int, Result] = {}
        self.planning: dict[int, float] = {}  # seconds
        self.reported, self.compiled_until = 0, 0.0

    def groups(self, points: Points) -> Iterator[tuple[list[int], list[Compilation]]]:
        """Each point is compiled when its turn comes. Under tempering, those that differ only in beta go together."""
        groups: list[tuple[list[int], list[Compilation]]] = []
        for number, point in enumerate(points):
            began = time.perf_counter()
            try:
                with refusing_out_of_memory():
                    compilation = point(device_kind())
                    compilation.emitted  # noqa: B018
            except IsaxcError as error:
                self.waiting[number] = self.failed(number, error)
                continue
            self.planning[number] = time.perf_counter() - began
            if compilation.options.resume and len(self.planning) == 1:
                require_run(compilation.options.resume)
            if not groups and (compilation.options.method != "tempering" or len(points) > MOST_SHARING):
                yield [number], [compilation]
                continue
            own = next((group for group in groups if _differ_in_beta_only(group[1][0], compilation)), None)
            if own is None:
                groups.append(own := ([], []))
            own[0].append(number)
            own[1].append(compilation)
        yield from groups

    def start(self, numbers: list[int], group: list[Compilation]) -> Iterator[Result]:
        """Yields the results that finish until there is room for the next group."""
        point, room = numbers[0], len(places())
        self.listener.compiled(point, group[0])
        watch = Watch(self.stop, partial(self.listener.progressed, point))
        if not isinstance(group[0].plan, GibbsPlan):
            yield from self.collect(0)  # it runs alone, so that the limit on memory holds
            compilation = replace(group[0], started=(began := time.perf_counter()))
            if isinstance(compilation.plan, AnnealPlan):
                self._submit(numbers, partial(self._search, compilation, point, watch), began)
                yield from self.collect(0)
                return
            # In this thread, so that Ctrl-C is heard.
            (result,) = self._attempt(numbers, lambda: [contract(compilation, point, self.listener)])
            if not (result.refusal and compilation.options.method == "auto" and result.method == "cross"):
                self._finish(numbers, [result], began)
                yield from self.collect(0)
                return
            group = [_as_sampler(compilation, result)]
        plan, began = group[0].plan, time.perf_counter()
        assert isinstance(plan, GibbsPlan)
        group = [replace(each, started=began) for each in group]
        sampler = Sampler(group, plan, point, watch, self.listener.checkpoint_folder())
        self._submit(numbers, sampler.run, began)
        yield from self.collect(max(room // shard_count(sampler.ensemble.chains, room) - 1, 0))

    def collect(self, at_most: int) -> Iterator[Result]:
        while self.reported in self.waiting or len(self.running) > at_most:
            if self.reported in self.waiting:
                self.listener.finished(self.reported, self.waiting[self.reported])
                self.reported += 1
                yield self.waiting.pop(self.reported - 1)
            else:
                numbers, future, began = self.running[0]
                self._finish(numbers, future.result(), began)
                self.running.popleft()

    def _search(self, compilation: Compilation, point: int, watch: Watch) -> list[Result]:
        from isaxc.runtime.search.search import Search  # it imports SciPy, which sampling does not

        results = Search(compilation, point, watch, partial(self.listener.improved, point)).run()
        return [replace(result, unfinished=self.stop.is_set()) for result in results]

    def _submit(self, numbers: list[int], run: Callable[[], list[Result]], began: float) -> None:
        self.running.append((numbers, self.pool.submit(self._attempt, numbers, run), began))

    def _attempt(self, numbers: list[int], run: Callable[[], list[Result]]) -> list[Result]:
        try:
            with refusing_out_of_memory():
                return run()
        except IsaxcError as error:
            return [self.failed(number, error) for number in numbers]

    def _finish(self, numbers: list[int], results: list[Result], began: float) -> None:
        """Points that run side by side wait for one compilation, which only the first of them counts."""
        until = max(self.compiled_until, began + results[0].seconds["compile"])
        share, self.compiled_until = max(until - max(self.compiled_until, began), 0) / len(numbers), until
        for number, result in zip(numbers, results, strict=True):
            result.seconds = result.seconds | {"compile": self.planning[number] + share}
            self.waiting[number] = result


def _differ_in_beta_only(first: Compilation, second: Compilation) -> bool:
    a, b = first.emitted, second.emitted
    if a.logic != b.logic or first.options != second.options or first.model.beta == second.model.beta:
        return False
    return all(
        np.array_equal(a.inputs[key], b.inputs[key], equal_nan=True)
        for key in a.inputs
        if key != "beta" and key not in a.externs and not key.startswith("ladder.")
    )


def _as_sampler(compilation: Compilation, refused: Result) -> Compilation:
    assert refused.refusal
    model, terms = compilation.model, simple_terms(compilation.model)
    plan = plan_sampler(model, terms, support(model, terms), "auto", compilation.options.log_z, device_kind())
    reasons = (f"sampling, because `{refused.method}` gave no answer: {refused.refusal.message}", *plan.reasons)
    return replace(compilation, plan=replace(plan, reasons=reasons), _emitted=[])
