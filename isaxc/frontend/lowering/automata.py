"""`automaton` declarations: a block of moves, or a table."""

from functools import cache

import numpy as np

from isaxc import limits
from isaxc.diagnostics import ModelError, Span, suggestion
from isaxc.frontend.checks import sizes
from isaxc.frontend.checks.validate import validated
from isaxc.frontend.lowering import expressions, sets
from isaxc.frontend.lowering.scope import Machine, Scope
from isaxc.frontend.syntax import tree as ast
from isaxc.model.evaluate import tabulate_fully
from isaxc.model.objects import Automaton, Domain, Floats


def machine(node: ast.Automaton, scope: Scope) -> Machine:
    needed = ("start", "accept") if node.moves is not None else ("start", "accept", "table")
    options = {option.name: option.value for option in node.options}
    hint = "give `start`, `accept`, and either `table` or a block of moves in braces"
    for option in node.options:
        if option.name not in needed or options[option.name] is not option.value:
            raise ModelError(
                f"`{option.name}` cannot stand here",
                option.span,
                suggestion(option.name, set(needed) - set(options)) or hint,
            )
    if missing := [name for name in needed if name not in options]:
        raise ModelError(f"this automaton has no `{missing[0]}`", node.name.span, hint)
    return _from_table(node, options, scope) if node.moves is None else _from_moves(node, node.moves, options, scope)


def _items(node: ast.Expr) -> tuple[ast.Expr, ...]:
    return node.items if isinstance(node, ast.SetLiteral) else (node,)


def _state_name(node: ast.Expr) -> str:
    if not isinstance(node, ast.Name | ast.String | ast.Number):
        raise ModelError("this is not a state", node.span, "a state is a name or a number")
    return f"{node.value:.17g}" if isinstance(node, ast.Number) else node.text


def _from_moves(
    node: ast.Automaton, moves: tuple[ast.Move, ...], options: dict[str, ast.Expr], scope: Scope
) -> Machine:
    names = (_state_name(state) for move in moves for state in (move.source, move.target))
    states = {name: k for k, name in enumerate(dict.fromkeys(names if moves else [_state_name(options["start"])]))}

    def state(named: ast.Expr) -> int:
        if (name := _state_name(named)) not in states:
            hint = suggestion(name, states) or "add a move to or from it"
            raise ModelError(f"no move names the state `{name}`", named.span, hint)
        return states[name]

    start = state(options["start"])
    accepting = np.isin(np.arange(len(states)), [state(item) for item in _items(options["accept"])])

    @cache
    def build(domain: Domain) -> Automaton:
        limits.require_within(len(states), limits.AUTOMATON_STATES, "automaton states", node.name.span)
        cells = len(states) * domain.size
        limits.require_within(cells, limits.AUTOMATON_MOVES, "automaton moves", node.name.span)
        table = np.full((1, len(states), domain.size), -1)
        for move in moves:
            for item in _items(move.values):
                at = 0, state(move.source), _position(item, domain, scope)
                if table[at] not in (-1, state(move.target)):
                    message = f"`{_state_name(move.source)}` already has a move on `{item.span.text}`"
                    raise ModelError(message, move.span, "keep one; a pattern in quotes may be ambiguous")
                table[at] = state(move.target)
        return Automaton(node.name.text, table, start, accepting)

    return Machine(lambda domain, _length, _span: build(domain))


def _position(node: ast.Expr, domain: Domain, scope: Scope) -> int:
    if domain.labelled and isinstance(node, ast.Name | ast.String):
        member: str | float = node.text
    else:
        member = expressions.constant(node, scope, "the value of a move")
    if member not in domain.positions:
        hint = suggestion(str(member), map(str, domain.members[:500])) or f"its values are {Domain(domain.members)}"
        raise ModelError(f"`{node.span.text}` is not a value of the line that this automaton reads", node.span, hint)
    return domain.positions[member]


def _array(node: ast.Expr, scope: Scope) -> Floats:
    value, axes = expressions.whole_array(node, scope)
    expr = expressions.fixed(value.expr, node, "an automaton")
    sizes.require_listable(axes, "cells in a table", node.span)
    return tabulate_fully(scope.structural(validated(expr), node.span), axes)


def _from_table(node: ast.Automaton, options: dict[str, ast.Expr], scope: Scope) -> Machine:
    table, where = _array(options["table"], scope), options["table"].span
    if table.ndim not in (2, 3):
        raise ModelError("a table of moves is [states, values] or [length, states, values]", where, "check its axes")
    limits.require_within(table.shape[-2], limits.AUTOMATON_STATES, "automaton states", where)
    if not table.size:
        raise ModelError("this table is empty", where, "give it at least one state and one value")
    states = np.arange(table.shape[-2])
    if (stray := table[~np.isin(table, [-1, *states])]).size:
        message = f"this table moves to state {stray[0]:g}, but its states are 0 to {len(states) - 1}"
        raise ModelError(message, where, "states count from 0, and -1 rejects")
    start = expressions.whole_number(options["start"], scope, "the start")
    accept = options["accept"]
    if sets.is_set(accept, scope):
        listed = sets.members(accept, scope)
        valid = set(listed) <= set(states.tolist())
        accepting = np.isin(states, listed if valid else [])
    else:
        flags = _array(accept, scope)
        accepting, valid = flags != 0, flags.shape == states.shape and bool(np.isin(flags, (0, 1)).all())
    if not valid or start >= len(states):
        hint = "`accept` is a set of states, or an array with a 0 or 1 for each"
        raise ModelError(
            f"this table has the states 0 to {len(states) - 1}", (options["start"] if valid else accept).span, hint
        )
    automaton = Automaton(node.name.text, table.reshape(-1, *table.shape[-2:]).astype(np.int64), start, accepting)

    def build(domain: Domain, length: int, span: Span) -> Automaton:
        if table.shape[-1] != domain.size or table.shape[:-2] not in ((), (length,)):
            message = (
                f"`{automaton.name}` has a table of shape {list(table.shape)}, "
                f"but this line has {length} sites with {domain.size} values"
            )
            raise ModelError(message, span, "the table is [states, values] or [length, states, values]")
        return automaton

    return Machine(build)
