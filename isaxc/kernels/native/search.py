"""The steps of a search: sweeps at one temperature, tabu search, steps that focus on a violated rule, and a climb."""

import numpy as np

from isaxc.kernels.native.chain import Chain, chain_at
from isaxc.kernels.native.compiling import inlined, native
from isaxc.kernels.native.features import (
    HAS_AGREEMENTS,
    HAS_EXCHANGES,
    HAS_MANY_VALUES,
    HAS_NEIGHBOUR_EXCHANGES,
    HAS_ONLY_RULES,
    HAS_PAIR_RULES,
    HAS_PAIR_TABLES,
    HAS_TOTALS,
    HAS_TOURS,
    HAS_WIDE_RULES,
    HAS_WINDOWS,
    IS_SEPARABLE,
)
from isaxc.kernels.native.moves.exchanges import exchange, exchange_neighbours
from isaxc.kernels.native.moves.tours import rearrange
from isaxc.kernels.native.moves.windows import redraw_line, swap_stretches
from isaxc.kernels.native.random import is_below, is_hopeless, log_weight_change, next_below, next_uniform, passes
from isaxc.kernels.native.scores import assign, effect, keep_if_best, leave_barred_values, load, local_effect

ANNEAL = 0
TABU = 1
FOCUS = 2
CLIMB = 3
WALK = 4
MOST_TRIED = 4  # values of one site in one sweep
MOST_CANDIDATES = 512  # sites that one step looks at
MOST_CHANGES = 8192  # that it compares


@inlined
def is_idle(chain: Chain, site: int) -> bool:
    return chain.fixed[site] != 0 or (chain.is_tied[site] != 0 and chain.violated_count == 0)


@inlined
def other_value(chain: Chain, site: int) -> int:
    if HAS_MANY_VALUES:
        new = next_below(chain, chain.cells[site + 1] - chain.cells[site] - 1)
        return int(new + (new >= chain.values[site]))
    return int(1 - chain.values[site])


@native
def anneal_sweep(chain: Chain) -> None:
    chain.beta, chain.penalty = chain.betas[chain.sweeps] * chain.has_score, chain.betas[chain.sweeps] * chain.discount
    for site in range(chain.site_count):
        size = chain.cells[site + 1] - chain.cells[site]
        for _ in range(0 if is_idle(chain, site) else min(size - 1, MOST_TRIED)):
            new = other_value(chain, site)
            point = next_uniform(chain)
            if is_hopeless(chain, point, local_effect(chain, site, new)[0]):
                continue
            gain, harm = effect(chain, site, new)
            log_ratio = log_weight_change(chain, gain, harm)
            # Were every free change taken, a sweep in order could go round in circles.
            if is_below(point, log_ratio if log_ratio != 0 else -0.3):
                assign(chain, site, new, gain, harm)
    if HAS_EXCHANGES:
        exchange(chain, chain.exchange_count)
    if HAS_NEIGHBOUR_EXCHANGES:
        exchange_neighbours(chain, chain.neighbour_count // 2)
    if HAS_TOURS:
        for tour in range(chain.tour_count):
            rearrange(chain, tour, 8 * chain.tour_lengths[tour])
    if HAS_WINDOWS:
        for line in range(chain.window_count):
            redraw_line(chain, line, False)
            for _ in range(chain.window_starts[line + 1] - chain.window_starts[line]):
                swap_stretches(chain, line)
    chain.discount *= chain.easing
    chain.violations = 0
    if HAS_WIDE_RULES:
        for k in range(chain.violated_count):
            chain.weights[chain.violated[k]] *= chain.raising
            chain.violations += chain.weights[chain.violated[k]] * chain.entries[chain.violated[k]]
    if HAS_PAIR_RULES:
        chain.weights[chain.term_count] *= chain.raising if chain.clashes > 0 else 1.0
        chain.violations += chain.weights[chain.term_count] * chain.clashes


@inlined
def is_content(chain: Chain, site: int) -> bool:
    """Whether a site is fixed, or no change of it can gain."""
    if not (IS_SEPARABLE and (HAS_AGREEMENTS or HAS_PAIR_TABLES)):
        return bool(chain.fixed[site])
    if HAS_TOTALS and chain.amount_starts[chain.cells[site]] < chain.amount_starts[chain.cells[site + 1]]:
        return bool(chain.fixed[site])
    cell = chain.cells[site] + chain.values[site]
    if HAS_PAIR_RULES and chain.local[chain.cell_count + cell] > 0:
        return bool(chain.fixed[site])
    return bool(chain.local[cell] >= chain.ceilings[site] or chain.fixed[site])


@native
def best_change(chain: Chain, first: int, count: int, is_rule: bool) -> tuple[int, int, float, float, int]:
    """Among some sites, or some of the sites of rules: the best change that is not tabu, and how many had any."""
    chosen, chosen_value, chosen_gain, chosen_harm = -1, 0, 0.0, 0.0
    top, ties, restless, tried, offset = -np.inf, 0, 0, 0, next_below(chain, count)
    for k in range(offset, offset + min(count, MOST_CANDIDATES)):
        site = first + (k if k < count else k - count)
        site = chain.scopes[site] + 0 if is_rule else site
        if is_content(chain, site):
            continue
        if tried > MOST_CHANGES:
            break
        restless, tried = restless + 1, tried + chain.cells[site + 1] - chain.cells[site]
        for new in range(chain.cells[site + 1] - chain.cells[site]):
            if new == chain.values[site]:
                continue
            gain, harm = effect(chain, site, new)
            merit = chain.beta * gain - chain.penalty * harm
            if merit < top or merit == -np.inf:
                continue
            is_record = harm <= 0 and chain.score + gain > chain.best_score and gain > 0 and not is_rule
            if chain.tabu[chain.cells[site] + new] > chain.steps and not is_record:
                continue
            top, ties = merit, ties + 1 if merit == top else 1
            if next_below(chain, ties) == 0:
                chosen, chosen_value, chosen_gain, chosen_harm = site, new, gain, harm
    chain.steps, chain.tried = chain.steps + 1, chain.tried + 16 + tried
    return chosen, chosen_value, chosen_gain, chosen_harm, restless


@native
def tabu_step(chain: Chain) -> None:
    """The best change of any site, which may then not go back for a while (Galinier and Hao, 1999)."""
    site, new, gain, harm, restless = best_change(chain, 0, chain.site_count, False)
    if site >= 0:
        tenure = 1 + next_below(chain, 10) + int(chain.noise * restless)
        chain.tabu[chain.cells[site] + chain.values[site]] = chain.steps + tenure
        assign(chain, site, new, gain, harm)


@native
def focused_step(chain: Chain) -> None:
    """The best change within one violated rule. If it does not help, the rule weighs more (Morris, 1993)."""
    rule = chain.violated[next_below(chain, chain.violated_count)]
    first = chain.scope_starts[rule]
    site, new, gain, harm, _ = best_change(chain, first + 0, chain.scope_starts[rule + 1] - first, True)
    if site < 0 or harm >= 0:
        chain.weights[rule] += chain.raising
    if site >= 0 and (harm <= 0 or next_uniform(chain) < chain.noise):
        chain.tabu[chain.cells[site] + chain.values[site]] = chain.steps + 1 + next_below(chain, 3)
        assign(chain, site, new, gain, harm)


@inlined
def walk_step(chain: Chain) -> None:
    """Focused Metropolis search (Seitz, Alava and Orponen, 2005): a random change within a violated rule."""
    rule = chain.violated[next_below(chain, chain.violated_count)]
    first, end = chain.scope_starts[rule], chain.scope_starts[rule + 1]
    chain.tried += 1
    if first < end:
        site = chain.scopes[first + next_below(chain, end - first)] + 0
        new = other_value(chain, site)
        if not chain.fixed[site] and new < chain.cells[site + 1] - chain.cells[site]:
            gain, harm = effect(chain, site, new)
            if gain > -np.inf and passes(chain, -chain.noise * harm):
                assign(chain, site, new, gain, harm)


@native
def climb_sweep(chain: Chain) -> None:
    for site in range(chain.site_count):
        for new in range(0 if is_idle(chain, site) else chain.cells[site + 1] - chain.cells[site]):
            if new != chain.values[site]:
                gain, harm = effect(chain, site, new)
                if gain > -np.inf and (harm < 0 or (harm == 0 and gain > 0)):
                    assign(chain, site, new, gain, harm)


def run_search(address: int) -> int:
    """Does the chain's task for its number of sweeps. Steps that compare as many changes count as a sweep."""
    chain = chain_at(address)
    leave_barred_values(chain)
    load(chain)
    keep_if_best(chain)
    while chain.sweeps > 0:
        is_reached = chain.best_violations == 0 and chain.best_score >= chain.goal
        if chain.task != CLIMB and (is_reached or chain.must_stop):
            break
        if chain.task == ANNEAL or chain.task == CLIMB or chain.tried >= MOST_TRIED * chain.site_count:
            chain.sweeps, chain.tried = chain.sweeps - 1, 0
        if HAS_WIDE_RULES and chain.task == FOCUS and chain.violated_count > 0:
            focused_step(chain)
            continue
        if HAS_ONLY_RULES and HAS_WIDE_RULES and chain.task == WALK and chain.violated_count > 0:
            walk_step(chain)
            continue
        if chain.task == ANNEAL:
            anneal_sweep(chain)
        elif chain.task == CLIMB:
            climb_sweep(chain)
        else:
            tabu_step(chain)
    return 0
