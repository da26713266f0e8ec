"""Compiling batches of examples for `infer` and `optimize`."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.plan import CHEAP_SECONDS, ExactPlan, plan_within
from isaxc.analysis.exact.trains import plan_markov
from isaxc.analysis.problem import normalise
from isaxc.applicable import rules_out_exact
from isaxc.batches.evidence import IN_BUCKETS, Cases, cases
from isaxc.batches.grouping import Batch, Memo, sound_batches
from isaxc.compilation import Compilation
from isaxc.compiler import choose_method, options_for
from isaxc.diagnostics import MOST_NAMED, IsaxcError, ModelError, UsageError
from isaxc.frontend.lowering.examples import Examples, blaming_example
from isaxc.frontend.lowering.observations import with_likelihoods, with_observations
from isaxc.methods import EXACT
from isaxc.model import Model
from isaxc.options import Options
lazy from isaxc.batches.decoding import Words, words

FEWEST_STACKED = 8  # fewer contractions do not repay compiling one
MOST_CORES = 32  # annealing a reduced core finds better optima, but observations shape it, so each is compiled anew
MOST_UNPRUNED = 2**21  # numbers in a contraction, past which each example's own observations should narrow it


@dataclass(frozen=True)
class Stack:
    """One contraction for all examples of a batch, whose `data` are its inputs."""

    batch: Batch
    compilation: Compilation
    plan: ExactPlan


@dataclass(frozen=True, kw_only=True)
class BatchCompilation(Compilation):
    """It shows the plan and program of the first batch."""

    jobs: tuple[tuple[Batch, Stack | Words | Cases | None], ...]
    errors: Mapping[int, IsaxcError]  # of the examples that are in no batch


def compile_examples(
    examples: Examples, task: str, given: Mapping[str, Any], device: str, memo: Memo
) -> BatchCompilation:
    started = time.perf_counter()
    sound, errors = sound_batches(examples, memo)
    found, options = batches_and_options(sound, task, given)
    if options.resume:
        raise UsageError("a run with `examples` cannot be resumed", None, "run it again with a longer `time_limit`")
    exact = options.method == "exact" or (options.method == "auto" and not rules_out_exact(task, options))
    stackable = exact and not found[0].model.reports and not (options.top or options.query)
    shown = cache(partial(_first_single, found, task, options, device))
    if stackable and not options.draws and len(found) == 1 and (own := cases(found[0], task, shown)):
        reason, job = "the examples differ only in what they observe", (found[0], own)
        return BatchCompilation(
            found[0].model, task, options, IN_BUCKETS, own, reason, started, jobs=(job,), errors=errors
        )
    jobs = [
        (
            batch,
            words(batch, task, options, memo if len(found) == 1 else {})
            or (
                stack(batch, task, options, CHEAP_SECONDS, memo=memo if len(found) == 1 else None)
                if stackable
                else None
            ),
        )
        for batch in found
    ]
    stacked = jobs[0][1]
    first = stacked.compilation if stacked else shown()
    how = (
        f"side by side in one {'decoder' if isinstance(stacked, Words) else 'contraction'}"
        if stacked
        else "one after another"
    )
    reason = f"{first.reason}; the {sum(map(len, found)):,} examples run {how}"
    return BatchCompilation(
        first.model,
        task,
        options,
        first.method,
        first.plan,
        reason,
        started,
        _emitted=first._emitted,
        jobs=tuple(jobs),
        errors=errors,
    )


def _first_single(found: Sequence[Batch], task: str, options: Options, device: str) -> Compilation:
    """Of the first example that has a plan."""
    errors = []
    for batch, row in ((each, k) for each in found for k in range(len(each))):
        try:
            return compile_single(batch, row, task, options, device)
        except IsaxcError as error:
            errors.append(error.with_traceback(None))
            if sum(not isinstance(each, ModelError) or isinstance(each, UsageError) for each in errors) == MOST_NAMED:
                break  # planning one that is too large takes seconds, and the others are likely the same
    raise errors[0]


def batches_and_options(found: Sequence[Batch], task: str, given: Mapping[str, Any]) -> tuple[list[Batch], Options]:
    options = options_for(found[0].model, task, given)
    found = [_with_likelihoods(batch, options.likelihood) if options.likelihood else batch for batch in found]
    return [_with_observations(batch, options.observe) if options.observe else batch for batch in found], options


def _with_likelihoods(batch: Batch, likelihood: Mapping[str, object]) -> Batch:
    if short := [variable.name for variable in batch.ragged if variable.name in likelihood]:
        message = f"likelihood: `{short[0]}` has another length in each example"
        raise UsageError(message, None, "declare the weights as data of a `factor`, and give them through `examples`")
    return replace(batch, model=with_likelihoods(batch.model, likelihood))


def _with_observations(batch: Batch, observe: Mapping[str, object]) -> Batch:
    model = with_observations(batch.model, observe)
    for seen in model.observations[len(batch.model.observations) :]:
        if batch.past_end(seen.variable).reshape(len(batch), -1)[:, seen.sites].any():
            message = f"observe: some examples are too short for these sites of `{seen.variable.name}`"
            raise UsageError(message, None, "observe them through `examples`")
    return replace(batch, model=model)


def compile_single(batch: Batch, row: int, task: str, options: Options, device: str) -> Compilation:
    with blaming_example(int(batch.numbers[row])):
        compilation = choose_method(batch.single(row).model, task, options, device)
    if batch.seen and len(batch) > MOST_CORES:
        return replace(compilation, plan=compilation.method.for_any_observations(compilation.plan, device))
    return compilation


def stack(
    batch: Batch, task: str, options: Options, seconds: float, passes: int = 1, memo: Memo | None = None
) -> Stack | None:
    """None if each example is better contracted on its own, or must be."""
    if len(batch) < 2 or len(batch) * passes < FEWEST_STACKED or batch.model.externs:
        return None
    started, known = time.perf_counter(), {} if memo is None else memo
    reason = "it was asked for" if options.method == "exact" else "it is cheap"
    for whole in _forms(batch):
        key = tuple(variable.name for variable in whole.model.variables)
        if key not in known:
            made = _contraction(whole.model, task, options, seconds)
            fits = made and made.has_best and made.network.structure.isdisjoint(whole.data)
            known[key] = (
                Compilation(whole.model, task, options, EXACT, made, reason, started) if made and fits else None
            )
        if not known[key]:
            continue
        plan = known[key].plan
        is_masked = any(variable in batch.seen for variable in whole.model.variables)
        if is_masked and plan.schedule.numbers > MOST_UNPRUNED and not plan_markov(plan.network):
            return None
        if plan.schedule.unrolled_steps > len(batch) * passes:
            return None  # each of its steps would have to be compiled
        return Stack(whole, known[key], plan)
    return None


def _forms(batch: Batch) -> Iterator[Batch]:
    """The ways to put a batch, from the cheapest to the most general."""
    yield (whole := batch.observed(drop_variables=True))
    if whole.model.variables != batch.model.variables:
        yield batch.observed()


def _contraction(model: Model, task: str, options: Options, seconds: float) -> ExactPlan | None:
    try:
        return plan_within(normalise(model, task, options, "cpu"), seconds)
    except TooLarge, ModelError:  # an example on its own then shows what is wrong, if anything is
        return None
