"""Legal, but rarely meant."""

import unicodedata
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from isaxc.diagnostics import Diagnostic, Span
from isaxc.frontend.lowering import expressions
from isaxc.frontend.lowering.contents import GENERATORS
from isaxc.frontend.lowering.scope import Scope
from isaxc.frontend.syntax import tree as ast
from isaxc.model import Model
from isaxc.model.evaluate import count_points
from isaxc.model.expr import sites_of
from isaxc.model.objects import BITS, SPINS, Floats, Input, Ints


def lints(
    model: Model, statements: Sequence[ast.Statement], scope: Scope, inputs: dict[str, Input], bound: set[str]
) -> list[Diagnostic]:
    declared = [node for node in statements if isinstance(node, ast.Data)]
    found = [
        *_empty_statements(model, statements),
        *_idle_variables(model),
        *_unused(declared, scope),
        *_look_alike_labels(declared, scope),
        *_shared_seeds([node for node in declared if node.name.text not in bound], scope),
        *_probability_fields(statements, scope, inputs),
        *_unread_weights(scope.declared.weighted_graphs, inputs, bound),
        *(lint for edge_list in scope.declared.edge_lists for lint in _edge_list(*edge_list)),
    ]
    return sorted(found, key=lambda lint: lint.span.start if lint.span else 0)


def _warning(message: str, span: Span | None, hint: str) -> Diagnostic:
    return Diagnostic(message, span, hint, "warning")


def _empty_statements(model: Model, statements: Sequence[ast.Statement]) -> Iterator[Diagnostic]:
    filled = {term.span for term in model.terms if count_points(term.axes, term.mask)}
    filled |= {observation.span for observation in model.observations if observation.sites.size}
    for node in statements:
        makes_terms = isinstance(node, ast.Term | ast.Along | ast.Hyperedge | ast.Coupling | ast.Observe)
        if makes_terms and node.span not in filled:
            yield _warning("this statement has no terms", node.span, "its range or its filter leaves nothing")


def _unused(declared: Sequence[ast.Data], scope: Scope) -> Iterator[Diagnostic]:
    for node in declared:
        if node.name.text not in scope.declared.used:
            yield _warning(f"`{node.name.text}` is never used", node.name.span, "use it or remove it")


def _shared_seeds(declared: Sequence[ast.Data], scope: Scope) -> Iterator[Diagnostic]:
    seeds: dict[float, str] = {}
    for node in declared:
        if isinstance(node.value, ast.Call) and node.value.name.text in GENERATORS:
            name, seed = node.name.text, node.value.arguments[-1]
            if (first := seeds.setdefault(expressions.constant(seed, scope, "a seed"), name)) != name:
                message = f"`{name}` has the same seed as `{first}`, so they are not independent"
                yield _warning(message, seed.span, "give each array its own seed")


def _probability_fields(
    statements: Sequence[ast.Statement], scope: Scope, inputs: dict[str, Input]
) -> Iterator[Diagnostic]:
    for node in statements:
        match node:
            case ast.Along("field", ast.Name(name), variable) if name in inputs:
                rows = inputs[name].values
                if scope.variable(variable).domain in (SPINS, BITS) or rows.shape[-1] < 2:
                    continue
                if ((rows >= 0) & (rows <= 1)).all() and np.allclose(rows.sum(axis=-1), 1, atol=1e-3):
                    message = f"the rows of `{name}` sum to 1, but a field takes logarithms"
                    yield _warning(message, node.span, f"write `field log({name}) on {variable.text}`")


def _unread_weights(graphs: Sequence[ast.Data], inputs: dict[str, Input], bound: set[str]) -> Iterator[Diagnostic]:
    for node in graphs:
        name = node.name.text
        if not any(inputs[other].shape == inputs[name].shape[:1] for other in bound & inputs.keys()):
            hint = f"declare `data w[{node.axes[0].span.text}]` and bind the same graph to it"
            lint = _warning(f"the graph bound to `{name}` has weights, which are not read", node.span, hint)
            # Only Python binds a graph, and there no one is shown the lints.
            warnings.warn(f"{lint.message}: {hint}", stacklevel=1)
            yield lint


def _look_alike_labels(declared: Sequence[ast.Data], scope: Scope) -> Iterator[Diagnostic]:
    for name in (node.type for node in declared if node.type):
        domain = scope.declared.domains.get(name.text)
        if not (domain and domain.labelled and scope.declared.places[name.text] == name.span):
            continue
        seen: dict[str, str] = {}
        for label in map(str, domain.members):
            plain = unicodedata.normalize("NFKC", label).casefold().strip(" .\u200b")
            if len(plain) > 2 and (first := seen.setdefault(plain, label)) != label:
                message = f"`{first}` and `{label}` look alike, but are two members of `{name.text}`"
                yield _warning(message, name.span, "if they are one, spell it one way in the data")
                break


def _idle_variables(model: Model) -> Iterator[Diagnostic]:
    read = {site.variable for site in sites_of(*(term.body for term in model.terms))}
    read |= {observation.variable for observation in model.observations}
    for variable in model.variables:
        if variable not in read:
            yield _warning(f"`{variable.name}` is in no term", variable.span, "all of its values are equally likely")


def _edge_list(rows: Ints, cells: Floats, span: Span) -> Iterator[Diagnostic]:
    if rows.shape[1] > 2 and len(rows) and (np.abs(cells[:, -1]) == 1).all():
        hint = 'if these are weights, read them as data of their own: `"file:0,1"` and `"file:2"`'
        yield _warning("the last column of this edge list is all 1 or -1, and is read as sites and pads", span, hint)
    if rows.shape[1] == 2 and (gaps := np.isnan(cells).any(axis=1)).any():
        message = f"row {int(gaps.argmax())} of this edge list has a missing end, so it joins no two sites"
        yield _warning(
            message, span, "fill the cell, or write -1 for a pad; a site called `NA` needs a declared domain"
        )
    if rows.shape[1] == 2:
        first, second = rows[(rows >= 0).all(axis=1)].T
        stride = rows.max(initial=0) + 1
        forward, backward = ((first * stride + second)[first < second], (second * stride + first)[first > second])
        both = np.isin(backward, forward, kind="sort").sum() if len(forward) and len(backward) else 0
        if both and 2 * both >= len(backward):
            yield _warning(
                "this edge list holds both directions, so those edges count twice", span, "keep one row for each edge"
            )
