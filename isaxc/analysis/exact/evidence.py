"""A model as tables and an order of elimination, which serve any evidence. `kernels.native.evidence` reads them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from isaxc.analysis.exact import TooLarge, orders
from isaxc.analysis.exact.network import MOST_SPELT_OUT, Network, as_tables
from isaxc.analysis.exact.plan import has_only_rules
from isaxc.analysis.exact.tables import Numbering, Table
from isaxc.analysis.messages.tables import Factors
from isaxc.analysis.terms.simplify import LARGE, family_total, simple_terms
from isaxc.analysis.terms.support import support
from isaxc.diagnostics import ModelError
from isaxc.model import Model, Term
from isaxc.model.algebra import op
from isaxc.model.evaluate import tabulate
from isaxc.model.expr import is_wide, volume
from isaxc.model.objects import Bools, Floats, Ints, Variable

MOST_SITES, MOST_TERMS = 10_000, 50_000  # past these, ordering takes longer than a plan for one case
SECONDS_PER_ENTRY = 5e-9
FIRST_ORDER_SECONDS, MOST_SECONDS_ORDERING, MOST_TRIES = 0.5, 2.0, 30
HOPELESS_ENTRIES = 2.0**36  # a better order is not sought


@dataclass(frozen=True)
class EvidencePlan:
    """Sites have their declared numbers, and the tables hold log weights with beta in them."""

    numbering: Numbering
    sizes: Ints  # of each site; a table of an imported file may leave out the last values of a domain
    observed: Ints  # the position that the model itself gives each site, or -1
    order: Ints
    entries: float  # of all steps, if no case observes more than the order expects
    table_rows: Ints
    row_starts: Ints
    scope_starts: Ints
    scopes: Ints
    strides: Ints
    logs: Floats

    def with_tables(self, tables: Sequence[Factors]) -> EvidencePlan:
        """The order stays as it is, so these should each have one site."""
        arities, rows, row_sizes, strides = [np.diff(self.scope_starts)], [self.table_rows], [], [self.strides]
        first_row = len(self.row_starts) - 1
        for table in tables:
            count, size = len(table.rows), math.prod(table.sizes)
            arities.append(np.full(count, len(table.sizes)))
            rows.append(first_row + table.rows)
            row_sizes += [size] * len(table.logs)
            strides.append(np.tile(size // np.cumprod(table.sizes, dtype=int), count))
            first_row += len(table.logs)
        return replace(
            self,
            table_rows=np.concatenate(rows),
            row_starts=np.append(self.row_starts, self.row_starts[-1] + np.cumsum(row_sizes, dtype=int)),
            scope_starts=np.append(0, np.cumsum(np.concatenate(arities))),
            scopes=np.concatenate([self.scopes, *(table.sites.T for table in tables)], axis=None),
            strides=np.concatenate(strides),
            logs=np.concatenate([self.logs, *(table.logs for table in tables)], axis=None),
        )


def plan_for_evidence(
    model: Model, task: str, always_seen: Mapping[Variable, Bools], cases: int
) -> EvidencePlan | None:
    """None unless the model is made of tables, with weights of a moderate size, and nothing else is asked of it.

    `cases` is about how many it will answer.
    """
    if model.reports or model.externs or model.site_count > MOST_SITES:
        return None
    try:
        terms = simple_terms(model)
        observed, tables = support(model, ()).observed, _tables(model, terms, model.beta if task == "infer" else 1)
    except TooLarge, ModelError:  # the plan for one case says what is wrong
        return None
    if task == "infer" and has_only_rules(model, terms):  # its solutions are counted
        return None
    numbering = Numbering(model.variables)
    positions, is_seen = np.full(numbering.count, -1), np.zeros(numbering.count, bool)
    for variable in model.variables:
        positions[numbering.rows(variable)] = observed.get(variable, -1)
        is_seen[numbering.rows(variable)] = np.ravel(always_seen.get(variable, False))
    plan = plan_tables(numbering, tables, is_seen | (positions >= 0), cases, FIRST_ORDER_SECONDS)
    return replace(plan, observed=positions)


def plan_network(network: Network, always_seen: Bools, cases: int) -> EvidencePlan | None:
    """Its log weights are left at 0. They lie as a program's do: the tables, and then each value of each site."""
    numbering = network.numbering
    if network.formulas or network.given or network.hidden:
        return None
    tables = [Factors(t.uses[1], t.uses[0], np.zeros(t.size).reshape(-1, *t.sizes)) for t in network.tables]
    for variable in numbering.variables:
        rows = np.arange(variable.size)
        tables.append(
            Factors(numbering.first[variable] + rows[None], rows, np.zeros((len(rows), variable.domain.size)))
        )
    return plan_tables(numbering, tables, always_seen, cases, FIRST_ORDER_SECONDS)


def plan_tables(
    numbering: Numbering, tables: Sequence[Factors], always_seen: Bools, cases: int, seconds: float
) -> EvidencePlan:
    """Past `seconds`, the sites that are left go in any order, which serves cases that leave few of them free."""
    sizes, pairs, none = numbering.sizes.copy(), [np.zeros((2, 0), int)], np.zeros(0, int)
    for table in tables:
        np.minimum.at(sizes, table.sites, np.array(table.sizes, int)[:, None])
        pairs += map(np.stack, combinations(table.sites, 2))
    graph = orders.neighbour_sets(np.hstack(pairs), np.flatnonzero(~always_seen & (sizes > 1)).tolist())
    bits = np.log2(sizes).tolist()
    order, entries, spent = orders.greedy_order(graph, bits, 0, math.inf, seconds)
    if len(order) < len(graph):
        order, entries = [*order, *sorted(graph.keys() - order)], math.inf
    for seed in range(1, MOST_TRIES):
        if entries > HOPELESS_ENTRIES or spent > min(0.3 * cases * entries * SECONDS_PER_ENTRY, MOST_SECONDS_ORDERING):
            break
        other, fewer, work = orders.greedy_order(graph, bits, seed, entries, seconds)
        order, entries = (other, fewer) if len(other) == len(graph) and fewer < entries else (order, entries)
        spent += work
    whole = np.array([*(site for site in range(numbering.count) if site not in graph), *order])
    observed, start = np.full(numbering.count, -1), np.zeros(1, int)
    empty = EvidencePlan(numbering, sizes, observed, whole, entries, none, start, start, none, none, np.zeros(0))
    return empty.with_tables(tables)


def tempered_logs(logs: Floats, beta: float) -> Floats:
    """A weight of 0 forbids at every beta, 0 included."""
    return np.multiply(logs, beta, out=np.array(logs), where=logs != -np.inf)


def is_moderate(logs: Floats) -> bool:
    """Large log weights would swamp the small ones."""
    return bool(((abs(logs) <= LARGE) | (logs == -np.inf)).all())


def _tables(model: Model, terms: Sequence[Term], beta: float) -> list[Factors]:
    numbering, found = Numbering(model.variables), []
    constants, terms = [term for term in terms if not term.body.random], [term for term in terms if term.body.random]
    for term in constants:
        total = tabulate(op("where", family_total(term), 0, -np.inf) if term.hard else family_total(term))
        found.append(Factors(np.zeros((0, 1), int), np.zeros(1, int), tempered_logs(total.reshape(1), beta)))
    if not (local := as_tables(terms) if any(is_wide(term.body) for term in terms) else terms):
        raise TooLarge("it has wide terms")
    tables = [Table.summed(term, numbering) for term in local]
    is_large = sum(volume(table.term.axes) for table in tables) > MOST_TERMS
    if is_large or sum(table.size for table in tables) > MOST_SPELT_OUT:
        raise TooLarge("its tables are too large")
    for table in tables:
        used, rows = np.unique(table.uses[0], return_inverse=True)  # the others may be undefined
        found.append(Factors(table.uses[1], rows, tempered_logs(table.values()[used].reshape(-1, *table.sizes), beta)))
    if not all(is_moderate(table.logs) for table in found):
        raise TooLarge("its weights are too large")
    return found
