"""Numbers below 2.2e-308, which XLA reads as 0. Their logarithms are taken from their bits; see `log_weight`."""

import sys
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from isaxc.diagnostics import InferenceError, Span
from isaxc.model.algebra import op, rewrite
from isaxc.model.bounds import all_values
from isaxc.model.expr import ONE, Aggregate, Const, Derived, Expr, Lookup, Op, inputs_of, walk
from isaxc.model.objects import Bools, Floats, Input

_has_subnormals: WeakKeyDictionary[Input, bool] = WeakKeyDictionary()


def _are_subnormal(values: Floats) -> Bools:
    return np.asarray((values < sys.float_info.min) & (values > -sys.float_info.min) & (values != 0))


def reads_subnormals(expr: Expr) -> bool:
    inputs = inputs_of(expr)
    for item in (item for item in inputs if item not in _has_subnormals):
        _has_subnormals[item] = bool(_are_subnormal(item.values).any())
    constants = (part.value for part in walk(expr, into_arrays=True) if isinstance(part, Const))
    return any(_has_subnormals[item] for item in inputs) or any(0 < abs(c) < sys.float_info.min for c in constants)


def require_unharmed(expr: Expr, mask: Expr, span: Span) -> None:
    """Refuses a statement whose value would change if its subnormal numbers were 0."""
    if not reads_subnormals(expr):
        return
    true, flushed = all_values(expr, mask), all_values(rewrite(expr, _flushed), mask)
    if true is None or flushed is None:
        for part in [expr.body] if isinstance(expr, Aggregate) else expr.children:
            require_unharmed(part, op("and", mask, expr.mask if isinstance(expr, Aggregate) else ONE), span)
    elif true.shape != flushed.shape or not np.allclose(true, flushed, rtol=1e-9, atol=1e-30, equal_nan=True):
        message = "this computes with a number below 2.2e-308, which compiled code takes for 0"
        raise InferenceError(message, span, "scale the numbers up, or give their logarithms to a `score`")


def _flushed(expr: Expr) -> Expr | None:
    match expr:
        case Op("log", (weight,)) if _is_only_chosen(weight):
            return expr
        case Const(value) if abs(value) < sys.float_info.min:
            return Const(0.0)
        case Lookup(Derived() as array):
            return replace(expr, array=replace(array, body=rewrite(array.body, _flushed)))
        case Lookup(Input(name, values)):
            return replace(expr, array=Input(name, np.where(_are_subnormal(values), 0, values)))
    return None


def _is_only_chosen(expr: Expr) -> bool:
    """Whether it picks a given number, and does no arithmetic on it."""
    match expr:
        case Op("where" | "pick", (_, *options)):
            return all(map(_is_only_chosen, options))
        case Lookup(Derived(body=body)):
            return _is_only_chosen(body)
    return isinstance(expr, Const | Lookup)
