"""The points of a scan, run side by side where one point cannot fill the cores."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from threading import Event

import jax

from isaxc.analysis.gibbs import GibbsPlan
from isaxc.compiler import Compilation
from isaxc.results import Listener, Result
from isaxc.runtime.contracting import contract
from isaxc.runtime.rounds import Watch
from isaxc.runtime.sampling import Sampler
from isaxc.runtime.shards import core_count, shard_count


def device_kind() -> str:
    return "cpu" if jax.default_backend() == "cpu" else "gpu"


def run_scan(points: Sequence[Callable[[str], Compilation]], listener: Listener) -> Iterator[Result]:
    """Each point is compiled only when its turn comes. On Ctrl-C or an error, those under way still report."""
    stop = Event()
    running: deque[tuple[int, Future[Result]]] = deque()

    def next_result() -> Result:
        result = running[0][1].result()
        listener.finished(running.popleft()[0], result)
        return result

    with ThreadPoolExecutor(core_count()) as pool:
        try:
            for point, compile_point in enumerate(points):
                compilation = compile_point(device_kind())
                listener.compiled(point, compilation)
                plan = compilation.plan
                if not isinstance(plan, GibbsPlan):
                    # In this thread, so that Ctrl-C is heard, and alone, so that the limit on memory holds.
                    while running:
                        yield next_result()
                    listener.finished(point, result := contract(compilation, point, listener))
                    yield result
                    continue
                sampler = Sampler(compilation, plan, point, Watch(stop, partial(listener.progressed, point)))
                running.append((point, pool.submit(sampler.run)))
                while len(running) >= (
                    max(1, core_count() // shard_count(sampler.chains)) if device_kind() == "cpu" else 1
                ):
                    yield next_result()
            while running:
                yield next_result()
        except KeyboardInterrupt:
            stop.set()
            raise
        finally:
            while running and not running[0][1].exception():
                next_result()
            stop.set()
