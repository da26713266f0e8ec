"""How far a wide rule is from holding. A chain can then be led towards it, and a ladder can soften it."""

from isaxc.analysis.terms.simplify import scale_and_rest
from isaxc.model.algebra import minus, op
from isaxc.model.bounds import bounds
from isaxc.model.expr import ONE, Expr, Match, Mismatches, Op, Reduce, is_wide, volume, walk


def violation(formula: Expr, known_step: float | None = None, least: float = 1) -> Expr:
    """0 where the formula holds, and elsewhere at least `least`: about how many sites would have to change.

    `known_step` is what one site adds to the sides of its comparisons.
    """
    match formula:
        case Match():
            return Mismatches(formula)
        case Op("and" | "or" as name, parts):
            return op("+" if name == "and" else "min", *(violation(part, known_step, least) for part in parts))
        case Op("==" | "<" | "<=" | ">" | ">=" as name, (left, right, *_)) if step := known_step or _step(
            minus(left, right)
        ):
            excess = minus(right, left) if ">" in name else minus(left, right)
            gap = op("abs", excess) if name == "==" else excess
            return op("where", formula, 0, op("max", op("/", gap, step), 1 if name in "<>" else least))
    return op("where", formula, 0, 1)


def _step(difference: Expr) -> float:
    """What one item adds to a linear expression of sums, on average. 0 if it is nothing of the kind."""
    parts = difference.arguments if isinstance(difference, Op) and difference.name == "+" else (difference,)
    random = [part for part in parts if part.random]
    cores = [scale_and_rest(part, ONE)[1] for part in random]
    known = bounds(op("+", *random))
    if not known.finite or not all(
        not is_wide(core) or (isinstance(core, Reduce) and core.name == "sum") for core in cores
    ):
        return 0.0
    items = sum(volume(part.axes) for part in walk(*random) if isinstance(part, Reduce) and part.random)
    return (known.high - known.low) / max(items, 1)
