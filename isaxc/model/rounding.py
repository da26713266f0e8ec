"""How far float64 can leave an expression from its true value, and comparisons that forgive that much."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from isaxc.model.algebra import COMPARISONS, minus, op, rewrite
from isaxc.model.bounds import all_values, bounds
from isaxc.model.evaluate import array_values
from isaxc.model.expr import ONE, ZERO, Const, Expr, Lookup, Moment, Op, Reduce, Site, has_moment, volume

ROUNDING = 2.0**-53  # the relative error of one operation
MOST_ROUNDINGS = 1024  # longer sums are added in chunks, and their errors partly cancel
FINEST_STEP = 2**-10  # sums of such fractions are exact in floating point, as whole numbers are


class Error(NamedTuple):
    """A computed value is within `relative * abs(value) + absolute` of the true one."""

    relative: float
    absolute: float = 0.0  # what parts that cancel leave behind

    def at(self, size: float) -> float:
        return _times(self.relative, size) + self.absolute


def is_countable(values: np.ndarray) -> bool:
    return bool(np.all(np.abs(values) < 2**40) and np.all(values % FINEST_STEP == 0))


def is_exact(expr: Expr) -> bool:
    """Whether it is made of whole numbers or short binary fractions, in ways that round nothing."""
    if bounds(expr).whole or not bounds(expr).magnitude < 2**40:
        return bounds(expr).whole
    match expr:
        case Const(value):
            return is_countable(np.array(value))
        case Site(variable):
            return is_countable(variable.domain.numbers)
        case Lookup(array):
            return is_countable(np.nan_to_num(array_values(array)))
        case Op("*", factors):
            return sum(not bounds(factor).whole for factor in factors) == 1 and all(map(is_exact, factors))
        case Op("+" | "neg" | "abs" | "min" | "max" | "where" | "pick") | Reduce(name="sum" | "min" | "max"):
            return all(map(is_exact, expr.children))
    return False


def error_of(expr: Expr) -> Error:
    if "error" not in expr.__dict__:  # kept on the node, as its bounds are
        relative, absolute = Error(0.0) if is_exact(expr) else _error_of(expr)
        expr.__dict__["error"] = Error(min(relative, MOST_ROUNDINGS * ROUNDING), absolute if absolute < math.inf else 0)
    found: Error = expr.__dict__["error"]
    return found


def _error_of(expr: Expr) -> Error:
    match expr:
        case Const() | Site() | Lookup():
            return Error(ROUNDING)
        case Op("+", parts):
            return _of_sum(parts, 1)
        case Reduce(axes, _, body, "sum"):
            return _of_sum([body], volume(axes))
        case Op("*", factors):
            return _of_product(factors)
        case Op("/", (top, bottom)):
            return _of_product([top, op("**", bottom, -1)])
        case Op("neg" | "abs" | "min" | "max" | "where" | "pick") | Reduce(name="min" | "max"):
            return Error(*map(max, zip(*map(error_of, expr.children), strict=True)))
        case Op("**", (base, Const(power))):
            own, size = error_of(base), bounds(op("**", op("abs", base), power - 1)).magnitude
            return Error(abs(power) * own.relative + 2 * ROUNDING, _times(abs(power) * own.absolute, size))
        case Op("sqrt", (inner,)):
            return _error_of(Op("**", (inner, Const(0.5))))
        case Op("exp", (inner,)):
            return Error(2 * ROUNDING + error_of(inner).at(bounds(inner).magnitude))
        case Op("log", (inner,)):
            own = error_of(inner)
            return Error(2 * ROUNDING, own.relative + _times(own.absolute, bounds(op("/", 1, inner)).magnitude))
        case Op("tanh", (inner,)):
            return Error(error_of(inner).relative + 4 * ROUNDING, error_of(inner).absolute)
        case Op("sin" | "cos" | "%", (inner, *_)):
            return Error(2 * ROUNDING, error_of(inner).at(bounds(inner).magnitude))
    return Error(MOST_ROUNDINGS * ROUNDING)


def _of_sum(parts: Sequence[Expr], repeats: int) -> Error:
    errors = list(map(error_of, parts))
    additions = min(len(parts) * repeats - 1, MOST_ROUNDINGS)
    relative = max(error.relative for error in errors) + max(additions, 0) * ROUNDING
    cancelled = min(sum(max(bounds(p).high, 0) for p in parts), sum(max(-bounds(p).low, 0) for p in parts))
    return Error(relative, repeats * (sum(error.absolute for error in errors) + _times(2 * relative, cancelled)))


def _of_product(factors: Sequence[Expr]) -> Error:
    found, size = error_of(factors[0]), bounds(factors[0]).magnitude
    for factor in factors[1:]:
        own, own_size = error_of(factor), bounds(factor).magnitude
        absolute = _times(found.absolute, own_size) + _times(own.absolute, size)
        found, size = Error(found.relative + own.relative + ROUNDING, absolute), _times(size, own_size)
    return found


def _times(first: float, second: float) -> float:
    return first * second if first and second else 0.0


def typical_step(expr: Expr) -> float:
    """About what the least of the summands of a random expression adds to it when its sites change."""
    match expr:
        case Op("+" | "neg", parts):
            return min(typical_step(part) for part in parts if part.random)
        case Reduce(name="sum", body=body):
            return typical_step(body)
        case Op("/", (top, bottom)) if not bottom.random:
            return typical_step(op("*", top, op("/", 1, bottom)))
        case Op("*", factors) if len(random := [factor for factor in factors if factor.random]) == 1:
            weights = all_values(op("abs", op("*", *(factor for factor in factors if not factor.random))))
            sizes = np.zeros(0) if weights is None else weights[weights > 0]
            return float(np.median(sizes)) * typical_step(random[0]) if sizes.size else math.inf
    return (bounds(expr).high - bounds(expr).low) or math.inf


def forgiving(root: Expr, varies: Callable[[Expr], bool] = lambda expr: expr.random) -> Expr:
    """Each comparison of something that `varies`, with slack for the rounding of the summands that are present."""
    return rewrite(root, partial(_forgiving, varies))


def _forgiving(varies: Callable[[Expr], bool], expr: Expr) -> Expr | None:
    if isinstance(expr, Site):
        return expr
    if not (isinstance(expr, Op) and expr.name in COMPARISONS and len(expr.arguments) == 2 and varies(expr)):
        return None
    if all(is_exact(side) or isinstance(side, Const | Site | Lookup) for side in expr.arguments):
        return None
    left, right = sides = [forgiving(side, varies) for side in expr.arguments]
    sizes = [_summands_size(side) for side in sides]
    # Near a tie, a side in which nothing cancels is as large as the other. So a fixed budget gives a fixed slack.
    found = [
        size or (ZERO if side.random and not other.random else op("abs", side))
        for side, other, size in zip(sides, sides[::-1], sizes, strict=True)
    ]
    size = op("+", *found)
    size = size if bounds(size).finite else op("where", op("<", size, math.inf), size, 0)
    slack = op("*", float(f"{error_of(left).relative + error_of(right).relative + ROUNDING:.2g}"), size)
    if slack == ZERO:
        return op(expr.name, left, right)
    if slack.random or expr.name in ("==", "!=") or (left.random and right.random):
        return op(expr.name, left, right, slack)
    margin = slack if expr.name in ("<=", ">") else op("neg", slack)
    return op(expr.name, minus(left, margin), right) if right.random else op(expr.name, left, op("+", right, margin))


def _summands_size(expr: Expr) -> Expr | None:
    """The sum of the absolute values of what it adds up, or None if nothing in it can cancel."""

    def size(part: Expr) -> Expr:
        return _summands_size(part) or _absolute(part)

    def have_one_sign(*parts: Expr) -> bool:
        return all(bounds(part).low >= 0 for part in parts) or all(bounds(part).high <= 0 for part in parts)

    if is_exact(expr):
        return None
    match expr:
        case Op("+", parts) if not have_one_sign(*parts) or any(map(_summands_size, parts)):
            return op("+", *map(size, parts))
        case Reduce(name="sum", body=body) if not have_one_sign(body) or _summands_size(body):
            return replace(expr, body=size(body))
        case Op("neg" | "abs", (inner,)):
            return _summands_size(inner)
        case Op("*", factors) if any(map(_summands_size, factors)):
            return op("*", *map(size, factors))
        case Op("/", (top, bottom)) if _summands_size(top):
            return op("/", size(top), _absolute(bottom))
        case Op("where", (condition, *options)) if any(map(_summands_size, options)):
            return op("where", condition, *map(size, options))
        case Moment("expect", body) if not has_moment(body) and bounds(body).finite:
            return Const(bounds(body).magnitude)
    return None


def _absolute(expr: Expr) -> Expr:
    """With spins left out, so that a weighted sum of them has a fixed size."""
    match expr:
        case Site(variable) if variable.domain.is_spin:
            return ONE
        case Op("neg", (inner,)):
            return _absolute(inner)
        case Op("*", factors):
            return op("*", *map(_absolute, factors))
    return op("abs", expr)
