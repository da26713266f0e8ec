"""The sites that the option `query` names."""

import re
from collections.abc import Sequence

import numpy as np

from isaxc.analysis.exact.tables import Numbering
from isaxc.diagnostics import UsageError, suggestion
from isaxc.model import Model
from isaxc.model.objects import Ints, Variable


def queried_sites(model: Model, query: Sequence[str]) -> Ints:
    """Each item is a variable, one of its sites or, if the model has one variable, the number of a site."""
    numbering, declared = Numbering(model.variables), {variable.name: variable for variable in model.declared.variables}
    firsts = {part.name: numbering.first[v] + k for v in model.variables for k, part in enumerate(v.parts or (v,))}
    chosen = np.zeros(numbering.count, bool)
    for item in query:
        item = f"{next(iter(declared))}[{item}]" if item.isdecimal() and len(declared) == 1 else item
        name, subscripts = found.groups() if (found := re.fullmatch(r"(.*?)\s*\[(.*)\]", item)) else (item, None)
        if name not in declared:
            hint = suggestion(name, declared) or "name variables or their sites, as in `a,x[3]`"
            raise UsageError(f"query: there is no variable `{name}`", None, hint)
        own = chosen[firsts[name] :][: declared[name].size].reshape(declared[name].shape)
        own[() if subscripts is None else _place(declared[name], item, subscripts)] = True
    return np.flatnonzero(chosen)


def _place(variable: Variable, item: str, subscripts: str) -> tuple[int, ...]:
    words, place = [word.strip().strip("\"'") for word in subscripts.split(",")], []
    for word, axis, length in zip(words, variable.axis_domains, variable.shape, strict=False):
        if axis:
            names = [each if isinstance(each, str) else f"{each:.15g}" for each in axis.members]
            place += [names.index(word)] if word in names else []
        elif word.isdecimal() and len(word) < 19 and int(word) < length:
            place.append(int(word))
    if not len(words) == len(place) == len(variable.shape):
        hint = f"`{variable.name}` has the shape {list(variable.shape)}, and sites count from 0"
        raise UsageError(f"query: there is no site `{item}`", None, hint)
    return tuple(place)
