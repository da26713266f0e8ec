"""Examples in batches. One model stands for all examples of a batch, which differ only in its values."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from isaxc.analysis.messages.parities import parity_equation
from isaxc.batches.padding import PADDING, Padded
from isaxc.batches.rewriting import Unshared, as_data, observing, replaceable, require_valid, taking, with_values
from isaxc.diagnostics import IsaxcError, ModelError
from isaxc.frontend.lowering.examples import Column, Examples, past_ends
from isaxc.frontend.syntax import tree as ast
from isaxc.model import Model, Term
from isaxc.model.algebra import is_truth, substitute
from isaxc.model.expr import Aggregate, Expr, Index, Lookup, Op, inputs_of, walk
from isaxc.model.objects import Bools, Floats, Input, Ints, Variable
from isaxc.model.padding import reading_padding
from isaxc.model.rewriting import rewritten

Memo = dict[object, Any]  # what one call has worked out, for the next with examples of the same shapes

MOST_TRIED = 20  # if this many first examples all fail, the fault is the model's
SHORT = 4  # so short an example may lack some terms altogether
SYMBOLIC = ast.Term | ast.Along | ast.Hyperedge | ast.Coupling | ast.Let | ast.Report


@dataclass(frozen=True)
class Batch:
    """Each array has a leading axis over the examples."""

    numbers: Ints  # of its examples among all
    model: Model
    data: Mapping[Input, Floats] = field(default_factory=dict)
    seen: Mapping[Variable, Floats] = field(default_factory=dict)  # values, or NaN where a site is free

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def ragged(self) -> Mapping[Variable, Sequence[int]]:
        return self.model.ragged

    def take(self, rows: Ints | slice) -> Batch:
        data, seen = ({key: values[rows] for key, values in part.items()} for part in (self.data, self.seen))
        return replace(self, numbers=self.numbers[rows], data=data, seen=seen)  # type: ignore[arg-type]

    def past_end(self, variable: Variable) -> Bools:
        """Which sites are padding."""
        past = np.zeros((len(self), *[1] * len(variable.shape)), bool)
        for axis in self.ragged.get(variable, ()):
            at = np.indices(variable.shape, sparse=True)[axis]
            past = past | (at >= variable.shape[axis] - self.data[PADDING].reshape(past.shape[0], *[1] * at.ndim))
        return np.broadcast_to(past, (len(self), *variable.shape))

    def hides(self, variable: Variable) -> bool:
        """Whether some example leaves some site of it free."""
        return variable not in self.seen or bool((np.isnan(self.seen[variable]) & ~self.past_end(variable)).any())

    def observed(self, drop_variables: bool = False) -> Batch:
        """With its observations as data, and the model's variables that are never free as data too, if asked."""
        dropped = {v for v in replaceable(self.model) if not self.hides(v)} if drop_variables else set()
        values = {v: np.nan_to_num(s, nan=v.domain.numbers[0]) if v in dropped else s for v, s in self.seen.items()}
        inputs = {
            v: Input(f"{v.name}.seen", own[0, ...] if v in dropped else np.full(v.shape, np.nan))
            for v, own in values.items()
        }
        model = as_data(self.model, {v: item for v, item in inputs.items() if v in dropped})
        model = observing(model, {v: item for v, item in inputs.items() if v not in dropped})
        return replace(self, model=model, data={**self.data, **{inputs[v]: own for v, own in values.items()}}, seen={})

    def by_length(self) -> list[Batch]:
        """With patterns that read no padding, as the moves of a sampler need. That takes a batch for each length."""
        if not any(reading_padding(part, self.model.padding) for part in walk(*roots_of(self.model))):
            return [self]

        def shortened(gap: int, expr: Expr) -> Expr | None:
            if not (line := reading_padding(expr, self.model.padding)):
                return None
            axis = Index(line.axes[0].name, line.axes[0].size - gap)
            return replace(line, axes=(axis,), body=substitute(line.body, {line.axes[0]: axis}))

        gaps = self.data[PADDING].astype(int)
        return [
            replace(self.take(np.flatnonzero(gaps == gap)), model=rewritten(self.model, partial(shortened, gap)))
            for gap in np.unique(gaps).tolist()
        ]

    def single(self, row: int) -> Batch:
        """One example, with nothing left to vary."""
        whole = self.take(slice(row, row + 1)).by_length()[0].observed()
        syndromes = set(inputs_of(*(term.body for term in self.model.terms if term.hard and parity_equation(term))))
        tunable = tuple(item for item in whole.model.tunable if item not in syndromes)
        model = replace(whole.model, tunable=tunable, padding=None, ragged={})
        return Batch(whole.numbers, with_values(model, {item: own[0] for item, own in whole.data.items()}))


@dataclass(frozen=True)
class Template:
    """What a batch's examples share. It holds one example's values, but is right for any others of these shapes."""

    checked: Model  # before its filters became conditions
    model: Model
    inputs: Mapping[str, Input]

    @cached_property
    def is_guarding(self) -> bool:
        """Whether examples decide which cells are read, so that even those without a gap need checking."""
        parts = list(walk(*roots_of(self.checked), into_arrays=True))
        deciding = [part for part in parts if is_truth(part)]
        deciding += [at for part in parts if isinstance(part, Lookup) for at in part.subscripts]
        deciding += [part.arguments[0] for part in parts if isinstance(part, Op) and part.name == "where"]
        deciding += [part.mask for part in (*parts, *self.checked.terms) if isinstance(part, Aggregate | Term)]
        return not set(self.inputs.values()).isdisjoint(inputs_of(*deciding))


def batches(examples: Examples, memo: Memo) -> list[Batch]:
    """All examples in one batch if they can be; else those of each shape; else each on its own."""
    return list(_grouped(examples, np.arange(len(examples.shapes)), memo))


def sound_batches(examples: Examples, memo: Memo) -> tuple[list[Batch], dict[int, IsaxcError]]:
    """The batches of the examples for which the model can be lowered, and the errors of the others."""
    numbers, errors = np.arange(len(examples.shapes)), dict[int, IsaxcError]()
    try:
        return batches(examples, memo), errors
    except ModelError:
        for number in numbers.tolist():
            try:
                examples.model(number)
            except ModelError as error:
                errors[number] = error.with_traceback(None)
            if len(errors) == number + 1 == min(len(numbers), MOST_TRIED):
                raise
    return list(_grouped(examples, np.setdiff1d(numbers, list(errors)), {})), errors


def _grouped(examples: Examples, numbers: Ints, memo: Memo) -> Iterator[Batch]:
    try:
        yield _batch(examples, numbers, memo)
    except Unshared:
        shapes, kinds = np.unique(examples.shapes[numbers], axis=0, return_inverse=True)
        short = (shapes[kinds][:, np.ptp(shapes, axis=0) > 0] <= SHORT).any(axis=1)
        if len(shapes) == 1:
            groups = list(numbers[:, None])
        elif short.any() and not short.all():
            groups = [numbers[~short], numbers[short]]
        else:
            groups = [numbers[kinds == kind] for kind in range(len(shapes))]
        for group in groups:
            yield from _grouped(examples, group, {})


def _batch(examples: Examples, numbers: Ints, memo: Memo) -> Batch:
    shapes = examples.shapes[numbers]
    gaps = shapes.max(axis=0) - shapes
    padding = gaps.max(axis=1, initial=0)
    if (gaps[:, gaps.any(axis=0)] != padding[:, None]).any():
        raise Unshared
    if len(numbers) == 1:
        model = examples.model(int(numbers[0]))
        return Batch(numbers, model, {}, _seen(examples, numbers, model))
    key = (*examples.data, *examples.seen, *examples.sizes, *shapes.max(axis=0), *gaps.any(axis=0), *np.unique(padding))
    if memo.get("examples") != key:
        template = _template(examples, numbers, padding)
        memo.clear()
        memo.update(examples=key, template=template)
    template = memo["template"]
    data = {item: _filled(examples.data[name], numbers, item.values) for name, item in template.inputs.items()}
    data |= {PADDING: padding.astype(float)} if padding.any() else {}
    try:
        if template.is_guarding or any(np.isnan(values).any() for values in data.values()):
            require_valid(template.checked, data)
    except ModelError:
        for number in numbers:  # which says more exactly what is wrong, and where
            examples.model(number)
        raise Unshared from None
    return Batch(numbers, template.model, data, _seen(examples, numbers, template.model))


def _template(examples: Examples, numbers: Ints, padding: Ints) -> Template:
    model = examples.model(int(numbers[padding.argmin()]))
    inputs = inputs_given(examples, model)
    if not padding.any():
        return Template(model, taking(model, inputs.values()) if inputs else model, inputs)
    padded = padded_model(examples, numbers, padding, model, Lookup(PADDING, ()))
    return Template(padded, taking(padded, [*inputs.values(), PADDING]), inputs)


def roots_of(model: Model) -> list[Expr]:
    pairs = (*((term.mask, term.body) for term in model.terms), *((r.mask, r.value) for r in model.reports))
    return [part for pair in pairs for part in pair]


def _seen(examples: Examples, numbers: Ints, model: Model) -> dict[Variable, Floats]:
    return {v: _cut(examples.seen[v.name], numbers) for v in model.variables if v.name in examples.seen}


def _cut(column: Column, numbers: Ints) -> Floats:
    rows = slice(None) if len(numbers) == len(column.values) else numbers
    return column.values[(rows, *map(slice, column.shapes[numbers].max(axis=0)))]


def inputs_given(examples: Examples, model: Model) -> dict[str, Input]:
    """Those that examples replace. Raises `Unshared` if the model has consumed the values of one."""
    read = {item.name: item for item in inputs_of(*roots_of(model))}
    in_rules = inputs_of(*(part for term in model.terms if term.hard for part in _shaping_parts(term, model)))
    for name, column in examples.data.items():
        item = read.get(name)
        is_structure = item not in model.tunable
        # A single number that is structure has been written into the model.
        if is_consumed(examples.file.statements, name, is_structure) or (is_structure and column.values.ndim == 1):
            raise Unshared
        if item in in_rules:
            raise Unshared
    return {name: read[name] for name in examples.data if name in read}


def _shaping_parts(rule: Term, model: Model) -> list[Expr]:
    """Examples may differ in which parity a rule asks for, as the syndromes of a code do."""
    form = None if model.learned else parity_equation(rule)
    return [rule.mask, *(form.structure if form else [rule.body])]


def _filled(column: Column, numbers: Ints, longest: Floats) -> Floats:
    """Padded with the longest example's own cells, which are harmless wherever a term reads them."""
    values = _cut(column, numbers)
    np.copyto(values, longest, where=past_ends(column.shapes[numbers], longest.shape))
    return values


def padded_model(examples: Examples, numbers: Ints, padding: Ints, longest: Model, as_read: Expr) -> Model:
    """`padding` has that of each example, and `as_read` stands for it in the model."""
    statements = examples.file.statements
    declared = (node for node in statements if isinstance(node, ast.Data) and node.name.text in examples.data)
    columns = {node.name.text: node for node in declared}
    sizes = set(examples.sizes).union(
        *(
            ast.names_in(axis)
            for name, node in columns.items()
            for axis, lengths in zip(node.axes, examples.data[name].shapes[numbers].T, strict=True)
            if np.ptp(lengths)
        )
    )
    gaps, rows = (each[1:] for each in np.unique(padding, return_index=True))
    checked = slice(None) if uses_sizes(statements, sizes) else slice(-1, None)
    first, *others = (
        Padded(longest, examples.model(int(numbers[row])), int(gap), examples.data, as_read)
        for gap, row in zip(gaps[checked], rows[checked], strict=True)
    )
    if any(other.pattern != first.pattern for other in others):
        raise Unshared
    return first.model


def is_consumed(statements: Sequence[ast.Statement], name: str, is_structure: bool) -> bool:
    """Whether data, or a `let` of it, sets a default, a size, a range, an edge list, an automaton or an observation."""
    names = {name}
    arrays = {node.name.text for node in statements if isinstance(node, ast.Data)}
    for node in statements:
        if names.isdisjoint(ast.names_in(node)) or (isinstance(node, ast.Data | ast.Param) and node.name.text == name):
            continue
        if not isinstance(node, SYMBOLIC):
            return True
        if is_structure and any(not names.isdisjoint(ast.names_in(part)) for part in _evaluated(node, arrays)):
            return True
        names |= {node.name.text} if isinstance(node, ast.Let) else set()
    return False


def _evaluated(node: ast.Node, arrays: Collection[str]) -> Iterator[ast.Node]:
    """The parts of a statement whose values may shape it."""
    match node:
        case ast.Binder() | ast.Slice():
            yield node
        case ast.Coupling(graph=graph):
            yield graph
        case ast.Subscript(name, subscripts):
            yield from (at for at in subscripts if name.text not in arrays or not isinstance(at, ast.Subscript))
    for child in ast.children(node):
        yield from _evaluated(child, arrays)


def uses_sizes(statements: Sequence[ast.Statement], sizes: Collection[str]) -> bool:
    """Whether a size is anything more than an axis of declarations, so that each length needs checking."""

    def read(node: ast.Statement) -> set[str]:
        own = (getattr(node, "name", None), *(node.axes if isinstance(node, ast.Data | ast.Variable) else ()))
        parts = (part for part in ast.children(node) if not (isinstance(part, ast.Name) and part in own))
        return set[str]().union(*map(ast.names_in, parts))

    return any(not read(node).isdisjoint(sizes) for node in statements)
