"""Many variables without axes as one array, so that a program has code for the array and not for each of them."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from isaxc.model import Model
from isaxc.model.expr import Const, Expr, Site
from isaxc.model.objects import Domain, Variable
from isaxc.model.rewriting import rewritten

FEWEST_VARIABLES = 12


def with_gathered_variables(model: Model) -> Model:
    """An expression sees a label as its position, so domains with the same numbers share an array."""
    alike: dict[object, list[Variable]] = defaultdict(list)
    for variable in model.variables:
        alike[variable if variable.shape else tuple(variable.domain.numbers.tolist())].append(variable)
    if sum(len(group) for group in alike.values() if len(group) > 1) < FEWEST_VARIABLES:
        return model
    variables = tuple(_array_of(group) if len(group) > 1 else group[0] for group in alike.values())
    places = {part: (array, k) for array in variables for k, part in enumerate(array.parts)}

    def rule(expr: Expr) -> Expr | None:
        if not (isinstance(expr, Site) and expr.variable in places):
            return None
        array, k = places[expr.variable]
        return replace(expr, variable=array, subscripts=(Const(float(k)),))

    observations = list(model.observations)
    for number, seen in enumerate(observations):
        if seen.variable in places:
            array, k = places[seen.variable]
            observations[number] = replace(seen, variable=array, sites=np.full(len(seen.sites), k))
    return replace(rewritten(model, rule), variables=variables, observations=tuple(observations), ungathered=model)


def _array_of(parts: list[Variable]) -> Variable:
    first, name = parts[0], f"{parts[0].name} and {len(parts) - 1} more"  # which no model can declare
    domain = Domain(tuple(first.domain.numbers.tolist()))
    return Variable(name, (len(parts),), domain, (False,), (None,), first.span, tuple(parts))
