"""A model whose program takes the length of its line as a parameter."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from isaxc.batches.grouping import SHORT, inputs_given, padded_model
from isaxc.batches.rewriting import Unshared, taking
from isaxc.diagnostics import ModelError, Span, UsageError, suggestion
from isaxc.frontend.lowering.examples import Column, Examples
from isaxc.frontend.lowering.lower import ModelFile
from isaxc.frontend.syntax import tree as ast
from isaxc.model import Model, Term
from isaxc.model.algebra import minus, op
from isaxc.model.expr import ONE, Lookup
from isaxc.model.objects import Input


def with_length(file: ModelFile, bound: Mapping[str, object], model: Model, name: str) -> Model:
    """`model` is at the longest length. The score and log Z are NaN at a length that it does not serve."""
    examples, longest = _every_length(file, bound, model, name)
    length = Input(name, np.array(float(longest)))
    read, model = Lookup(length, ()), examples.model(longest - 1)
    # The shortest lines may be too short for the model's subscripts.
    for least in range(1, min(longest, SHORT + 2)):
        with suppress(Unshared, ModelError):
            numbers = np.arange(least - 1, longest)
            padded = padded_model(examples, numbers, longest - 1 - numbers, model, minus(longest, read))
            is_served = op("and", op(">=", read, least), op("<=", read, longest), op("==", op("%", read, 1), 0))
            guard = Term((), ONE, op("where", is_served, 0, np.nan), Span.of_text(f"length {name}"))
            return taking(
                replace(padded, terms=(*padded.terms, guard)), [*inputs_given(examples, model).values(), length]
            )
    hint = "compile each length alone: a ring, a report for each site or a range such as `T // 2` needs that"
    raise UsageError(f"length: one program cannot serve every value of `{name}` up to {longest}", None, hint)


def _every_length(file: ModelFile, bound: Mapping[str, object], model: Model, name: str) -> tuple[Examples, int]:
    """One example for each length from 1, whose data is the start of the model's own, and the longest length."""
    arrays, axes = {item.name: item.values for item in model.inputs}, dict[str, dict[str, list[int]]]()
    for node in file.statements:
        for k, axis in enumerate(node.axes if isinstance(node, ast.Data | ast.Variable) else ()):
            if isinstance(axis, ast.Name) and isinstance(node, ast.Data | ast.Variable):
                axes.setdefault(axis.text, {}).setdefault(node.name.text, []).append(k)
    if name not in axes:
        hint = suggestion(name, axes) or "name the size of a line, as `T` is in `var y[T]`"
        raise UsageError(f"length: `{name}` is not an axis of a variable or of data", None, hint)
    shapes = {v.name: v.shape for v in model.variables} | {key: array.shape for key, array in arrays.items()}
    first, places = next(iter(axes[name].items()))
    lengths = np.arange(1, shapes[first][places[0]] + 1)
    data = {}
    for key in axes[name].keys() & arrays.keys():
        own = np.where(np.isin(range(arrays[key].ndim), axes[name][key]), lengths[:, None], shapes[key])
        data[key] = Column(np.broadcast_to(arrays[key], (len(lengths), *shapes[key])), own)
    return Examples(file, bound, data, {}, {name: lengths} if name in file.parameters else {}), len(lengths)
