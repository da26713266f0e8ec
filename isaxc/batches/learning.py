"""Compiling `fit`.

The log probability of an example is log Z with its observations, less log Z without them. Each of the two is a
phase, which is contracted or else sampled by persistent chains.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from isaxc.analysis.exact.evidence import SECONDS_PER_ENTRY, EvidencePlan, plan_network
from isaxc.analysis.exact.plan import ExactPlan
from isaxc.analysis.fitting.coordinates import Coordinates
from isaxc.analysis.fitting.em import EmPlan, plan_em
from isaxc.analysis.fitting.monomials import NoClosedForm
from isaxc.analysis.fitting.normalised import is_bayesian_network
from isaxc.analysis.fitting.pseudo import Incidences, conditionals, incidences, local_terms
from isaxc.batches.evidence import seen_positions
from isaxc.batches.grouping import Batch
from isaxc.batches.jobs import Stack, batches_and_options, compile_single, stack
from isaxc.batches.rewriting import with_values, without_gaps
from isaxc.batches.scales import Scales, scales
from isaxc.compilation import Compilation
from isaxc.compiler import choose_method
from isaxc.diagnostics import InferenceError, ModelError, Span, UsageError, plural
from isaxc.model import Model, Observation, Term
from isaxc.model.algebra import each_site, op, position_in
from isaxc.model.expr import ONE, ExternCall, Lookup, inputs_of, walk
from isaxc.model.objects import Floats, Input, Ints, Tilt, Variable
from isaxc.model.padding import inside
from isaxc.options import Options

CONTRACTION_SECONDS = 2.0  # for one example; a fit makes a hundred of them or more
PASS_SECONDS = 1.0  # for all examples, past which steps take minibatches
MINIBATCH_SECONDS = 0.1
SECONDS_PER_SINGLE = 2e-3
LIKELY_PASSES = 50
NEEDED_STEPS = {False: LIKELY_PASSES, True: 2000}  # of L-BFGS, without and with hidden variables
PATIENCE = 60.0  # seconds, which is the limit of persistent chains too
FEWEST_SHARING, MOST_SHARED_ENTRIES = 16, 2**22  # distinct examples, and entries for each, in the native loops
QUICK_STEP = 0.02  # seconds; chains are hardly quicker than this
DEFAULT_BATCH = 256
VISITS = "visits."  # starts the name of the tilt that counts how often a variable takes each value


@dataclass(frozen=True)
class Phase:
    sign: int
    examples: Ints  # in ascending order
    rows: Ints  # of each of those in the batch
    batch: Batch
    compilation: Compilation
    stack: Stack | None = None
    is_free: bool = True  # whether any site is left to sample
    evidence: EvidencePlan | None = None  # if the compilation observes nothing, and native loops take the examples


@dataclass(frozen=True, kw_only=True)
class FitCompilation(Compilation):
    """It shows the plan and program of the first phase."""

    phases: tuple[Phase, ...]
    weights: Floats  # of each example
    batch: int  # examples in one step
    has_hidden: bool
    scales: Scales
    em: EmPlan | None = None
    needs_em: bool = False  # whether the options allow no other optimiser
    is_pseudo: bool = False
    incidences: Incidences | None = None  # if native loops work out the pseudo-likelihood

    @property
    def count(self) -> int:
        return len(self.weights)


def compile_fit(found: Sequence[Batch], given: Mapping[str, Any], device: str) -> FitCompilation:
    started = time.perf_counter()
    found, options = batches_and_options(found, "fit", given)
    _require_fittable(model := found[0].model)
    if options.prior:
        hint = "give each `learn` a prior of its own, as in `learn W[K, K]: simplex ~ dirichlet(2)`"
        raise UsageError("`prior` is for the tables of a network file", None, hint)
    weights, measures = example_weights(options, sum(map(len, found))), scales(found)
    has_hidden = any(batch.hides(variable) for batch in found for variable in batch.model.variables)
    size, reason = min(options.batch or len(weights), len(weights)), "it was asked for"
    phases, em, listed = list[Phase](), None, None
    if options.method == "pseudo":
        (phases, listed), reason = _pseudo(found, options), "the pseudo-likelihood was asked for"
    elif options.method in ("auto", "exact", "em"):
        em, reason = _em(found, options, measures, has_hidden, float(weights.sum()))
        try:
            phases, size = _contracted(_tilted_sides(found, em, measures), options, size, has_hidden, bool(em))
        except InferenceError as error:
            if options.method != "auto":
                raise
            em, reason = None, f"exact gradients are not cheap: {error.diagnostics[0].message.partition(': ')[2]}"
    if not phases:
        found = [part for batch in found for part in batch.by_length()]
        phases = [_sampled(*side, options, device) for batch in found for side in _sides(_without_gaps(batch))]
        size = min(options.batch or DEFAULT_BATCH, len(weights))
        options = replace(options, chains=options.chains or DEFAULT_BATCH)
        reason += "; persistent chains estimate the gradients"
    first = phases[0].compilation
    return FitCompilation(
        *(model, "fit", options, first.method, first.plan, reason, started),
        _emitted=first._emitted,
        phases=tuple(phases),
        weights=weights,
        batch=size,
        has_hidden=has_hidden,
        scales=measures,
        em=em,
        needs_em=options.method == "em",
        is_pseudo=options.method == "pseudo",
        incidences=listed,
    )


def example_weights(options: Options, count: int) -> Floats:
    if options.weights and len(options.weights) != count:
        message = f"there are {plural(len(options.weights), 'weight')} for {plural(count, 'example')}"
        raise UsageError(message, None, "give one for each example")
    return np.array(options.weights) if options.weights else np.ones(count)


def _em(
    found: Sequence[Batch], options: Options, measures: Scales, has_hidden: bool, total: float
) -> tuple[EmPlan | None, str]:
    """The plan if EM applies, and the reason for the optimiser."""
    if options.rate or options.batch:
        return None, "exact gradients are cheap, and the options ask for Adam"
    models = [batch.model for batch in found]
    try:
        plan = plan_em(models, measures.centres, options.l2, total)
    except NoClosedForm as why:
        if options.method == "em":
            raise InferenceError(f"EM does not apply: {why}", None, "leave out `--method em`") from None
        return None, f"exact gradients are cheap; EM does not apply, since {why}"
    return plan, f"{'EM' if has_hidden else 'counting'} has closed forms for the {plan.describe()}"


def _tilted_sides(found: Sequence[Batch], em: EmPlan | None, measures: Scales) -> list[tuple[int, Batch]]:
    """The side with the observations also counts EM's statistics, and how often each hidden state is used."""
    sides, latent = [], {variable.name for _, own in measures.roles for variable in own.emissions}
    for number, batch in enumerate(found):
        if batch.seen and (batch.data or not _is_normalised(batch.model)):
            sides.append((-1, _without_gaps(replace(batch, seen={}))))
        added = [_visits(batch, variable) for variable in batch.model.variables if variable.name in latent]
        added += em.terms[number] if em else ()
        tilts = [item for item in inputs_of(*(term.body for term in added)) if isinstance(item, Tilt)]
        model = replace(batch.model, terms=(*batch.model.terms, *added), tunable=(*batch.model.tunable, *tilts))
        sides.append((1, _without_gaps(replace(batch, model=model))))
    return sides


def _is_normalised(model: Model) -> bool:
    values = {array.name: array.values for array in model.learned}
    with np.errstate(all="ignore"):
        values = Coordinates.of(model).jostled(values, dict.fromkeys(values, 0.3), np.random.default_rng(0))
    return is_bayesian_network(with_values(model, {array: values[array.name] for array in model.learned}))


def _visits(batch: Batch, variable: Variable) -> Term:
    axes, site = each_site(variable)
    tilt = Lookup(Tilt(VISITS + variable.name, np.zeros(variable.domain.size)), (position_in(variable.domain, site),))
    padding = batch.model.padding
    is_real = op("and", *(inside(axes[k], padding) for k in batch.ragged.get(variable, ()))) if padding else ONE
    assert variable.span
    return Term(axes, ONE, op("where", is_real, tilt, 0), variable.span)


def _without_gaps(batch: Batch) -> Batch:
    return replace(batch, model=without_gaps(batch.model))


def _pseudo(found: Sequence[Batch], options: Options) -> tuple[list[Phase], Incidences | None]:
    sides, listed = list[tuple[int, Batch]](), None
    for batch in found:
        model = batch.model
        for variable in filter(batch.hides, model.variables):
            message = f"the pseudo-likelihood needs every site of `{variable.name}` in every example"
            raise UsageError(message, None, "give them with `examples`, or leave out `--method pseudo`")
        values = {v: np.nan_to_num(seen, nan=v.domain.numbers[0]) for v, seen in batch.seen.items()}
        given, terms = {v: Input(f"{v.name}.given", own[0]) for v, own in values.items()}, local_terms(model)
        if len(found) == 1 and not batch.data:
            listed = incidences(model, terms, len(batch))
        data = {**batch.data, **{given[variable]: own for variable, own in values.items()}}
        sides += _sides(_without_gaps(replace(batch, model=conditionals(model, terms, given), data=data)))
    exact = replace(options, method="exact")
    if listed:
        shown = compile_single(sides[0][1], 0, "infer", exact, "cpu")
        own, rows = _distinct(found[0])
        return [Phase(1, found[0].numbers, rows, own, shown)], listed
    return _contracted(sides, exact, 0, False, False)[0], None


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


def _contracted(
    sides: Sequence[tuple[int, Batch]], options: Options, size: int, has_hidden: bool, by_em: bool
) -> tuple[list[Phase], int]:
    """The phases, and how many examples a step can afford. Raises `InferenceError` if chains would learn more."""
    insists, count = options.method != "auto", sum(len(batch) for sign, batch in sides if sign > 0)
    limited = replace(options, method="exact", time_limit=None if insists else CONTRACTION_SECONDS)
    phases, seconds, shared = [], 0.0, 0.0
    for sign, batch in sides:
        own, rows = _distinct(batch)
        if found := _with_shared_tables(own, limited):
            phases.append(Phase(sign, batch.numbers, rows, own, found[0], evidence=found[1]))
            seconds += len(own) * found[1].entries * SECONDS_PER_ENTRY
            continue
        if stacked := stack(own, "infer", limited, limited.time_limit or np.inf, passes=LIKELY_PASSES):
            phases.append(Phase(sign, batch.numbers, rows, stacked.batch, stacked.compilation, stacked))
            seconds += len(own) * stacked.plan.schedule.seconds_in_stack
            continue
        for row in range(len(own)):
            compilation = compile_single(own, row, "infer", limited, "cpu")
            examples = batch.numbers[rows == row]
            phases.append(Phase(sign, examples, 0 * examples, Batch(examples[:1], compilation.model), compilation))
            each = compilation.plan.schedule.seconds + SECONDS_PER_SINGLE
            seconds, shared = (seconds + each, shared) if len(own) > 1 else (seconds, shared + each)
            if not insists and len(own) * each > 30 * PASS_SECONDS:
                raise InferenceError(f"too large: its {len(own):,} examples would be contracted one by one")
    if insists or by_em:
        return phases, size
    # No minibatch makes Z itself cheaper, so it decides how many steps fit in the time.
    plans, needed = [phase.compilation.plan for phase in phases], NEEDED_STEPS[has_hidden]
    is_dense = any(plan.schedule.unrolled_steps for plan in plans) and not any(plan.support.rules for plan in plans)
    limit = options.time_limit or (np.inf if options.steps else PATIENCE)
    if is_dense and len(sides) <= 2 and shared > QUICK_STEP and needed * shared > limit:
        raise InferenceError(f"too large: it needs about {needed:,} steps, of {shared:.2g} s each")
    if options.batch or seconds <= PASS_SECONDS:
        return phases, size
    if seconds > 10 * PASS_SECONDS and seconds * DEFAULT_BATCH / count <= MINIBATCH_SECONDS:
        return phases, DEFAULT_BATCH
    # Chains mix slowly along a long line, and examples that differ in structure would each need a sampler compiled.
    if len(sides) > 2 or not any(p.stack and p.stack.plan.schedule.unrolled_steps for p in phases):
        return phases, size
    raise InferenceError(f"too large: one pass over the examples would take about {seconds:.2g} s")


def _with_shared_tables(batch: Batch, options: Options) -> tuple[Compilation, EvidencePlan] | None:
    """For a network of many variables with gaps. Arrays of sites are better contracted side by side."""
    model = batch.model
    if batch.data or batch.ragged or model.externs or len(batch) < FEWEST_SHARING or len(model.variables) <= 2:
        return None
    if not any(map(batch.hides, model.variables)) or any(variable.shape for variable in model.variables):
        return None
    try:
        compilation = choose_method(model, "infer", replace(options, time_limit=CONTRACTION_SECONDS), "cpu")
    except InferenceError, ModelError:
        return None
    if not isinstance(compilation.plan, ExactPlan):
        return None
    plan = plan_network(compilation.plan.network, (seen_positions(batch) >= 0).all(axis=0), len(batch) * LIKELY_PASSES)
    return (compilation, plan) if plan and plan.entries <= MOST_SHARED_ENTRIES else None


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
    require_consistent(batch)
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


def require_consistent(batch: Batch) -> None:
    for seen in (seen for seen in batch.model.observations if seen.variable in batch.seen):
        values = batch.seen[seen.variable].reshape(len(batch), -1)[:, seen.sites]
        if (clash := np.argwhere(~np.isnan(values) & (values != seen.variable.domain.numbers[seen.positions]))).size:
            row, site = clash[0]
            name = seen.variable.site_name(int(seen.sites[site]))
            message = f"in example {batch.numbers[row]}: `{name}` is observed with two different values"
            raise ModelError(message, seen.span, "remove this observation, or that example")
