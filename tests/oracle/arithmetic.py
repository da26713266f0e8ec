"""Operators and functions on plain values, with infinities and NaN where Python would raise."""

import math
import operator
from fractions import Fraction


def rational(value):
    """A float as the decimal that spells it, so that 0.1 + 0.2 is 0.3 and 1e18 + 0.7 keeps its 0.7."""
    if isinstance(value, float) and math.isfinite(value):
        return Fraction(repr(float(value)))
    return Fraction(value) if isinstance(value, int) else value


def unchanged(value):
    return value


def truth(value):
    if value not in (0, 1):
        raise ValueError(f"{value} is neither true nor false")
    return value == 1


def log(x):
    return -math.inf if x == 0 else math.log(x)


def exp(x):
    try:
        return math.exp(x)
    except OverflowError:
        return math.inf


def divide(a, b):
    return a / b if b != 0 else a * math.inf


def power(a, b):
    if isinstance(a, Fraction) and a and b == int(b):
        return a ** int(b)
    return math.inf if a == 0 and b < 0 else math.pow(a, b)


UNARY = {"+": operator.pos, "-": operator.neg, "not": lambda value: not truth(value)}

BINARY = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": power,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda value, members: value in members,
    "not in": lambda value, members: value not in members,
}

FUNCTIONS = {
    "exp": exp,
    "log": log,
    "sqrt": math.sqrt,
    "abs": abs,
    "floor": lambda x: x if math.isinf(x) else math.floor(x),
    "sin": math.sin,
    "cos": math.cos,
    "tanh": math.tanh,
    "min": min,
    "max": max,
}

REDUCTIONS = {
    "sum": sum,
    "prod": math.prod,
    "mean": lambda values: sum(values) / len(values),
    "count": lambda values: sum(map(truth, values)),
    "all": lambda values: all(map(truth, values)),
    "any": lambda values: any(map(truth, values)),
    "min": min,
    "max": max,
    "distinct": lambda values: len(set(values)) == len(values),
}

CONSTANTS = {"true": True, "false": False, "pi": math.pi, "inf": math.inf}
