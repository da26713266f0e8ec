"""The points of a scan that has examples, or that fits. Each fills the cores, so they run one after another."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from isaxc.batches.jobs import BatchCompilation
from isaxc.batches.learning import FitCompilation
from isaxc.compiler import Compilation
from isaxc.extras import import_extra
from isaxc.results import Listener, Result
from isaxc.runtime.examples import run_examples
from isaxc.runtime.shards import device_kind


def run_points(points: Sequence[Callable[[str], Compilation]], listener: Listener) -> Iterator[Result]:
    for point, compiled in enumerate(points):
        compilation = compiled(device_kind())
        if isinstance(compilation, FitCompilation):
            yield _fit(compilation, point, listener)
            continue
        assert isinstance(compilation, BatchCompilation)
        listener.compiled(point, compilation)
        listener.finished(point, result := run_examples(compilation, point, listener))
        yield result


def _fit(compilation: FitCompilation, point: int, listener: Listener) -> Result:
    import_extra("optax", "fit")
    from isaxc.runtime.fitting.fitter import Fitter

    listener.compiled(point, compilation)
    fitter = Fitter(compilation, point, partial(listener.progressed, point))
    try:
        result = fitter.run()
    except KeyboardInterrupt as interrupt:
        listener.finished(point, result := fitter.interrupted())
        vars(interrupt)["result"] = result
        raise
    listener.finished(point, result)
    return result
