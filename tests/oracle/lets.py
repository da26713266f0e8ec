"""Arrays named by `let`. A cell is subscripted by the values that its indices took."""

from isaxc.frontend.syntax import tree as ast
from oracle.arrays import Array, Axis
from oracle.clauses import each_scope, inferred_range, unfiltered_tuples, uses_of
from oracle.values import Random, Undefined


class LetArray(Array):
    def __init__(self, scope, let):
        self._scope = scope
        self._body = let.value
        self._indices = [name.text for name in let.axes]
        binders = tuple(ast.Binder(name, None, span=name.span) for name in let.axes)
        clause = let.clause or ast.Clause(binders, None, span=let.span)
        tuples = unfiltered_tuples(scope, clause, [let.value])
        axes = [_axis(index, tuples, uses_of(index, scope, clause, [let.value])) for index in self._indices]
        cells = {}
        for inner in each_scope(scope, clause, [let.value]):
            at = tuple(axis.position(inner.lookup(i)) for axis, i in zip(axes, self._indices, strict=True))
            cells[at] = inner.evaluate(let.value)
        super().__init__(axes, dict(sorted(cells.items())))

    def cell(self, subscripts):
        try:
            return super().cell(subscripts)
        except Undefined:
            written_out = self._scope.bind(dict(zip(self._indices, subscripts, strict=True))).evaluate(self._body)
            if isinstance(written_out, Random):
                return written_out
            raise


def axis_over(values):
    """The axis of an index that took these values, perhaps several times each."""
    values = list(dict.fromkeys(values))
    counts_upward = all(isinstance(value, int) and value >= 0 for value in values) and values == sorted(values)
    return Axis(values, is_domain=not counts_upward)


def _axis(index, tuples, uses):
    axis = axis_over(indices[index] for indices in tuples)
    on_variables = [(used, offset) for used, offset in uses if used.of_variable]
    # An index that runs along its variables behaves as if the `let` were written out in place.
    if on_variables and list(axis.values) == inferred_range(on_variables):
        axis.reaches = on_variables
        axis.periodic = all(used.periodic for used, _ in on_variables)
    return axis
