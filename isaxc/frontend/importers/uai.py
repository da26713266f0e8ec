"""The UAI competition's models and evidence, and toulbar2's LG, whose tables hold natural logarithms."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from isaxc import limits
from isaxc.diagnostics import Diagnostic, ModelError, Source, Span, plural
from isaxc.frontend.importers.lines import number_or_nan
from isaxc.frontend.lowering.lower import ModelFile
from isaxc.model import Model, Observation, Term
from isaxc.model.algebra import op
from isaxc.model.expr import ONE, Const, Index, Lookup, Site, inputs_of
from isaxc.model.objects import Floats, Input, Ints, Variable
lazy from isaxc.frontend.importers.stream import Numbers


@dataclass(frozen=True)
class UaiFile(ModelFile):
    """Its variables differ in size, which the language cannot say, so its terms are built here."""

    sizes: tuple[int, ...] = ()
    tables: tuple[tuple[Ints, Floats], ...] = ()  # of one shape: their scopes and their log weights
    evidence: tuple[Ints, Ints, Span] | None = None
    warnings: tuple[Diagnostic, ...] = ()

    def lower(self, bound: Mapping[str, object]) -> Model:
        model = super().lower(bound)
        (x,) = model.variables
        terms = [self._term(x, k, *group) for k, group in enumerate(self.tables)]
        if min(self.sizes) < x.domain.size:
            i = Index("i", x.size)
            limit = Lookup(Input("sizes", np.array(self.sizes, float)), (i,))
            span = Span.of_text("each variable's own size", self.source.name)
            terms.append(Term((i,), ONE, op("<", Site(x, (i,)), limit), span, hard=True))
        seen = (Observation(x, *self.evidence),) if self.evidence else ()
        inputs = (*model.inputs, *inputs_of(*(term.body for term in terms)))  # which tell a resumed run its model
        return replace(model, terms=tuple(terms), inputs=inputs, observations=seen, warnings=self.warnings)

    def _term(self, x: Variable, number: int, scopes: Ints, logs: Floats) -> Term:
        e, shape = Index("e", len(scopes)), logs.shape[1:]
        listed = Input(f"scopes_{number}", scopes.astype(float))
        sites = [Site(x, (Lookup(listed, (e, Const(float(k)))),), size=size) for k, size in enumerate(shape)]
        if len(shape) == 1:  # a field spans the whole domain
            logs, sites = np.pad(logs, ((0, 0), (0, x.domain.size - shape[0]))), [replace(sites[0], size=None)]
        span = Span.of_text(f"{plural(len(scopes), 'table')} of shape {list(shape)}", self.source.name)
        return Term((e,), ONE, Lookup(Input(f"log_tables_{number}", logs), (e, *sites)), span)


def read_uai(source: Source, evidence: Source | None = None, are_logs: bool = False) -> UaiFile:
    numbers = Numbers(source, skip=1)
    if [word.upper() for word in numbers.words[:1]] not in (["MARKOV"], ["BAYES"]):
        raise ModelError("a UAI model starts with MARKOV or BAYES", numbers.span(0), "check the kind of file")
    (count,) = numbers.whole(1, "the number of variables", 1).tolist()
    sizes = numbers.whole(count, "the variables' sizes", 1, limits.DOMAIN)
    limits.require_within(count * int(sizes.max()), limits.ARRAY_CELLS, "padded marginals", numbers.span(1))
    scopes = []
    for _ in range(numbers.whole(1, "the number of tables")[0]):
        scopes.append(
            numbers.whole(numbers.whole(1, "the length of a scope", 0, 33)[0], "the variables of a scope", 0, count)
        )
    groups: dict[tuple[int, ...], list[tuple[Ints, Floats]]] = defaultdict(list)
    for scope in scopes:
        shape = tuple(sizes[scope].tolist())
        entries = math.prod(shape)
        stated = numbers.take(1, "the size of a table")
        numbers.require(stated == float(entries), f"the scope of this table calls for {entries:,} entries")
        groups[shape].append((scope, numbers.take(entries, "the entries of a table", are_logs).reshape(shape)))
    numbers.finish()
    as_logs = np.array if are_logs else np.log
    with np.errstate(divide="ignore"):
        tables = tuple((np.array([s for s, _ in group]), as_logs([t for _, t in group])) for group in groups.values())
    declaration = Source(source.name, f"var x[{count}] in range({sizes.max()})\n")
    seen = _evidence(evidence, sizes) if evidence else None
    return UaiFile(declaration, Path(), {}, tuple(sizes.tolist()), tables, seen)


def _evidence(source: Source, sizes: Ints) -> tuple[Ints, Ints, Span] | None:
    """`n v x ...` has an odd number of words. The older form, with the number of cases first, has an even one."""
    numbers = Numbers(source)
    if not numbers.words:
        raise ModelError("this evidence file is empty", numbers.span(0), "write `0` if nothing is observed")
    (count, *_), *cases = filter(None, map(str.split, numbers.text.split("\n")))
    if len(cases) == number_or_nan(count) > 1 and all(len(case) == 1 + 2 * number_or_nan(case[0]) for case in cases):
        hint = "save each case's line in a file of its own"
        raise ModelError(f"this evidence has {len(cases):,} cases, and a run takes one", numbers.span(0), hint)
    if len(numbers.words) % 2 == 0 and numbers.words[0] != "1":
        raise ModelError(
            "this evidence does not pair up",
            numbers.span(0),
            "give a count, then each variable and its value, for one case",
        )
    numbers.at = 1 - len(numbers.words) % 2
    sites, values = numbers.whole(2 * numbers.whole(1, "the count")[0], "the evidence").reshape(-1, 2).T
    valid = np.stack([sites < len(sizes), values < sizes[sites % len(sizes)]], axis=1)
    numbers.require(valid.ravel(), "the model has no such variable or value (both count from 0)")
    numbers.finish()
    return (sites, values, numbers.span(0).to(numbers.span(numbers.at))) if len(sites) else None
