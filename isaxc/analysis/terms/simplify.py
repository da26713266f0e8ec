"""Terms taken apart into the smallest ones that add up to them, and checked for NaN and infinity."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from isaxc.analysis.terms.subnormals import require_unharmed
from isaxc.diagnostics import Diagnostic, InferenceError, IsaxcError, ModelError, Span
from isaxc.model import Model, Term
from isaxc.model.algebra import is_truth, minus, op, renamed_apart, rewrite, substitute, train_power
from isaxc.model.bounds import all_values, bounds, is_finite
from isaxc.model.evaluate import REDUCTIONS, count_points
from isaxc.model.expr import (
    ONE,
    ZERO,
    Const,
    Expr,
    Index,
    Lookup,
    Match,
    Op,
    Reduce,
    inputs_of,
    is_wide,
    ordered,
    sites_of,
    volume,
    walk,
)
from isaxc.model.objects import Input
from isaxc.model.rounding import forgiving

MOST_LIFTED_TERMS = 2**26  # past this, a product with a sum inside is left as a function of that sum
MOST_UNROLLED_ITEMS = 4
MOST_DISTRIBUTED_PARTS = 32
LARGE = 2.0**22  # a score that cancels against one of this size keeps nine decimals
HUGE = 2.0**36  # and against one of this size five, which still does for a sampler
MOST_UNSPLIT_CHOICES = 2**12
LOG_OF_NOTHING = -1000  # its exponential is 0 even in float64, and float32 still sums it well
UNROLLED_AS = {"sum": "+", "prod": "*", "min": "min", "max": "max", "all": "and", "any": "or"}


def split(term: Term, tunable: Iterable[Input]) -> list[Term]:
    return _regrouped(list(_Splitter(set(tunable)).split(term)))


def simple_terms(model: Model) -> list[Term]:
    tunable = set(model.tunable)

    def varies(expr: Expr) -> bool:  # a variable that examples observe in full is read as such an input
        return expr.random or not tunable.isdisjoint(inputs_of(expr))

    written = (replace(term, body=forgiving(term.body, varies)) for term in model.terms)
    terms = [part for term in written for part in split(term, tunable)]
    sparse = partial(_without_zeros, tunable)
    terms = [replace(term, body=rewrite(term.body, sparse)) if is_wide(term.body) else term for term in terms]
    for term in terms:
        _require_defined(term)
        require_unharmed(term.body, term.mask, term.span)
    for report in model.reports:
        require_unharmed(report.value, report.mask, report.span)
    return terms


def family_total(term: Term) -> Expr:
    """The whole family as one expression, with a uniform coefficient outside the sum."""
    if not term.axes:
        return op("or", op("not", term.mask), term.body) if term.hard else op("where", term.mask, term.body, 0)
    if term.hard:
        return Reduce(term.axes, term.mask, term.body, "all")
    factors = term.body.arguments if isinstance(term.body, Op) and term.body.name == "*" else (term.body,)
    outside = [factor for factor in factors if not (factor.free or factor.random)]
    inside = op("*", *(factor for factor in factors if factor not in outside))
    return op("*", *outside, Reduce(term.axes, term.mask, inside, "sum"))


def points_of(axes: tuple[Index, ...]) -> Iterator[dict[Index, Expr]]:
    for point in product(*(range(axis.size) for axis in axes)):
        yield {axis: Const(float(at)) for axis, at in zip(axes, point, strict=True)}


class _Splitter:
    def __init__(self, tunable: set[Input]) -> None:
        self.tunable = tunable

    def split(self, term: Term) -> Iterator[Term]:
        if term.body == (ONE if term.hard else ZERO) or not count_points(term.axes, term.mask):
            return
        parts = (self._hard_parts if term.hard else self._soft_parts)(term) if term.body.random else None
        if parts is None and (unrolled := rewrite(term.body, unrolled_reduction)) != term.body:
            parts = [replace(term, body=unrolled)]
        if parts is None:
            yield term
        for part in parts or ():
            yield from self.split(part)

    def _is_filter(self, condition: Expr) -> bool:
        return not condition.random and self.tunable.isdisjoint(inputs_of(condition))

    def _hard_parts(self, term: Term) -> list[Term] | None:
        match term.body:
            case Op("and", parts):
                return [replace(term, body=part) for part in parts]
            case Op("or", parts) if skips := [part for part in parts if self._is_filter(part)]:
                rest = op("or", *(part for part in parts if part not in skips))
                return [replace(term, mask=op("and", term.mask, op("not", op("or", *skips))), body=rest)]
            case Op("not", (Op("or", parts),)):
                return [replace(term, body=op("not", part)) for part in parts]
            case Op("not", (Op("not", (inner,)),)):
                return [replace(term, body=inner)]
            case Op("where", (condition, then, otherwise)) if self._is_filter(condition):
                return _branches(term, condition, then, otherwise)
            case Match(automaton=automaton) if automaton.accepts_all:
                return []
            case Reduce(name="all") as every:
                return [_lifted(term, every)]
            case Op("not", (Reduce(name="any") as some,)):
                return [_lifted(term, replace(some, body=op("not", some.body)))]
            case Op("==" | "<=", (Reduce(name="sum") as count, Const(0))) if bounds(count.body).low >= 0:
                return [_lifted(term, replace(count, body=op("==", count.body, 0)))]
        return None

    def _soft_parts(self, term: Term) -> list[Term] | None:
        scale, core = scale_and_rest(term.body, term.mask)
        match core:
            case Op("+", parts):
                return _summands(term, scale, parts)
            case Op("where", (condition, then, otherwise)) if self._is_filter(condition):
                return _branches(term, condition, op("*", scale, then), op("*", scale, otherwise))
            case Reduce(name="sum"):
                lifted = _lifted(term, core)
                return [replace(lifted, body=op("*", scale, lifted.body))]
            case Op("log", (formula,)) if is_truth(formula) and scale == ONE:
                return [replace(term, body=formula, hard=True)]
            case Op("log", (weight,)) if logarithm := _as_sum_of_logs(weight, self.tunable):
                return [replace(term, body=op("*", scale, logarithm))]
            case Op("*", factors):
                return _distributed(term, scale, factors)
        return None


def scale_and_rest(expr: Expr, mask: Expr) -> tuple[Expr, Expr]:
    """A finite fixed factor, and the rest."""
    match expr:
        case Op("neg", (inner,)):
            scale, core = scale_and_rest(inner, mask)
            return op("neg", scale), core
        case Op("/", (inner, divisor)) if not divisor.random and is_finite(op("/", 1, divisor), mask):
            scale, core = scale_and_rest(inner, mask)
            return op("/", scale, divisor), core
        case Op("*", factors) if is_finite(fixed := op("*", *(f for f in factors if not f.random)), mask):
            scales, cores = zip(*(scale_and_rest(f, mask) for f in factors if f.random), strict=True)
            return op("*", fixed, *scales), op("*", *cores)
    return ONE, expr


def is_large(expr: Expr, limit: float = LARGE) -> bool:
    """Whether it can be finite, and yet so large that ordinary scores are lost beside it."""
    known = bounds(expr)
    return any(limit < abs(end) < math.inf for end in (known.low, known.high))


def _is_small_table(expr: Expr) -> bool:
    sizes = (site.size or site.variable.domain.size for site in sites_of(expr))
    return not is_wide(expr) and math.prod(sizes) <= MOST_UNSPLIT_CHOICES


def _summands(term: Term, scale: Expr, parts: tuple[Expr, ...]) -> list[Term] | None:
    """Large parts stay together, so that they cancel before they meet a small one: `M * (1 - x)` is 0 or `M`."""
    large = [part for part in parts if is_large(op("*", scale, part))]
    together, varying = op("+", *large), [bounds(part) for part in large if part.random]
    is_test = len(varying) == 1 and varying[0].whole and varying[0].high - varying[0].low <= 1  # of any width
    if len(large) > 1 and (is_test or _is_small_table(together)):
        if len(large) == len(parts):
            return None
        parts = (together, *(part for part in parts if part not in large))
    return [replace(term, body=op("*", scale, part)) for part in parts]


def _branches(term: Term, condition: Expr, then: Expr, otherwise: Expr) -> list[Term]:
    cases = ((condition, then), (op("not", condition), otherwise))
    return [replace(term, mask=op("and", term.mask, holds), body=body) for holds, body in cases]


def _lifted(term: Term, inner: Reduce) -> Term:
    """One term for each item of a reduction."""
    apart = renamed_apart(inner, frozenset(term.axes))
    return replace(term, axes=(*term.axes, *apart.axes), mask=op("and", term.mask, apart.mask), body=apart.body)


def floored_log(weight: Expr, tunable: set[Input]) -> Expr:
    """For where a logarithm must stay finite, though other values of the parameters may make the weight 0."""
    logarithm = op("log", weight)
    return logarithm if tunable.isdisjoint(inputs_of(weight)) else op("max", logarithm, LOG_OF_NOTHING)


def _as_sum_of_logs(weight: Expr, tunable: set[Input]) -> Expr | None:
    def may_turn(factor: Expr) -> bool:
        is_sum = isinstance(factor, Op) and factor.name == "+"
        return is_sum and factor.random and not tunable.isdisjoint(inputs_of(factor))

    match weight:
        case Op("*", factors) if all(bounds(f).low >= 0 for f in factors) and sum(map(may_turn, factors)) < 2:
            return op("+", *(op("log", factor) for factor in factors))
        case Op("/", (top, bottom)) if bounds(top).low >= 0 and bounds(bottom).low > 0 and not may_turn(bottom):
            return minus(op("log", top), op("log", bottom))
        case Reduce(name="prod", body=item) if bounds(item).low >= 0:
            return replace(weight, name="sum", body=op("log", item))
        case Op("+", parts) if _may_underflow(weight, parts):
            top = op("max", *(logs := [_finite_log(part) for part in parts]))
            return op("+", top, op("log", op("+", *(op("exp", minus(each, top)) for each in logs))))
        case Op("**", (base, Const(power))) if bounds(base).low > 0 or _is_powered_weight(base, power):
            is_even = power % 2 == 0 and not tunable.isdisjoint(inputs_of(base))
            return op("*", power, op("log", op("abs", base) if is_even else base))
        case Op("**", (base, power)) if bounds(base).low > 0:
            if tunable.isdisjoint(inputs_of(base)) or is_wide(weight) or len(sites_of(weight)) > 1:
                return op("*", power, floored_log(base, tunable))
            return op("where", op("==", power, 0), 0, op("*", power, op("log", base)))  # 0**0 is 1
    return None


def _is_powered_weight(base: Expr, power: float) -> bool:
    return power > 0 and isinstance(base, Lookup) and bounds(base).low == 0


def _may_underflow(total: Expr, parts: tuple[Expr, ...]) -> bool:
    """Whether a sum of positive weights, such as a mixture at an outlier, can be too small to add as it stands."""
    return bounds(total).low < 1e-290 and not is_wide(total) and all(bounds(_finite_log(p)).finite for p in parts)


def _finite_log(weight: Expr) -> Expr:
    match weight:
        case Op("*", factors):
            return op("+", *map(_finite_log, factors))
        case Op("/", (top, bottom)):
            return minus(_finite_log(top), _finite_log(bottom))
    return op("log", weight)


def _distributed(term: Term, scale: Expr, factors: tuple[Expr, ...]) -> list[Term] | None:
    """`a * (b + c)` and `a * sum(...)`, so that b and c do not seem to interact."""
    for k, factor in enumerate(factors):
        if not (factor.random and isinstance(factor, Op | Reduce)):
            continue
        others = op("*", scale, *factors[:k], *factors[k + 1 :])
        if is_wide(others) or not (bounds(others).finite and bounds(factor).finite):
            continue
        if isinstance(factor, Reduce) and factor.name == "sum":
            if volume((*term.axes, *factor.axes)) <= MOST_LIFTED_TERMS:
                lifted = _lifted(term, factor)
                return [replace(lifted, body=op("*", others, lifted.body))]
        elif isinstance(factor, Op) and factor.name == "+":
            scopes = {frozenset(sites_of(part)) for part in factor.arguments if part.random}
            count = math.prod(len(f.arguments) for f in factors if isinstance(f, Op) and f.name == "+")
            if is_large(term.body) and _is_small_table(term.body):
                continue
            if is_wide(factor) or (len(scopes) > 1 and count <= MOST_DISTRIBUTED_PARTS * len(factor.arguments)):
                return [replace(term, body=op("*", others, part)) for part in factor.arguments]
    return None


def unrolled_reduction(expr: Expr, most: int = MOST_UNROLLED_ITEMS) -> Expr | None:
    if not (isinstance(expr, Reduce) and expr.random and volume(expr.axes) <= most):
        return None
    items = [(substitute(expr.mask, point), substitute(expr.body, point)) for point in points_of(expr.axes)]
    if expr.name == "distinct":
        pairs = [(a, b) for k, a in enumerate(items) for b in items[:k]]
        return op("and", *(op("or", op("not", op("and", a[0], b[0])), op("!=", a[1], b[1])) for a, b in pairs))
    neutral = Const(REDUCTIONS[expr.name][1])
    return op(UNROLLED_AS[expr.name], *[op("where", mask, body, neutral) for mask, body in items] or [neutral])


def _without_zeros(tunable: set[Input], expr: Expr) -> Expr | None:
    """A sum with a sparse matrix of fixed weights reads only the sites whose weight is not 0."""
    match expr:
        case Reduce(mask=mask, body=Op("*", factors) as item, name="sum") if item.random and bounds(item).finite:
            fixed = (f for f in factors if not f.random and inputs_of(f) and tunable.isdisjoint(inputs_of(f)))
            counts = op("and", *(op("!=", factor, 0) for factor in fixed))
            axes = ordered(counts.free)
            if volume(axes) <= MOST_LIFTED_TERMS and count_points(axes, counts) < volume(axes) / 2:
                return replace(expr, mask=op("and", mask, counts))
    return None


def _regrouped(parts: list[Term]) -> list[Term]:
    """The parts of one statement that read the same sites, added up again."""
    if len(parts) == 1:
        return parts
    groups: dict[object, Term] = {}
    for part in parts:
        read = part.body if is_wide(part.body) else frozenset(sites_of(part.body))
        key = (part.axes, part.mask, part.hard, read, is_large(part.body))
        if key in groups:
            part = replace(part, body=op("and" if part.hard else "+", groups[key].body, part.body))
        groups[key] = part
    return list(groups.values())


def _require_defined(term: Term) -> None:
    known = bounds(term.body)
    if term.hard or (not known.undefined and known.high < math.inf):
        return
    if (values := all_values(term.body, term.mask)) is None:
        return  # left for the run to meet
    if np.isnan(values).any() or np.isposinf(values).any():
        raise undefined_term(term, bool(np.isnan(values).any()))


def undefined_term(term: Term, is_nan: bool) -> ModelError:
    for part in walk(term.body):
        if is_nan and isinstance(part, Op) and part.name == "log":
            weights = all_values(part.arguments[0], term.mask)
            if weights is not None and (weights < 0).any():
                message = f"this takes the logarithm of a negative weight, {weights.min():g}"
                return ModelError(message, term.span, "a `factor` or `chain` takes weights; a `score` takes their logs")
    hint = "`-inf * 0` is NaN: forbid with `require`" if is_nan else "a score must be finite, or -inf to forbid"
    return ModelError(f"this term is {'NaN' if is_nan else '+inf'} for some values of its variables", term.span, hint)


def negative_train(effect: str, span: Span | None) -> InferenceError:
    hint = "fit a train to the root of the weights, and use its square: `factor A(f)**2`"
    return InferenceError(f"the train has negative entries, which {effect}", span, hint)


def _is_signed(term: Term) -> bool:
    logs = (part.arguments[0] for part in walk(term.body) if isinstance(part, Op) and part.name == "log")
    powers = filter(None, map(train_power, logs))
    return any(power % 2 and min(core.min() for core in entry.train.cores) < 0 for entry, power in powers)


def met_undefined(terms: Sequence[Term]) -> IsaxcError:
    """For a NaN or +inf that no check could prove, and that a run has now met."""
    suspects = [term for term in terms if not term.hard and not bounds(term.body).finite]
    suspects = [term for term in suspects if is_wide(term.body)] or suspects or list(terms)
    if all(map(_is_signed, suspects)):
        return negative_train("give some assignments a negative weight", suspects[0].span)
    which = "this term" if len(suspects) == 1 else "one of these terms"
    hint = "a score must be finite or -inf, and its subscripts in range, for all values of the variables"
    error = ModelError(f"{which} is NaN or +inf for some values of its variables", suspects[0].span, hint)
    error.diagnostics += [Diagnostic("or this one", term.span, severity="note") for term in suspects[1:5]]
    return error
