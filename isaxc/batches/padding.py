"""Examples of unequal length as one model: that of the longest, with whatever lies past an example's end left out.

What depends on the length is found by laying the model of the longest example beside that of a shorter one.
"""

from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from isaxc.batches.rewriting import Unshared
from isaxc.model import Model, Report, Term
from isaxc.model.algebra import each_site, minus, op, substitute
from isaxc.model.expr import ONE, Aggregate, Const, Derived, Expr, Index, Lookup, Match, fresh, sites_of, walk
from isaxc.model.externs import Extern
from isaxc.model.objects import Input, Variable
from isaxc.model.padding import inside, skipping_padding

PADDING = Input("examples.padding", np.zeros(()))  # how much shorter than the longest an example is


class Padded:
    """Raises `Unshared` unless every size and number is the same in both models, or differs by `gap`."""

    def __init__(self, long: Model, short: Model, gap: int, examples: Collection[str], padding: Expr) -> None:
        self.gap, self.examples, self.padding = gap, examples, padding
        self.pattern: list[bool] = []  # for each size and number in turn, whether it follows the length
        self._merged: dict[object, Expr] = {}
        self._arrays: dict[Derived, Derived] = {}
        ragged = {a: self._ragged(a, b) for a, b in _pairs(long.variables, short.variables)}
        for a, b in _pairs(long.observations, short.observations):
            same = np.array_equal(a.sites, b.sites) and np.array_equal(a.positions, b.positions)
            _require(same and ragged[a.variable] in ([], [0]))
        terms = [self._term(a, b) for a, b in _pairs(long.terms, short.terms)]
        terms += [_fixed_past_end(variable, axes, padding) for variable, axes in ragged.items() if axes]
        reports = tuple(self._report(a, b) for a, b in _pairs(long.reports, short.reports))
        self.model = replace(long, terms=tuple(terms), reports=reports, names={}, padding=padding, ragged=ragged)

    def _follows(self, long: float, short: float) -> bool:
        _require(long == short or long - short == self.gap)
        self.pattern.append(long != short)
        return long != short

    def _ragged(self, long: Variable, short: Variable) -> list[int]:
        axes = [k for k, sizes in enumerate(_pairs(long.shape, short.shape)) if self._follows(*sizes)]
        _require(long.domain.members == short.domain.members and not any(long.periodic[k] for k in axes))
        return axes

    def _mask(self, long: Term | Aggregate | Report, short: Term | Aggregate | Report) -> Expr:
        ends = [inside(a, self.padding) for a, b in _pairs(long.axes, short.axes) if self._follows(a.size, b.size)]
        return op("and", *ends, self._expr(long.mask, short.mask))

    def _term(self, long: Term, short: Term) -> Term:
        term = replace(long, mask=self._mask(long, short), body=self._expr(long.body, short.body))
        late = {
            at: length
            for site in sites_of(term.body)
            for at, length in zip(site.subscripts, site.variable.shape, strict=True)
            if self.padding in walk(at)
        }
        if len(late) != 1 or next(iter(late)).free:
            return term
        # A term on the last site becomes one on every site, of which only the last counts.
        ((at, length),) = late.items()
        axis = fresh("last", length, term.axes)
        mask = op("and", term.mask, op("==", axis, at))
        return replace(term, axes=(*term.axes, axis), mask=mask, body=substitute(term.body, {at: axis}))

    def _report(self, long: Report, short: Report) -> Report:
        return replace(long, mask=self._mask(long, short), value=self._expr(long.value, short.value))

    def _expr(self, long: Expr, short: Expr) -> Expr:
        if (long, short) not in self._merged:
            self._merged[long, short] = self._merge(long, short)
        return self._merged[long, short]

    def _merge(self, long: Expr, short: Expr) -> Expr:
        _require(type(long) is type(short))
        match long, short:
            case Const(a), Const(b):
                same = (np.isnan(a) and np.isnan(b)) or not self._follows(a, b)
                return long if same else minus(long, self.padding)
            case Index(a), Index(b):
                _require(a == b)
                return long
            case Lookup(Input(_, a), ()), Lookup(Input(name, b), ()) if name not in self.examples:
                return minus(float(a), self.padding) if self._follows(float(a), float(b)) else long
            case Match() as a, Match() as b:
                parts = ((getattr(each.automaton, name) for each in (a, b)) for name in ("moves", "start", "accepting"))
                _require(all(np.array_equal(*both) for both in parts) and a.mask == b.mask == ONE)
                line = replace(a, body=self._expr(a.body, b.body))
                return skipping_padding(line, self.padding) if self._follows(a.axes[0].size, b.axes[0].size) else line
            case Aggregate() as a, Aggregate() as b:
                mask = self._mask(a, b)
                return replace(a, mask=mask, body=self._expr(a.body, b.body), **self._others(a, b, "axes"))
        children = iter([self._expr(a, b) for a, b in _pairs(long.children, short.children)])
        return replace(long.map(lambda _: next(children)), **self._others(long, short))

    def _others(self, long: Expr, short: Expr, *skipped: str) -> dict[str, Any]:
        """Compares all that is no expression, and gives the merged array of a node that reads one."""
        merged = {}
        for name in (each.name for each in fields(long) if each.name not in ("span", *long.operands, *skipped)):
            a, b = getattr(long, name), getattr(short, name)
            if isinstance(a, Derived) and isinstance(b, Derived):
                if a not in self._arrays:
                    self._arrays[a] = replace(a, body=self._expr(a.body, b.body))
                merged[name] = self._arrays[a]
            elif isinstance(a, Input) and isinstance(b, Input):
                _require(a.name in self.examples or np.array_equal(a.values, b.values, equal_nan=True))
            else:
                _require(a.name == b.name if isinstance(a, Variable | Extern) else a == b)
        return merged


def _fixed_past_end(variable: Variable, ragged: Sequence[int], padding: Expr) -> Term:
    """A site past the end has one value, so that it adds nothing to Z."""
    axes, site = each_site(variable)
    formula = op(
        "or", op("and", *(inside(axes[k], padding) for k in ragged)), op("==", site, variable.domain.numbers[0])
    )
    assert variable.span
    return Term(axes, ONE, formula, variable.span, hard=True)


def _pairs[T](long: Sequence[T], short: Sequence[T]) -> list[tuple[T, T]]:
    _require(len(long) == len(short))
    return list(zip(long, short, strict=True))


def _require(alike: object) -> None:
    if not alike:
        raise Unshared
