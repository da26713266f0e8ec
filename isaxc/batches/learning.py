"""Compiling `fit`.

The log probability of an example is log Z with its observations, less log Z without them. Each of the two is a
phase, which is contracted or else sampled by persistent chains.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from isaxc.batches.grouping import Batch
from isaxc.batches.jobs import Stack, batches_and_options, compile_single, stack
from isaxc.batches.rewriting import without_gaps
from isaxc.compilation import Compilation
from isaxc.compiler import choose_method
from isaxc.diagnostics import InferenceError, ModelError, Span
from isaxc.model import Model, Observation
from isaxc.model.expr import ExternCall, inputs_of, walk
from isaxc.model.objects import Ints
from isaxc.options import Options

CONTRACTION_SECONDS = 2.0  # for one example; a fit makes a hundred of them or more
PASS_SECONDS = 1.0  # for all examples, past which steps take minibatches
MINIBATCH_SECONDS = 0.1
SECONDS_PER_SINGLE = 2e-3
LIKELY_PASSES = 50
DEFAULT_BATCH = 256


@dataclass(frozen=True)
class Phase:
    sign: int
    examples: Ints  # in ascending order
    rows: Ints  # of each of those in the batch
    batch: Batch
    compilation: Compilation
    stack: Stack | None = None
    is_free: bool = True  # whether any site is left to sample


@dataclass(frozen=True, kw_only=True)
class FitCompilation(Compilation):
    """It shows the plan and program of the first phase, which has no example's observations."""

    phases: tuple[Phase, ...]
    count: int  # of examples
    batch: int  # examples in one step
    has_hidden: bool


def compile_fit(found: Sequence[Batch], given: Mapping[str, Any], device: str) -> FitCompilation:
    started = time.perf_counter()
    found, options = batches_and_options(found, "fit", given)
    _require_fittable(found[0].model)
    found = [replace(batch, model=without_gaps(batch.model)) for batch in found]
    count, sides = sum(map(len, found)), [side for batch in found for side in _sides(batch)]
    size, reason = min(options.batch or count, count), "it was asked for"
    phases: list[Phase] = []
    if options.method in ("auto", "exact"):
        try:
            phases, size = _contracted(sides, options, size, count)
            reason = reason if options.method == "exact" else "exact gradients are cheap"
        except InferenceError as error:
            if options.method == "exact":
                raise
            reason = f"exact gradients are not cheap: {error.diagnostics[0].message.partition(': ')[2]}"
    if not phases:
        phases, size = [_sampled(*side, options, device) for side in sides], min(options.batch or DEFAULT_BATCH, count)
        options = replace(options, chains=options.chains or DEFAULT_BATCH)
        reason += "; persistent chains estimate the gradients"
    return FitCompilation(
        *(found[0].model, "fit", options, phases[0].compilation.method, phases[0].compilation.plan, reason, started),
        _emitted=phases[0].compilation._emitted,
        phases=tuple(phases),
        count=count,
        batch=size,
        has_hidden=any(batch.hides(variable) for batch in found for variable in batch.model.variables),
    )


def _require_fittable(model: Model) -> None:
    place = model.variables[0].span
    if not model.learned:
        hint = "declare what `fit` may adjust with `learn`, as in `learn J = 0`"
        raise ModelError("this model has nothing to learn", place and Span(place.source, 0, 0), hint)
    for call in (part for part in walk(*(term.body for term in model.terms)) if isinstance(part, ExternCall)):
        if found := [item for item in inputs_of(*call.arguments) if item in model.learned]:
            message = f"`{found[0].name}` is learned, but the extern `{call.extern.name}` has no gradient"
            raise ModelError(message, call.span or call.extern.span, "write this term in the model's own language")
    for item in model.learned:
        if not np.isfinite(item.values).all():
            message = f"`{item.name}` is learned, so every cell needs a finite value to start from"
            raise ModelError(message, place and Span(place.source, 0, 0), "forbid with a term of its own")


def _sides(batch: Batch) -> Iterator[tuple[int, Batch]]:
    if batch.seen:
        yield -1, replace(batch, seen={})
    yield 1, batch


def _contracted(sides: Sequence[tuple[int, Batch]], options: Options, size: int, count: int) -> tuple[list[Phase], int]:
    """The phases, and how many examples a step can afford. Raises `InferenceError` if they are too large."""
    insists = options.method == "exact"
    limited = replace(options, method="exact", time_limit=None if insists else CONTRACTION_SECONDS)
    phases, seconds = [], 0.0
    for sign, batch in sides:
        own, rows = _distinct(batch)
        if stacked := stack(own, "infer", limited, limited.time_limit or np.inf, passes=LIKELY_PASSES):
            phases.append(Phase(sign, batch.numbers, rows, stacked.batch, stacked.compilation, stacked))
            seconds += len(own) * stacked.plan.schedule.seconds_in_stack
            continue
        for row in range(len(own)):
            compilation = compile_single(own, row, "infer", limited, "cpu")
            examples = batch.numbers[rows == row]
            phases.append(Phase(sign, examples, 0 * examples, Batch(examples[:1], compilation.model), compilation))
            each = compilation.plan.schedule.seconds + SECONDS_PER_SINGLE
            seconds += each * (len(own) > 1)
            if not insists and len(own) * each > 30 * PASS_SECONDS:
                raise InferenceError(f"too large: its {len(own):,} examples would be contracted one by one")
    if insists or options.batch or seconds <= PASS_SECONDS:
        return phases, size
    if seconds > 10 * PASS_SECONDS and seconds * DEFAULT_BATCH / count <= MINIBATCH_SECONDS:
        return phases, DEFAULT_BATCH
    # Chains mix slowly along a long line, and examples that differ in structure would each need a sampler compiled.
    if len(sides) > 2 or not any(p.stack and p.stack.plan.schedule.unrolled_steps for p in phases):
        return phases, size
    raise InferenceError(f"too large: one pass over the examples would take about {seconds:.2g} s")


def _distinct(batch: Batch) -> tuple[Batch, np.ndarray]:
    """The examples without repeats, and the row of each among them."""
    parts = [values.reshape(len(batch), -1) for values in (*batch.data.values(), *batch.seen.values())]
    rows = np.ascontiguousarray(np.hstack([np.zeros((len(batch), 1)), *parts]))
    _, first, inverse = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True, return_inverse=True)
    return batch.take(first), inverse


def _sampled(sign: int, batch: Batch, options: Options, device: str) -> Phase:
    examples, rows = batch.numbers, np.arange(len(batch))
    if not (batch.data or batch.seen):
        batch, rows = batch.take(slice(1)), 0 * rows
    _require_consistent(batch)
    is_free = any(map(batch.hides, batch.model.variables))
    compilation = _sampler(batch.model, options, device)
    if batch.seen and compilation.plan.support.rules:
        # The moves that rules need do not heed a mask, but they do heed another rule.
        batch = batch.observed()
        compilation = _sampler(batch.model, options, device)
    elif batch.seen:
        compilation = _sampler(_with_shared_observations(batch), options, device)
    return Phase(sign, examples, rows, batch, compilation, is_free=is_free)


def _sampler(model: Model, options: Options, device: str) -> Compilation:
    compilation = choose_method(model, "infer", Options("sample"), device)
    if (plan := compilation.plan).tempering:
        message = "these rules may cut the legal assignments apart, so persistent chains cannot be trusted"
        hint = "make the model small enough for `--method exact`, or soften the rules into scores"
        raise InferenceError(message, next((rule.span for rule in plan.support.rules), None), hint)
    return replace(compilation, task="fit", options=options)


def _with_shared_observations(batch: Batch) -> Model:
    """The sites that no example leaves free, as observed, so that sweeps spend no time on them."""
    added = []
    for variable, values in batch.seen.items():
        sites = np.flatnonzero(~np.isnan(values).any(axis=0))
        positions = variable.domain.positions_of(values[0].ravel()[sites])
        added.append(Observation(variable, sites, positions, Span.of_text(f"examples {variable.name}")))
    return replace(batch.model, observations=(*batch.model.observations, *added))


def _require_consistent(batch: Batch) -> None:
    for seen in (seen for seen in batch.model.observations if seen.variable in batch.seen):
        values = batch.seen[seen.variable].reshape(len(batch), -1)[:, seen.sites]
        if (clash := np.argwhere(~np.isnan(values) & (values != seen.variable.domain.numbers[seen.positions]))).size:
            row, site = clash[0]
            name = seen.variable.site_name(int(seen.sites[site]))
            message = f"in example {batch.numbers[row]}: `{name}` is observed with two different values"
            raise ModelError(message, seen.span, "remove this observation, or that example")
