"""Rectangles of sites, redrawn by backward filtering and forward sampling under a model of fields and pairs.

A patch is drawn in *stages*: all at once, or line by line with each line given only the earlier ones, as in Siepmann
and Frenkel's (1992) configurational bias. A stage's messages remember its last few sites. Every draw is a proposal, so
a link that the messages cannot hold lowers only the rate of acceptance.
"""

import math

import numpy as np

from isaxc.kernels.native.chain import Floats, Ints, chain_in_call, structure_at
from isaxc.kernels.native.compiling import inlined, native
from isaxc.kernels.native.random import is_below, next_below, next_uniform

PATCH_CHOICES = 2  # values for each member. A program sets its own, since the loops vectorise only for a constant.


class Patches:
    """Some chains of one variable, with its fields and pairs. Those of a *guide*, which proposes, may follow them."""

    site_count: int
    value_count: int
    fields: Floats  # [site, value]
    link_starts: Ints  # by site
    link_sites: Ints
    link_weights: Floats
    link_tables: Ints  # where the table of [own value, neighbour's value] starts
    pair_tables: Floats
    fixed: Ints  # whether a site is observed
    shape_count: int
    shapes: Ints  # [shape, 9]: stride, side and extent along the lines and across them, memory, is whole, and guide
    shape_odds: Floats  # cumulative, from 0
    aims: Floats  # [site, value]: the odds of a patch's centre and of its values, cumulative from 0
    attempts: int
    coldest: Floats  # the one largest beta at which a proposal's weights cannot overflow
    chain_count: int
    seeds: Ints  # two words for each chain
    betas: Floats
    given_values: Ints
    new_values: Ints
    gains: Floats  # of each chain's score
    values: Ints
    members: Ints  # of the present patch
    places: Ints  # of each site among those, or -1
    old_values: Ints  # by place
    path: Ints  # the choices of a stage
    stage_starts: Ints
    choices: Ints  # the values that the members may take
    memory: int  # sites
    guide: int  # the row of the first site in the model that proposes
    site_weights: Floats  # [place in the stage, choice]
    lag_weights: Floats  # [place in the stage, lag - 1, choice, the earlier site's choice]
    messages: Floats  # [place in the stage, state], where the latest choice is a state's leading digit
    recent: Floats  # products of lag weights over the leading digits
    distant: Floats  # and over the others
    mixing: Floats  # [choice, the forgotten site's choice]
    powers: Ints  # of the number of choices
    beta: float
    proposing_beta: float
    counter: int  # of the chain's random stream


patches_at = structure_at(Patches)


@inlined
def draw_by_odds(grid: Patches, cumulative: Floats, low: int, high: int, skipped: int) -> int:
    """One of the entries from `low` to `high`, other than `skipped`, which may be `high`."""
    gap = cumulative[skipped + 1] - cumulative[skipped] if skipped < high else 0.0
    point = cumulative[low] + next_uniform(grid) * (cumulative[high] - cumulative[low] - gap)
    point += gap if point >= cumulative[skipped] else 0.0
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if cumulative[middle] <= point else (low, middle)
    return low


@inlined
def span_around(grid: Patches, centre: int, stride: int, side: int, extent: int) -> tuple[int, int]:
    """The steps from a site to the start of a stretch with it in the middle, and the stretch's length."""
    at, length = centre // stride % side, min(extent, side)
    first = at - (length - next_below(grid, 2)) // 2
    return min(max(first, 0), side - length) - at, length


@native
def choose_patch(grid: Patches) -> int:
    """Lists its members, and returns the number of its stages. A whole patch chooses between two values."""
    size, shapes = grid.value_count, grid.shapes
    at = 9 * draw_by_odds(grid, grid.shape_odds, 0, grid.shape_count, grid.shape_count)
    cell = draw_by_odds(grid, grid.aims, 0, grid.site_count * size, grid.site_count * size)
    centre, is_whole = cell // size, shapes[at + 7]
    grid.memory, grid.guide, grid.powers[0] = shapes[at + 6], shapes[at + 8], 1
    for k in range(size):
        grid.choices[k] = k
    if is_whole:
        first, second = cell % size, draw_by_odds(grid, grid.aims, centre * size, (centre + 1) * size, cell) % size
        grid.choices[0], grid.choices[1] = first, second if second != first else (first + 1) % size
    for k in range(grid.memory):
        grid.powers[k + 1] = grid.powers[k] * PATCH_CHOICES
    along, length = span_around(grid, centre, shapes[at], shapes[at + 1], shapes[at + 2])
    across, lines = span_around(grid, centre, shapes[at + 3], shapes[at + 4], shapes[at + 5])
    count, is_backward, grid.stage_starts[0] = 0, next_below(grid, 2), 0
    for line in range(lines):
        start = centre + along * shapes[at] + (across + (lines - 1 - line if is_backward else line)) * shapes[at + 3]
        for step in range(length):
            site = start + step * shapes[at]
            value = grid.values[site]
            if not grid.fixed[site] and (not is_whole or value == grid.choices[0] or value == grid.choices[1]):
                grid.members[count], grid.old_values[count], grid.places[site] = site, value, count
                count += 1
        grid.stage_starts[1 if is_whole else line + 1] = count
    return 1 if is_whole else lines


@inlined
def weigh_member(grid: Patches, place: int, low: int) -> None:
    """Its links to later stages are left out. The last site in memory stands in for those before it."""
    site, size, choices, tables = grid.guide + grid.members[place], grid.value_count, grid.choices, grid.pair_tables
    count = PATCH_CHOICES
    own, row, top = (place - low) * count, (place - low) * grid.memory * count * count, -np.inf
    for k in range(count):
        grid.site_weights[own + k] = grid.fields[site * size + choices[k]]
    for k in range(row, row + grid.memory * count * count):
        grid.lag_weights[k] = 0.0
    for link in range(grid.link_starts[site], grid.link_starts[site + 1]):
        other, table, weight = grid.link_sites[link], grid.link_tables[link], grid.link_weights[link]
        if grid.places[other] < low:
            for k in range(count):
                grid.site_weights[own + k] += weight * tables[table + choices[k] * size + grid.values[other]]
        elif grid.places[other] < place:
            first = row + (min(place - grid.places[other], grid.memory) - 1) * count * count
            for k in range(count):
                for j in range(count):
                    grid.lag_weights[first + k * count + j] += weight * tables[table + choices[k] * size + choices[j]]
    for k in range(own, own + count):
        top = max(top, grid.site_weights[k])
    for k in range(own, own + count):
        score = grid.site_weights[k]
        grid.site_weights[k] = math.exp(grid.proposing_beta * (score - top)) if score > -np.inf else 0.0
    for k in range(row, row + grid.memory * count * count):
        grid.lag_weights[k] = math.exp(grid.proposing_beta * grid.lag_weights[k]) if grid.lag_weights[k] else 1.0


@inlined
def multiply_lags(grid: Patches, found: Floats, start: int, first: int, lags: int) -> None:
    """From `start` on, the Kronecker product of the weights of some lags, of which the shortest is at `first`."""
    count, weights, found[start] = PATCH_CHOICES, grid.lag_weights, 1.0
    for digit in range(lags):
        length, row = grid.powers[digit] + 0, first + (lags - 1 - digit) * count * count
        for j in range(start, start + length):
            product = found[j]
            for k in range(count):
                found[j + k * length] = product * weights[row + k]


@native
def sum_over_choices(
    found: Floats, later: Floats, distant: Floats, mixing: Floats, here: int, after: int, width: int, length: int
) -> None:
    """For `length` states of the remembered sites, each with every choice of the one that is then forgotten.

    The loop vectorises only because its arrays are separate arguments.
    """
    count = PATCH_CHOICES
    for j in range(length):
        for oldest in range(count):
            total = mixing[oldest] * (distant[j] * later[after + j])
            for k in range(1, count):
                total += mixing[k * count + oldest] * (distant[k * length + j] * later[after + k * width + j])
            found[here + j * count + oldest] = total


@inlined
def pass_message(grid: Patches, step: int) -> None:
    """The weight of the stage from this step on, for each state of the sites before it."""
    count, memory, messages = PATCH_CHOICES, grid.memory, grid.messages
    kept, row, here = min(step, memory - 1), step * memory * count * count, step * grid.powers[memory]
    leading, width, after = max(kept - 1, 0) // 2, grid.powers[kept] + 0, here + grid.powers[memory]
    blocks, length, scale = grid.powers[leading] + 0, grid.powers[kept - leading] + 0, 0.0
    for k in range(count):
        multiply_lags(grid, grid.recent, k * blocks, row + k * count, leading)
        multiply_lags(grid, grid.distant, k * length, row + (leading * count + k) * count, kept - leading)
        scale += messages[after + k * (count * width - 1) // (count - 1)]  # far cheaper than a maximum
    for block in range(blocks):
        for k in range(count):
            weight = grid.recent[k * blocks + block] * grid.site_weights[step * count + k] / scale
            for at in range(k * count, (k + 1) * count):
                grid.mixing[at] = weight * grid.lag_weights[row + (memory - 1) * count * count + at]
        first = block * length
        sum_over_choices(
            messages, messages, grid.distant, grid.mixing, here + first * count, after + first, width, length
        )
    for state in range(width if step < memory else 0):  # there is nothing yet to forget
        messages[here + state] = messages[here + state * count]


@native
def filter_stage(grid: Patches, low: int, high: int) -> None:
    for state in range(grid.powers[min(high - low, grid.memory)]):
        grid.messages[(high - low) * grid.powers[grid.memory] + state] = 1.0
    for place in range(high - 1, low - 1, -1):
        weigh_member(grid, place, low)
        pass_message(grid, place - low)


@native
def trace_stage(grid: Patches, low: int, high: int, is_new: bool) -> float:
    """The log of the chance of drawing a stage's values. With `is_new` it draws them, and otherwise keeps them."""
    count, memory, odds, path, state, log_chance = PATCH_CHOICES, grid.memory, grid.mixing, grid.path, 0, 0.0
    for step in range(high - low):
        site, width, total, chosen = grid.members[low + step], grid.powers[min(step, memory - 1)], 0.0, 0
        state //= count if step >= memory else 1
        for k in range(count):
            weight = grid.messages[(step + 1) * grid.powers[memory] + k * width + state]
            for lag in range(min(step, memory)):
                weight *= grid.lag_weights[((step * memory + lag) * count + k) * count + path[step - 1 - lag]]
            odds[k] = weight * grid.site_weights[step * count + k]
            total += odds[k]
        point = total * next_uniform(grid)
        while chosen < count - 1 and (point >= odds[chosen] if is_new else grid.choices[chosen] != grid.values[site]):
            point, chosen = point - odds[chosen], chosen + 1
        path[step], state, grid.values[site] = chosen, chosen * width + state, grid.choices[chosen]
        log_chance += math.log(odds[chosen] / total)
    return log_chance


@inlined
def gain_of_patch(grid: Patches, count: int) -> float:
    """As if its members changed one after another."""
    size, gain = grid.value_count, 0.0
    for place in range(count):
        site, old = grid.members[place], grid.old_values[place]
        new = grid.values[site]
        if new != old:
            gain += grid.fields[site * size + new] - grid.fields[site * size + old]
            for link in range(grid.link_starts[site], grid.link_starts[site + 1]):
                other = grid.link_sites[link]
                value = grid.old_values[grid.places[other]] if grid.places[other] > place else grid.values[other]
                column = grid.link_tables[link] + value
                change = grid.pair_tables[column + new * size] - grid.pair_tables[column + old * size]
                gain += grid.link_weights[link] * change
    return gain


@native
def redraw_patch(grid: Patches) -> float:
    """Returns the gain. Weights that overflow make the ratio NaN, which fails in both directions."""
    stages, bias = choose_patch(grid), 0.0
    count = grid.stage_starts[stages]
    for turn in range(2 * stages):
        low, high, is_new = grid.stage_starts[turn % stages], grid.stage_starts[turn % stages + 1], turn >= stages
        if stages > 1 or not is_new:
            filter_stage(grid, low, high)
        bias += trace_stage(grid, low, high, is_new) * (1 - 2 * is_new)
    gain = gain_of_patch(grid, count)
    is_taken = abs(bias) < np.inf and is_below(next_uniform(grid), grid.beta * gain + bias)
    for place in range(count):
        grid.places[grid.members[place]] = -1
        if not is_taken:
            grid.values[grid.members[place]] = grid.old_values[place]
    return gain if is_taken else 0.0


def run_patches(address: int) -> int:
    """Moves one chain after another. XLA calls this directly."""
    address = chain_in_call(address)
    if address == 0:
        return 0
    grid = patches_at(address)
    for number in range(grid.chain_count):
        first, grid.beta, grid.gains[number] = number * grid.site_count, grid.betas[number], 0.0
        grid.proposing_beta = min(grid.beta, grid.coldest[0])
        grid.counter = np.int64(grid.seeds[2 * number]) << 32 ^ grid.seeds[2 * number + 1] & 0xFFFFFFFF
        for site in range(grid.site_count):
            grid.values[site], grid.places[site] = grid.given_values[first + site], -1
        for _ in range(grid.attempts):
            grid.gains[number] += redraw_patch(grid)
        for site in range(grid.site_count):
            grid.new_values[first + site] = grid.values[site]
    return 0
