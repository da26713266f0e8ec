"""The rules of a model of two-valued sites that are equations over GF(2), and what is left of it beside them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from isaxc.analysis.messages.graph import FactorGraph, factor_graph
from isaxc.analysis.messages.parities import Parities
from isaxc.analysis.messages.tables import Factors
from isaxc.analysis.terms.support import Support
from isaxc.model import Term
from isaxc.model.objects import Bools, Floats, Variable


@dataclass(frozen=True)
class Equations:
    members: Any  # a sparse [equations, sites] array
    odd: Bools  # whether each needs an odd number of its members to have their second value


def equations_apart(
    variables: Sequence[Variable], terms: Sequence[Term], support: Support
) -> tuple[Equations, FactorGraph]:
    """No parity that is left in the graph forbids anything."""
    graph = factor_graph(variables, terms, support)
    count, implied = graph.numbering.count, [_implied(block, graph) for block in graph.tables]
    every = Parities.together([*graph.parities, *(rules for rules, _ in implied)], count)
    is_rule = (every.logs == -np.inf).any(axis=1)
    rules, scores = every.take(is_rule), every.take(~is_rule)
    tables = [left for _, left in implied if len(left.rows)]
    constant = graph.constant + rules.logs.max(axis=1).sum()
    rest = replace(graph, constant=constant, tables=tables, parities=[scores] * bool(len(scores.logs)))
    return Equations(rules.members, rules.logs[:, 0] == -np.inf), rest


def has_equations(variables: Sequence[Variable], rules: Sequence[Term]) -> bool:
    """As `equations_apart` would find, but with no sparse array unless a rule is written as a parity."""
    graph = factor_graph(variables, rules, Support({}, {}, ()))
    is_written = any((each.logs == -np.inf).any() for each in graph.parities)
    return is_written or any(_holding(block)[1][:, 1:].any() for block in graph.tables)


def _hadamard(size: int) -> Floats:
    return np.where(np.bitwise_count(np.arange(size)[:, None] & np.arange(size)) % 2, -1.0, 1.0)


def walsh_transform(tables: Floats) -> Floats:
    """Along the last axis, which has an entry for each assignment of some bits."""
    size = tables.shape[-1]
    low = min(size, 2**8)
    found = (tables.reshape(-1, low) @ _hadamard(low)).reshape(-1, size // low, low)
    return np.asarray(_hadamard(size // low) @ found if size > low else found).reshape(tables.shape)


def subsets(block: Factors, coefficients: Floats, site_count: int) -> Parities:
    """For each term and each subset of its sites whose coefficient is not 0, that times the subset's sign."""
    terms, chosen = np.nonzero((coefficients != 0)[block.rows])
    owners, places = np.nonzero(chosen[:, None] >> np.arange(len(block.sizes))[::-1] & 1)
    logs = coefficients[block.rows[terms], chosen][:, None] * [1, -1]
    return Parities.of(owners, block.sites[places, terms[owners]], logs, site_count)


def _holding(block: Factors) -> tuple[Floats, Bools]:
    """The Walsh spectrum of each table's legal entries, and which parities are the same at all of those.

    Such a parity's coefficient is as large as the number of legal entries, which is the first coefficient.
    """
    spectrum = walsh_transform((block.flat() > -np.inf).astype(float))
    return spectrum, (abs(spectrum) == spectrum[:, :1]) & (spectrum[:, :1] > 0)


def _implied(block: Factors, graph: FactorGraph) -> tuple[Parities, Factors]:
    """The parities that are the same wherever a table is legal, and the terms that say more than those do."""
    logs, (spectrum, holds) = block.flat(), _holding(block)
    is_legal, legal = logs > -np.inf, spectrum[:, 0]
    basis = np.zeros_like(holds)
    for low in 2 ** np.arange(len(block.sizes)):  # one with each leading site
        among = holds[:, low : 2 * low]
        basis[np.arange(len(logs)), low + among.argmax(axis=1)] = among.any(axis=1)
    rules = subsets(block, spectrum * basis, graph.numbering.count)
    top = logs.max(axis=1)
    is_explained = (legal * holds.sum(axis=1) == logs.shape[1]) & ((logs == top[:, None]) == is_legal).all(axis=1)
    graph.constant += top[block.rows[is_explained[block.rows]]].sum()
    return replace(rules, logs=np.where(rules.logs > 0, 0, -np.inf)), block.take(~is_explained[block.rows])
