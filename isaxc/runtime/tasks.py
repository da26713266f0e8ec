"""The points of a scan that has examples, or that fits. Each fills the cores, so they run one after another."""

from collections.abc import Iterator

from isaxc.batches.jobs import BatchCompilation
from isaxc.batches.learning import FitCompilation
from isaxc.compilation import Compilation, Listener
from isaxc.diagnostics import IsaxcError, refusing_out_of_memory
from isaxc.extras import import_extra
from isaxc.results import Result
from isaxc.runtime.batches.examples import ExampleRun
from isaxc.runtime.chains.shards import device_kind
from isaxc.runtime.scans import Failed, Points
lazy from isaxc.runtime.fitting.fitter import Fitter


def run_points(points: Points, listener: Listener, failed: Failed) -> Iterator[Result]:
    for point, compiled in enumerate(points):
        try:
            with refusing_out_of_memory():
                result = _run(compiled(device_kind()), point, listener)
        except IsaxcError as error:
            result = failed(point, error)
        listener.finished(point, result)
        yield result


def _run(compilation: Compilation, point: int, listener: Listener) -> Result:
    if isinstance(compilation, FitCompilation):
        import_extra("optax", "fit")
        listener.compiled(point, compilation)
        job: Fitter | ExampleRun = Fitter(compilation, point, listener)
    else:
        assert isinstance(compilation, BatchCompilation)
        listener.compiled(point, compilation)
        job = ExampleRun(compilation, point, listener)
    try:
        return job.run()
    except KeyboardInterrupt as interrupt:
        listener.finished(point, result := job.interrupted())
        vars(interrupt)["result"] = result
        raise
