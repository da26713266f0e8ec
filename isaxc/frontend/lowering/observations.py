"""`observe`, in a model or as an option."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from isaxc.data.declared import truth_label
from isaxc.diagnostics import ModelError, Span, UsageError, suggestion
from isaxc.frontend.lowering.scope import Declarations, Scope
from isaxc.frontend.syntax import tree as ast
from isaxc.model import Model, Observation, Term
from isaxc.model.algebra import each_site, op, position_in
from isaxc.model.evaluate import evaluate, list_points, site_numbers
from isaxc.model.expr import ONE, Const, Lookup, Site
from isaxc.model.objects import Domain, Floats, Input, Ints, Variable
lazy from isaxc.frontend.checks import sizes
lazy from isaxc.frontend.checks.validate import validated
lazy from isaxc.frontend.lowering import bindings, contents, expressions, for_clauses, labels


def observation(node: ast.Observe, scope: Scope) -> Observation:
    space = for_clauses.open_clause(node.clause, [node.target, node.value], scope)
    target, axes = expressions.whole_array(node.target, space.scope)
    mask = validated(space.mask)
    site = validated(target.expr, mask)
    if not isinstance(site, Site) or site.twin:
        raise ModelError(
            "only a variable or one of its sites can be observed", node.target.span, "use `require` for a formula"
        )
    if isinstance(node.value, ast.String) and not target.labels:
        hint = f"read the file first: `data seen[n] = {node.value.span.summary(40)}`"
        raise ModelError("text cannot be observed here", node.value.span, hint)
    domain = site.variable.domain
    value, value_axes = expressions.whole_array(node.value, space.scope, target.labels)
    value = labels.truth_as_label(value, node.value, scope, target.labels)
    if value_axes and value_axes != axes:
        shapes = [[axis.size for axis in these] for these in (value_axes, axes)]
        raise ModelError(
            f"this is shaped {shapes[0]}, but what it observes is shaped {shapes[1]}",
            node.value.span,
            "use the same shape",
        )
    if value.labels and not target.labels:
        raise ModelError(
            f"this is a label, but `{site.variable.name}` holds numbers", node.value.span, f"its domain is {domain}"
        )
    seen = scope.structural(expressions.fixed(value.expr, node.value, "an observed value"), node.value.span)
    seen = validated(seen, mask, missing_ok=True)
    sizes.require_listable((*space.axes, *axes), "observed sites", node.span)
    points, count = list_points((*space.axes, *axes), op("and", mask, op("known", seen)))
    if target.labels and (value.labels or isinstance(seen, Const)):  # an array of numbers holds positions
        seen = labels.relabelled(replace(value, expr=seen), domain, node.value.span)
    numbers = np.broadcast_to(evaluate(seen, points, 1), count)
    positions, sites = domain.positions_of(numbers), site_numbers(site, points, count)
    if (positions < 0).any():
        k = int(positions.argmin())
        shown = "this label" if value.labels else f"{numbers[k]:g}"
        message = f"`{site.variable.site_name(int(sites[k]))}` cannot be {shown}: its domain is {domain}"
        hint = "a spin is -1 or 1" if domain.is_spin else "leave a cell empty, or write `NA`, to leave its site free"
        raise ModelError(message, node.value.span, hint)
    return Observation(site.variable, sites, positions, node.span)


def given_sites(model: Model, given: Mapping[str, object], option: str) -> Iterator[tuple[Variable, Ints]]:
    """For `init` and `observe`: each named variable, with a position or -1 for each of its sites."""
    variables = {variable.name: variable for variable in model.variables}
    for target, value in given.items():
        name, bracket, subscripts = (target, "", "") if target in variables else target.partition("[")
        variable = _named(variables, name.strip(), option)
        if bracket:
            value = {tuple(text.strip().strip("\"'") for text in subscripts.rstrip("] ").split(",")): value}
        is_partial = isinstance(value, Mapping)
        yield variable, (_named_positions if is_partial else bindings.site_positions)(variable, value, option)


def _named(variables: Mapping[str, Variable], name: str, option: str) -> Variable:
    if name not in variables:
        hint = suggestion(name, variables) or "the variables are " + ", ".join(variables)
        raise UsageError(f"{option}: the model has no variable `{name}`", None, hint)
    return variables[name]


def _named_positions(variable: Variable, named: Any, option: str) -> Ints:
    """From a dict whose keys are subscripts. The sites that it leaves out are free."""
    by_depth: dict[int, dict[tuple[int, ...], object]] = defaultdict(dict)
    for key, value in _entries(named):
        axes = zip(key, variable.shape, variable.axis_domains, strict=False)
        places = ((_position(str(part), domain), length) for part, length, domain in axes)
        at = tuple(place for place, length in places if place is not None and 0 <= place < length)
        if not at or len(at) < len(key):
            message = f"{option}: `{variable.name}[{', '.join(map(str, key))}]` is not a site"
            raise UsageError(message, None, f"`{variable.name}` is shaped {list(variable.shape)}")
        by_depth[len(at)][at] = value
    positions = np.full(variable.shape, -1)
    for depth, values in by_depth.items():
        shape, domains = variable.shape[depth:], variable.axis_domains[depth:]
        if len(values) == 1:  # which may be typed, or a file
            (value,) = values.values()
        else:
            value, shape, domains = _stacked(values.values(), shape), (len(values), *shape), (None, *domains)
        part = replace(variable, shape=shape, axis_domains=domains)
        positions[tuple(np.transpose(list(values)))] = bindings.site_positions(part, value, option)
    return positions


def _stacked(values: Iterable[object], shape: tuple[int, ...]) -> list[object]:
    """A single value fills its row, as it would a whole variable."""
    return [np.full(shape, value, object) if shape and np.isscalar(value) else value for value in values]


def _entries(value: object, key: tuple[object, ...] = ()) -> Iterator[tuple[tuple[object, ...], object]]:
    if not isinstance(value, Mapping):
        yield key, value
        return
    for part, inner in value.items():
        yield from _entries(inner, key + (part if isinstance(part, tuple) else (part,)))


def _position(text: str, domain: Domain | None) -> int | None:
    if domain and (text := truth_label(text, domain.members)) in domain.positions:
        return domain.positions[text]
    try:
        return domain.positions.get(float(text)) if domain and not domain.labelled else int(text)
    except ValueError:
        return None


def with_observations(model: Model, given: Mapping[str, object]) -> Model:
    added = []
    for target, (variable, positions) in zip(given, given_sites(model, given, "observe"), strict=True):
        sites = np.flatnonzero(positions >= 0)
        added.append(Observation(variable, sites, positions.flat[sites], Span.of_text(f"observe {target}")))
    return replace(model, observations=(*model.observations, *added))


def given_likelihoods(model: Model, given: Mapping[str, object]) -> Iterator[tuple[Variable, Floats]]:
    """Soft evidence: each named variable, with a log weight for each value of each site."""
    variables = {variable.name: variable for variable in model.variables}
    for name, value in given.items():
        variable = _named(variables, name, "likelihood")
        domain, shape = variable.domain, (*variable.shape, variable.domain.size)
        wanted = bindings.expected(f"likelihood {name}", shape, (*variable.axis_domains, domain), None)
        weights = contents.contents(value, wanted, Scope(Declarations()), Path())[0].values
        if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any(axis=-1).all():
            hint = f"give a finite weight of at least 0 to each of {domain}, and not 0 to them all"
            raise UsageError(f"likelihood: these are not weights for `{name}`", None, hint)
        with np.errstate(divide="ignore"):
            logs = np.log(weights)
        yield variable, logs


def with_likelihoods(model: Model, given: Mapping[str, object]) -> Model:
    for variable, values in given_likelihoods(model, given):
        logs, span = Input(f"log_likelihood_{variable.name}", values), Span.of_text(f"likelihood {variable.name}")
        axes, site = each_site(variable)
        term = Term(axes, ONE, Lookup(logs, (*axes, position_in(variable.domain, site))), span)
        model = replace(model, terms=(*model.terms, term), inputs=(*model.inputs, logs))
    return model


def given_values(model: Model, init: Mapping[str, object] | None) -> dict[str, Floats]:
    """The values that chains start from. NaN leaves a site to the method, and infinity draws it at random."""
    given: dict[str, Floats] = {}
    for variable, positions in given_sites(model.declared, init or {}, "init"):
        others = np.where(positions == bindings.AT_RANDOM, np.inf, given.get(variable.name, np.nan))
        given[variable.name] = np.where(positions >= 0, variable.domain.numbers[np.maximum(positions, 0)], others)
    for array, names in model.gathered.items():
        if not given.keys().isdisjoint(names):
            given[array] = np.array([given.pop(name, np.nan) for name in names])
    return given
