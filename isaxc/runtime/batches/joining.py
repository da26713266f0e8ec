"""The results of examples, joined along a leading axis. Where they differ in shape, they are padded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isaxc.diagnostics import MOST_NAMED, Diagnostic, InferenceError, plural
from isaxc.model.objects import Ints
from isaxc.results import Assignment, Best, Estimate, Result, padding_value

BY_SITE = ("marginals", "marginal_errors", "draws", "final")

Parts = Sequence[tuple[Ints, Result]]  # each with the numbers of the examples along its leading axis


def with_leading_axis(result: Result) -> Result:
    def estimate(one: Estimate) -> Estimate:
        return replace(one, value=np.asarray(one.value)[None], error=np.asarray(one.error)[None])

    def arrays(group: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        return {name: np.asarray(array)[None] for name, array in group.items()}

    def best(one: Best) -> Best:
        return replace(one, objective=np.array([one.objective]), bound=np.array([one.bound]), state=arrays(one.state))

    by_site: dict[str, Any] = {group: arrays(getattr(result, group)) for group in BY_SITE}
    return replace(
        result,
        log_z=result.log_z and estimate(result.log_z),
        count=result.count and [result.count],
        energy=result.energy and estimate(result.energy),
        best=result.best and best(result.best),
        top=[Assignment(np.array([each.objective]), arrays(each.state)) for each in result.top],
        reports={name: estimate(one) for name, one in result.reports.items()},
        **by_site,
    )


def joined(parts: Parts, count: int) -> Result:
    """An example without an answer is all padding."""
    answered = [(numbers, result) for numbers, result in parts if not result.refusal]
    whole = _answers(answered, count) if answered else Result({}, parts[0][1].variables, parts[0][1].method)
    whole.updates, whole.unfinished = sum(r.updates for _, r in parts), any(r.unfinished for _, r in parts)
    refused = {number: result for numbers, result in parts if result.refusal for number in numbers.tolist()}
    if not refused:
        return whole
    whole.refusals = {number: _refusal(number, refused[number]) for number in sorted(refused)}
    raised = [result.error for result in refused.values() if result.error]
    whole.error, diagnostics = min([*raised, InferenceError("")], key=lambda each: each.exit_code), []
    for number in list(whole.refusals)[:MOST_NAMED]:
        diagnostics += [whole.refusals[number], *(error.diagnostics[1:] if (error := refused[number].error) else ())]
    if (more := len(refused) - MOST_NAMED) > 0:
        diagnostics.append(Diagnostic(f"there is no answer for {plural(more, 'more example')}", severity="note"))
    whole.error.diagnostics, whole.refusal = diagnostics, diagnostics[0]
    return whole


def _answers(parts: Parts, count: int) -> Result:
    results = [result for _, result in parts]
    variables = {name: max((r.variables[name] for r in results), key=lambda v: v.size) for name in results[0].variables}
    methods = [result.method for result in results if not result.exact] or ["exact"]
    whole = Result(results[0].params, variables, methods[0])

    def stack(read: Callable[[Result], Any], fill: Any = np.nan) -> NDArray[Any]:
        return _stacked([(numbers, read(result)) for numbers, result in parts], count, fill)

    def estimate(read: Callable[[Result], Estimate | None]) -> Estimate | None:
        found = [(numbers, one) for numbers, result in parts if (one := read(result))]
        return _estimate(found, count) if len(found) == len(parts) else None

    def arrays(read: Callable[[Result], Mapping[str, Any]], of_values: bool) -> dict[str, NDArray[Any]]:
        return {
            name: stack(lambda result: read(result)[name], padding_value(v) if of_values else np.nan)  # noqa: B023
            for name, v in variables.items()
            if all(name in read(result) for result in results)
        }

    whole.examples, whole.notes = count, _notes(parts)
    whole.exact, whole.converged = (all(getattr(result, name) for result in results) for name in ("exact", "converged"))
    whole.approximate = any(result.approximate for result in results)
    whole.log_z, whole.energy = estimate(lambda result: result.log_z), estimate(lambda result: result.energy)
    if counts := {k: own for numbers, r in parts if r.count for k, own in zip(numbers.tolist(), r.count, strict=True)}:
        whole.count = [counts.get(number) for number in range(count)]
    whole.report_axes = results[0].report_axes
    whole.reports = {name: e for name in results[0].reports if (e := estimate(lambda r: r.reports[name]))}  # noqa: B023
    for group in BY_SITE:
        setattr(whole, group, arrays(lambda result: getattr(result, group), "marginal" not in group))  # noqa: B023
    if all(result.best for result in results):
        state = arrays(lambda result: result.best.state if result.best else {}, True)
        optimal = all(result.best and result.best.optimal for result in results)
        bound = stack(lambda result: result.best and result.best.bound)
        whole.best = Best(stack(lambda result: result.best and result.best.objective), optimal, state, bound)
    whole.query = results[0].query
    for rank in range(max(len(result.top) for result in results)):
        own = [(numbers, result.top[rank]) for numbers, result in parts if rank < len(result.top)]
        state = {
            name: _stacked([(k, each.state[name]) for k, each in own], count, padding_value(variables[name]))
            for name in own[0][1].state
        }
        whole.top.append(Assignment(_stacked([(k, each.objective) for k, each in own], count, np.nan), state))
    if all(result.sampling == results[0].sampling for result in results):
        whole.sampling = results[0].sampling
    return whole


def _refusal(number: int, result: Result) -> Diagnostic:
    assert result.refusal
    if result.error and result.error.example is not None:
        return result.refusal
    return replace(result.refusal, message=f"in example {number}: {result.refusal.message}")


def _stacked(parts: Sequence[tuple[Ints, NDArray[Any]]], count: int, fill: Any) -> NDArray[Any]:
    if len(parts) == 1 and len(parts[0][0]) == count:
        return parts[0][1]
    shape = np.max([array.shape[1:] for _, array in parts], axis=0).astype(int)
    whole = np.full((count, *shape), fill, np.result_type(*{array.dtype for _, array in parts}, fill))
    for numbers, array in parts:
        whole[(slice(None), *map(slice, array.shape[1:]))][numbers] = array
    return whole


def _estimate(parts: Sequence[tuple[Ints, Estimate]], count: int) -> Estimate:
    """A histogram counts every value that any example met."""
    support: Any = parts[0][1].support
    if support is not None:
        support = list(dict.fromkeys(value for _, one in parts for value in one.support or ()))
        support = support if isinstance(support[0], str) else sorted(support)

    def spread(one: Estimate, array: NDArray[Any]) -> NDArray[Any]:
        if one.support is None:
            return array
        wider = np.zeros((*array.shape[:-1], len(support)))
        wider[..., [places[value] for value in one.support]] = array
        return wider

    def worst(name: str, choose: Any) -> Any:
        return choose((value for _, one in parts if (value := getattr(one, name)) is not None), default=None)

    places = {value: place for place, value in enumerate(support or ())}
    value, error = (
        _stacked([(numbers, spread(one, getattr(one, part))) for numbers, one in parts], count, np.nan)
        for part in ("value", "error")
    )
    return Estimate(value, error, support, worst("r_hat", max), worst("ess", min), worst("tau", max))


def _notes(parts: Parts) -> list[str]:
    """Those of all examples as they are, and a few of the others with the first example that has each."""
    having: dict[str, list[int]] = {}
    for numbers, result in parts:
        for note in result.notes:
            having.setdefault(note, []).append(int(numbers[0]))
    return [note if len(own) == len(parts) else f"example {own[0]}: {note}" for note, own in having.items()][:5]
