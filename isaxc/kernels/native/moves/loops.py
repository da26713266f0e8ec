"""Worms (Prokof'ev and Svistunov, 2001), for two-valued sites that each lie in two conservation rules.

A flip breaks both of a site's rules. Another flip mends the one at the head and breaks a third, and so on, until the
head meets the tail. The way back has as many choices at each rule, so the closed loop is a symmetric proposal.
"""

import numpy as np

from isaxc.kernels.native.chain import Chain
from isaxc.kernels.native.compiling import inlined, native
from isaxc.kernels.native.moves.proposals import try_proposal
from isaxc.kernels.native.random import next_below

SHORT_LOOP = 16  # steps
FLIPPED = 1
VISITED = 2


@inlined
def flip_amount(chain: Chain, site: int, end: int) -> int:
    is_one = chain.values[site] ^ (chain.marks[site] & FLIPPED)
    return int(chain.loop_amounts[2 * site + end] * (1 - 2 * is_one))


@inlined
def mends(chain: Chain, rule: int, amount: int) -> bool:
    total = chain.totals[rule] + chain.excess[rule]
    return bool(chain.numbers[total + amount] < chain.numbers[total])


@inlined
def mending_site(chain: Chain, rule: int, last: int) -> int:
    """One at random, other than the last one flipped, or else -1."""
    count = 0
    for k in range(chain.scope_starts[rule], chain.scope_starts[rule + 1]):
        site = chain.scopes[k]
        if site != last and chain.loop_ends[2 * site] >= 0 and not chain.fixed[site]:
            chain.proposed[count] = site
            count += mends(chain, rule, flip_amount(chain, site, 1 if chain.loop_ends[2 * site] != rule else 0))
    return int(chain.proposed[next_below(chain, count)]) if count else -1


@native
def run_worm(chain: Chain, tail: int, site: int, most_steps: int) -> None:
    """It leaves `tail` through `site`, and is given up after so many steps, which is the same for the way back."""
    head, count, is_closed = tail, 0, False
    for _ in range(most_steps):
        if site < 0:
            break
        end = int(chain.loop_ends[2 * site] == head)
        chain.excess[head] += flip_amount(chain, site, 1 - end)
        head, amount = chain.loop_ends[2 * site + end], flip_amount(chain, site, end)
        is_closed = mends(chain, head, amount)
        chain.excess[head] += amount
        if not chain.marks[site]:
            chain.moved[count], count = site, count + 1
        chain.marks[site] = (chain.marks[site] ^ FLIPPED) | VISITED
        if is_closed or head == tail:
            break
        site = mending_site(chain, head, site)
    for k in range(count):
        site = chain.moved[k]
        chain.proposed[k] = chain.values[site] ^ (chain.marks[site] & FLIPPED)
        chain.marks[site] = chain.excess[chain.loop_ends[2 * site]] = chain.excess[chain.loop_ends[2 * site + 1]] = 0
    if is_closed:
        penalty, chain.penalty = chain.penalty, np.inf  # an illegal chain makes no loops, so it would have no way back
        try_proposal(chain, count, 0.0)
        chain.penalty = penalty


@native
def flip_loops(chain: Chain, short: int, long: int) -> None:
    """Short loops are taken more often where there is a score, and long ones change the winding numbers."""
    for site in range(chain.site_count):
        chain.marks[site] = 0
    for rule in range(chain.term_count):
        chain.excess[rule] = 0
    if chain.violations > 0 and chain.penalty == np.inf:  # a worm carries each defect away, until it meets another
        for rule in range(chain.term_count):
            if chain.is_rule[rule] and chain.entries[rule] > 0 and chain.is_conserved[rule]:
                run_worm(chain, rule, mending_site(chain, rule, -1), 64 * chain.loop_site_count)
    for number in range(short + long if chain.violations == 0 else 0):
        site = chain.loop_sites[next_below(chain, chain.loop_site_count)]
        if not chain.fixed[site]:
            most = SHORT_LOOP if number < short else 64 * chain.loop_site_count
            run_worm(chain, chain.loop_ends[2 * site + next_below(chain, 2)], site, most)
