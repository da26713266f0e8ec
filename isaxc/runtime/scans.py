"""The points of a scan, run side by side where one point cannot fill the cores."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from threading import Event

import numpy as np

from isaxc.analysis.annealing import AnnealPlan
from isaxc.analysis.gibbs import GibbsPlan
from isaxc.analysis.policy import plan_sampler
from isaxc.analysis.support import support
from isaxc.analysis.terms import simple_terms
from isaxc.compiler import Compilation
from isaxc.results import Listener, Result
from isaxc.runtime.contracting import contract
from isaxc.runtime.rounds import Watch
from isaxc.runtime.sampling import Sampler
from isaxc.runtime.shards import device_kind, places, shard_count
from isaxc.stored.resuming import require_run

MOST_SHARING = 256  # points that are compiled ahead, to see which can share a ladder


def run_scan(points: Sequence[Callable[[str], Compilation]], listener: Listener) -> Iterator[Result]:
    """The results in order. On Ctrl-C or an error, the points under way still report."""
    stop, reported, room = Event(), 0, len(places())
    running: deque[tuple[list[int], Future[list[Result]]]] = deque()
    waiting: dict[int, Result] = {}

    def collect(at_most: int) -> Iterator[Result]:
        nonlocal reported
        while reported in waiting or len(running) > at_most:
            if reported in waiting:
                listener.finished(reported, result := waiting.pop(reported))
                reported += 1
                yield result
            else:
                waiting.update(zip(running[0][0], running[0][1].result(), strict=True))
                running.popleft()

    with ThreadPoolExecutor(room) as pool:
        try:
            for numbers, group in _groups(points):
                listener.compiled(numbers[0], group[0])
                if not isinstance(group[0].plan, GibbsPlan):
                    # In this thread, so that Ctrl-C is heard, and alone, so that the limit on memory holds.
                    yield from collect(0)
                    if isinstance(group[0].plan, AnnealPlan):
                        from isaxc.runtime.annealing.search import Search  # it imports SciPy, which sampling does not

                        watch = Watch(stop, partial(listener.progressed, numbers[0]))
                        running.append((numbers, pool.submit(Search(group[0], numbers[0], watch).run)))
                        yield from collect(0)
                        continue
                    result = contract(group[0], numbers[0], listener)
                    if not (result.refusal and group[0].options.method == "auto" and result.method == "cross"):
                        waiting[numbers[0]] = result
                        yield from collect(0)
                        continue
                    group = [_as_sampler(group[0], result)]
                plan = group[0].plan
                assert isinstance(plan, GibbsPlan)
                watch = Watch(stop, partial(listener.progressed, numbers[0]))
                sampler = Sampler(group, plan, numbers[0], watch, listener.checkpoint_folder())
                running.append((numbers, pool.submit(sampler.run)))
                side_by_side = room // shard_count(sampler.ensemble.chains, room)
                yield from collect(max(side_by_side - 1, 0))
            yield from collect(0)
        except KeyboardInterrupt:
            stop.set()
            raise
        finally:
            while running and not running[0][1].exception():
                list(collect(len(running) - 1))
            stop.set()


def _groups(points: Sequence[Callable[[str], Compilation]]) -> Iterator[tuple[list[int], list[Compilation]]]:
    """Each point is compiled when its turn comes. Under tempering, those that differ only in beta go together."""
    first = points[0](device_kind())
    if first.options.resume:
        require_run(first.options.resume)
    compiled = (first if number == 0 else point(device_kind()) for number, point in enumerate(points))
    if first.options.method != "tempering" or len(points) > MOST_SHARING:
        yield from (([number], [compilation]) for number, compilation in enumerate(compiled))
        return
    groups: list[tuple[list[int], list[Compilation]]] = []
    for number, compilation in enumerate(compiled):
        own = next((group for group in groups if _differ_in_beta_only(group[1][0], compilation)), None)
        if own is None:
            groups.append(own := ([], []))
        own[0].append(number)
        own[1].append(compilation)
    yield from groups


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
