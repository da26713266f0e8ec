"""Stretches of a line, redrawn by backward filtering and forward sampling over a weighted automaton."""

import math

import numpy as np

from isaxc.kernels.native.chain import Chain
from isaxc.kernels.native.compiling import native
from isaxc.kernels.native.features import HAS_TOTALS, SEARCHES
from isaxc.kernels.native.moves.proposals import try_proposal
from isaxc.kernels.native.random import log_weight_change, next_below, next_uniform
from isaxc.kernels.native.scores import add_amounts, amounts_effect

LEAST_LOGIT = -60.0  # a proposal may be flatter than the model, and must not underflow


@native
def weigh_values(chain: Chain, low: int, high: int, size: int) -> None:
    """Each value's chance by its field and its totals, which are judged without the window's own sites."""
    if HAS_TOTALS:
        for at in range(low, high):
            add_amounts(chain, chain.cells[chain.window_sites[at]] + chain.values[chain.window_sites[at]], -1)
    for at in range(low, high):
        site, row, top = chain.window_sites[at], (at - low) * size, -np.inf
        for value in range(size):
            gain, harm = chain.fields[chain.cells[site] + value], 0.0
            if HAS_TOTALS:
                more, harm = amounts_effect(chain, chain.cells[site] + value, 1)
                gain += more
            if gain == -np.inf or (chain.fixed[site] and value != chain.values[site]):
                logit = -np.inf
            else:
                # Several sites may have to change before a rule holds, so a hard one only leans on each.
                logit = log_weight_change(chain, gain, harm) if chain.penalty < np.inf else chain.beta * gain - harm
            chain.chances[row + value], top = logit, max(top, logit)
        for cell in range(row, row + size):
            logit = chain.chances[cell]
            chain.chances[cell] = math.exp(max(logit - top, LEAST_LOGIT)) if logit > -np.inf else 0.0
    if HAS_TOTALS:
        for at in range(low, high):
            add_amounts(chain, chain.cells[chain.window_sites[at]] + chain.values[chain.window_sites[at]], 1)


@native
def move_weight(chain: Chain, move: int, after: int) -> float:
    """Of one move of the automaton, and of all that can follow it. `after` is where those messages start."""
    state, score = chain.window_moves[move], chain.window_scores[move]
    if state < 0:
        return 0.0
    return float(chain.messages[after + state] * (math.exp(max(chain.beta * score, LEAST_LOGIT)) if score else 1.0))


@native
def redraw_window(chain: Chain, line: int, low: int, high: int, state: int) -> None:
    """`state` is the automaton's before the window, and the messages at `high` say in which it may end."""
    start, states, first = chain.window_starts[line], chain.window_states[line], chain.window_sites[low]
    size = chain.cells[first + 1] - chain.cells[first]
    weigh_values(chain, low, high, size)
    for at in range(high - 1, low - 1, -1):
        row, top = (at - start) * states, 1e-300
        for own in range(states):
            total = 0.0
            for value in range(size):
                move = chain.window_tables[at] + own * size + value
                total += chain.chances[(at - low) * size + value] * move_weight(chain, move, row + states)
            chain.messages[row + own], top = total, max(top, total)
        for own in range(row, row + states):
            chain.messages[own] /= top
    if chain.messages[(low - start) * states + state] == 0:
        return
    old_state, bias, is_new = state, 0.0, False
    for at in range(low, high):
        site, row, after = chain.window_sites[at], (at - low) * size, (at + 1 - start) * states
        moves, total, new, point = chain.window_tables[at] + state * size, 0.0, 0, next_uniform(chain)
        for value in range(size):
            total += chain.chances[row + value] * move_weight(chain, moves + value, after)
        below = 0.0
        for value in range(size - 1):
            below += chain.chances[row + value] * move_weight(chain, moves + value, after)
            new += below <= point * total
        chain.moved[at - low], chain.proposed[at - low], old = site, new, chain.values[site]
        is_new |= new != old
        # The messages cancel between the two ways, which leaves the weights of their own values and moves.
        bias -= math.log(chain.chances[row + new]) + max(chain.beta * chain.window_scores[moves + new], LEAST_LOGIT)
        state = chain.window_moves[moves + new]
        if old_state >= 0:
            move = chain.window_tables[at] + old_state * size + old
            weight = chain.chances[row + old] * move_weight(chain, move, after)
            bias += math.log(chain.chances[row + old]) + max(chain.beta * chain.window_scores[move], LEAST_LOGIT)
            old_state = chain.window_moves[move] if weight > 0 else -1
    if old_state < 0:
        bias = -np.inf
        if SEARCHES:
            bias = 0.0
    if is_new:
        try_proposal(chain, high - low, bias)


@native
def redraw_line(chain: Chain, line: int, only_one: bool) -> None:
    """Cuts a line into windows of a random width, from two sites to all of it, and redraws them from the left."""
    start, end, states = chain.window_starts[line], chain.window_starts[line + 1], chain.window_states[line]
    size, width = chain.cells[chain.window_sites[start] + 1] - chain.cells[chain.window_sites[start]], 2
    while width < 2 * (end - start) and next_below(chain, 3):
        width *= 2
    # The messages first say from which states the rest of the line, as it stands, is accepted.
    for own in range(states):
        chain.messages[(end - start) * states + own] = chain.window_moves[chain.window_ends[line] + own]
    for at in range(end - 1, start - 1, -1):
        row, value = (at - start) * states, chain.values[chain.window_sites[at]]
        for own in range(states):
            after = chain.window_moves[chain.window_tables[at] + own * size + value]
            chain.messages[row + own] = chain.messages[row + states + after] if after >= 0 else 0.0
    if chain.messages[0] == 0 and chain.penalty == np.inf:
        width = 2 * (end - start)
    if SEARCHES and chain.messages[0] == 0:
        width = 2 * (end - start)
    low, state, chosen = start, 0, start + next_below(chain, end - start) if only_one else 0
    high = end if width >= 2 * (end - start) else start + 1 + next_below(chain, width)
    while low < end and state >= 0:
        high = min(high, end)
        if not only_one or low <= chosen < high:
            redraw_window(chain, line, low, high, state)
        for at in range(low, high):
            if state >= 0:
                state = chain.window_moves[
                    chain.window_tables[at] + state * size + chain.values[chain.window_sites[at]]
                ]
        low, high = high, high + width


@native
def swap_stretches(chain: Chain, line: int) -> None:
    """Two lines trade a stretch, which keeps every count across the lines, as between two nurses in a roster."""
    other = next_below(chain, chain.window_count)
    start, length = chain.window_starts[line], chain.window_starts[line + 1] - chain.window_starts[line]
    if other == line or chain.window_kinds[other] != chain.window_kinds[line] or chain.window_kinds[line] < 0:
        return
    width = 1 + next_below(chain, 1 + next_below(chain, min(length, 16)))
    low, count = next_below(chain, length - width + 1), 0
    for at in range(low, low + width):
        first, second = chain.window_sites[start + at], chain.window_sites[chain.window_starts[other] + at]
        chain.moved[count], chain.moved[count + 1] = first, second
        chain.proposed[count], chain.proposed[count + 1] = chain.values[second], chain.values[first]
        count += 2
    try_proposal(chain, count, 0.0)
