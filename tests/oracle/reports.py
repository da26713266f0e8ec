"""Reports, and the functions that only they may use."""

from functools import partial

from oracle.arrays import Array, Axis, elementwise
from oracle.clauses import each_scope, indices_of, mentions
from oracle.lets import axis_over
from oracle.values import Random, tidy


def report_functions(model):
    return {function.__name__: partial(function, model) for function in (expect, variance, histogram, twin)}


def report(model, scope, statement):
    clause = statement.clause
    scopes = each_scope(scope, clause, [statement.value])
    answers = [expect(model, inner.evaluate(statement.value)) for inner in scopes]
    if clause is None:
        return answers[0]
    indices = indices_of(clause)
    ragged = any(binder.values and mentions(binder.values, indices) for binder in clause.binders)
    if clause.filter or ragged:
        return Array.of([Axis(range(len(answers)))], answers)
    return Array.of([axis_over(inner.lookup(index) for inner in scopes) for index in indices], answers)


def expect(model, value):
    if isinstance(value, Array):
        return Array.of(value.axes, [expect(model, cell) for cell in value.flat])
    if not isinstance(value, Random):
        return value
    pairs = [(model.number(outcome), model.number(p)) for outcome, p in model.distribution.outcomes(value) if p]
    return sum(outcome * p for outcome, p in pairs) / sum(p for _, p in pairs)


def variance(model, value):
    return expect(model, elementwise(lambda each, mean: (model.number(each) - mean) ** 2, value, expect(model, value)))


def histogram(model, value):
    probabilities, first_seen = {}, {}
    for outcome, p in model.distribution.outcomes(value):
        # Sums of the same reals in another order must fall in one bin.
        is_rounded = isinstance(model.number(outcome), float)
        key = first_seen.setdefault(round(outcome, 10) if is_rounded else outcome, tidy(outcome))
        probabilities[key] = probabilities.get(key, 0.0) + p
    return dict(sorted(probabilities.items()))


def twin(model, value):
    """The second copy's sites follow the first's in the state."""
    if isinstance(value, Array):
        return Array.of(value.axes, [twin(model, cell) for cell in value.flat])
    if not isinstance(value, Random):
        return value
    count = len(model.sites)
    return Random(lambda state: value.read(state[count:]), frozenset(site + count for site in value.sites))
