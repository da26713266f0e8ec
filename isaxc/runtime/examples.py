"""`infer` and `optimize` for each of some examples, as one result with a leading axis over them."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isaxc.batches.grouping import Batch
from isaxc.batches.jobs import BatchCompilation, Stack, compile_single
from isaxc.compiler import Compilation
from isaxc.frontend.examples import blaming_example
from isaxc.methods import DEFAULT_SECONDS
from isaxc.model.objects import Ints, Variable
from isaxc.results import Best, Estimate, Listener, Result, widened
from isaxc.runtime.joining import BY_SITE, joined, padding_value, with_leading_axis
from isaxc.runtime.scans import run_scan
from isaxc.runtime.stacks import Stacked

LEAST_SECONDS = 0.05  # for one example's share of the time


def run_examples(compilation: BatchCompilation, point: int, listener: Listener) -> Result:
    began, parts = time.perf_counter(), list[tuple[Ints, Result]]()
    singles: list[tuple[Batch, int]] = []
    for batch, stack in compilation.jobs:
        listener.progressed(point, 0, "contracting")
        failed, result = _contracted(batch, stack, compilation.task) if stack else (np.arange(0), None)
        if result and not len(failed):
            parts.append((batch.numbers, _trimmed(result, batch)))
        else:  # an example without a finite answer goes first, since on its own it says why
            singles += [(batch, row) for row in np.roll(np.arange(len(batch)), -failed[:1].sum()).tolist()]
    parts += _one_by_one(compilation, singles, partial(listener.progressed, point))
    result = joined(parts, sum(len(batch) for batch, _ in compilation.jobs))
    result.params = _shared_parameters(compilation)
    compiling = sum(part.seconds["compile"] for _, part in parts)
    running = sum(part.seconds["run"] for _, part in parts) if singles else time.perf_counter() - began
    result.seconds = {"compile": began - compilation.started + compiling, "run": running}
    return result


def _shared_parameters(compilation: BatchCompilation) -> dict[str, float]:
    models = [batch.model for batch, _ in compilation.jobs]
    return {
        name: value
        for name, value in models[0].parameters.items()
        if name not in (compilation.options.examples or {}) and all(each.parameters[name] == value for each in models)
    }


def _contracted(batch: Batch, stack: Stack, task: str) -> tuple[Ints, Result]:
    """The rows that have no finite answer, and the result."""
    model = batch.model
    totals, found = Stacked(stack).answers("best" if task == "optimize" else "marginals")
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
    return np.flatnonzero(~np.isfinite(totals)), result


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
    for group in BY_SITE:
        setattr(result, group, trim(getattr(result, group), "marginal" in group))
    return result


def _one_by_one(
    compilation: BatchCompilation, singles: Sequence[tuple[Batch, int]], progress: Callable[[float, str], None]
) -> list[tuple[Ints, Result]]:
    """Each example is a point of a scan, which runs side by side those that cannot fill the cores."""
    options, task, parts = compilation.options, compilation.task, list[tuple[Ints, Result]]()

    def limit() -> float | None:
        """A search uses all the time that it gets, so each has its share. A sampler stops once it has converged."""
        if task == "optimize" and (options.time_limit or not (options.sweeps or options.schedule)):
            return max((options.time_limit or DEFAULT_SECONDS[task]) / len(singles), LEAST_SECONDS)
        spent = sum(result.seconds["run"] for _, result in parts) if options.time_limit else 0
        return options.time_limit and max(options.time_limit - spent, LEAST_SECONDS)

    def compiled(batch: Batch, row: int, device: str) -> Compilation:
        single = compile_single(batch, row, task, options, device)
        return replace(single, options=replace(options, time_limit=limit()))

    if not singles:
        return []
    results = run_scan([partial(compiled, *single) for single in singles], Listener())
    for batch, row in singles:
        own = batch.take(slice(row, row + 1))
        with blaming_example(int(own.numbers[0])):
            result = next(results)
        parts.append((own.numbers, _trimmed(with_leading_axis(result), own)))
        progress(len(parts) / len(singles), f"example {len(parts):,} of {len(singles):,}")
        if result.refusal:
            break
    return parts
