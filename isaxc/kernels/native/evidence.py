"""Bucket elimination (Dechter, 1999) under evidence that is known only at run time, for one case after another.

The order is fixed, and sites are numbered by it. Each case fills the buckets afresh without its observed sites, so it
pays only for what its evidence leaves open. An *input* of a bucket is a table or an earlier bucket's message. Weights
are plain numbers, unless a product could underflow, and then the case is done again in logarithms.
"""

import math

from isaxc.kernels.native.chain import Floats, Ints, structure_at
from isaxc.kernels.native.compiling import inlined, native

LEAST_PRODUCT = 1e-200


class BucketTree:
    """Each table reads one *row* of log weights, which like tables share."""

    site_count: int
    table_count: int
    row_count: int
    domain_sizes: Ints
    declared: Ints  # each site's number in a case
    first_cells: Ints  # and its place in the marginals
    table_rows: Ints
    row_starts: Ints
    scope_starts: Ints
    scopes: Ints
    scope_strides: Ints
    pool: Floats  # the rows as logarithms, the rows as plain weights, and the messages
    row_tops: Floats
    row_floors: Floats  # the least plain weight above 0, where the largest is 1
    most_entries: float  # of one case; a larger one gets NaN
    longest_run: int  # the entries of a message that are worked out together
    maximises: int
    is_scaled: int  # whether the plain weights are those of the logarithms
    case_count: int
    cell_count: int  # of the marginals of one case, or 0 to count the uses of the tables instead
    seen: Ints  # [cases, sites]: a position or -1. Maximising fills in the rest.
    case_weights: Floats
    totals: Floats  # log Z, or the best score
    marginals: Floats
    uses: Floats  # the probability of each cell of the pool
    in_logs: int  # the rest is scratch
    case: int
    entries: float
    first_inputs: Ints  # each bucket's, and those that have no free site
    next_inputs: Ints
    bases: Ints
    floors: Floats
    axis_starts: Ints
    axes: Ints  # the free sites of each input
    axis_strides: Ints
    message_sizes: Ints
    scales: Floats
    digits: Ints
    marks: Ints
    run_axes: int  # where the axes start that a run goes through
    offsets: Ints  # [inputs of one bucket, entries of a run]
    products: Floats


bucket_tree_at = structure_at(BucketTree)


@native
def scale_rows(tree: BucketTree) -> None:
    pool, plain = tree.pool, tree.row_starts[tree.row_count]
    for row in range(tree.row_count):
        top, least = -math.inf, math.inf
        for at in range(tree.row_starts[row], tree.row_starts[row + 1]):
            if pool[at] > -math.inf:
                top, least = max(top, pool[at]), min(least, pool[at])
        if top == -math.inf:
            top = least = 0.0
        tree.row_tops[row], tree.row_floors[row] = top, math.exp(least - top)
        for at in range(tree.row_starts[row], tree.row_starts[row + 1]):
            pool[plain + at] = math.exp(pool[at] - top)


@inlined
def put_in_bucket(tree: BucketTree, item: int, bucket: int) -> None:
    tree.next_inputs[item], tree.first_inputs[bucket] = tree.first_inputs[bucket], item


@native
def place_tables(tree: BucketTree) -> float:
    """Puts each in the bucket of its first free site. It returns the log weight that is left out of the buckets."""
    count, end, total = tree.site_count, 0, 0.0
    for site in range(count):
        tree.first_inputs[site], tree.digits[site] = -1, tree.seen[tree.case * count + tree.declared[site]]
        if tree.digits[site] >= tree.domain_sizes[site]:
            return -math.inf
    tree.first_inputs[count] = -1
    for table in range(tree.table_count):
        row, bucket = tree.table_rows[table], count
        base = tree.row_starts[row]
        for at in range(tree.scope_starts[table], tree.scope_starts[table + 1]):
            site = tree.scopes[at]
            if tree.digits[site] >= 0:
                base += tree.digits[site] * tree.scope_strides[at]
            else:
                tree.axes[end], tree.axis_strides[end], bucket = site, tree.scope_strides[at], min(bucket, site)
                end += 1
        if bucket == count:
            total += tree.pool[base]
        elif not tree.in_logs:
            total, base = total + tree.row_tops[row], base + tree.row_starts[tree.row_count]
        tree.axis_starts[table + 1], tree.bases[table], tree.floors[table] = end, base, tree.row_floors[row]
        put_in_bucket(tree, table, bucket)
    return total


@inlined
def insert_axis(tree: BucketTree, site: int, start: int, place: int) -> None:
    while place > start and tree.axes[place - 1] > site:
        tree.axes[place] = tree.axes[place - 1]
        place -= 1
    tree.axes[place], tree.marks[site] = site, 1


@native
def place_messages(tree: BucketTree) -> bool:
    """Works out the sites of each message, in order. It stops if the case is too large."""
    axes, base = tree.axes, 2 * tree.row_starts[tree.row_count]
    for site in range(tree.site_count):
        message, item, size = tree.table_count + site, tree.first_inputs[site], 1
        start = end = tree.axis_starts[message]
        while item >= 0:
            for at in range(tree.axis_starts[item], tree.axis_starts[item + 1]):
                other = axes[at]
                if other != site and not tree.marks[other]:
                    size *= tree.domain_sizes[other]
                    if tree.entries + size * tree.domain_sizes[site] > tree.most_entries:
                        return False
                    insert_axis(tree, other, start, end)
                    end += 1
            item = tree.next_inputs[item]
        tree.axis_starts[message + 1], tree.bases[message], tree.message_sizes[site] = end, base, size
        if tree.digits[site] < 0:
            tree.entries, base = tree.entries + size * tree.domain_sizes[site], base + size
            put_in_bucket(tree, message, axes[start] if end > start else tree.site_count)
        for at in range(start, end):
            size //= tree.domain_sizes[axes[at]]
            tree.axis_strides[at], tree.marks[axes[at]] = size, 0
    return True


@native
def start_bucket(tree: BucketTree, site: int) -> int:
    """Lists where each input has the entries of a run, which goes through the last axes. It returns their count."""
    start, end = tree.axis_starts[tree.table_count + site], tree.axis_starts[tree.table_count + site + 1]
    first, length = end, 1
    while first > start and (first == end or length * tree.domain_sizes[tree.axes[first - 1]] <= tree.longest_run):
        first, length = first - 1, length * tree.domain_sizes[tree.axes[first - 1]]
    for at in range(start, end):
        tree.digits[tree.axes[at]] = 0
    offsets, item, row = tree.offsets, tree.first_inputs[site], 0
    while item >= 0:
        offsets[row], done = 0, 1
        for at in range(end - 1, first - 1, -1):
            other, stride = tree.axes[at], 0
            for own in range(tree.axis_starts[item], tree.axis_starts[item + 1]):
                stride += tree.axis_strides[own] * (tree.axes[own] == other)
            for k in range(row + done, row + done * tree.domain_sizes[other]):
                offsets[k] = offsets[k - done] + stride
            done *= tree.domain_sizes[other]
        item, row = tree.next_inputs[item], row + length
    tree.run_axes = first
    return length


@inlined
def next_run(tree: BucketTree, site: int) -> None:
    for at in range(tree.run_axes - 1, tree.axis_starts[tree.table_count + site] - 1, -1):
        other = tree.axes[at]
        tree.digits[other] += 1
        if tree.digits[other] < tree.domain_sizes[other]:
            return
        tree.digits[other] = 0


@inlined
def entry_at_digits(tree: BucketTree, item: int) -> int:
    entry = tree.bases[item]
    for at in range(tree.axis_starts[item], tree.axis_starts[item + 1]):
        entry += tree.digits[tree.axes[at]] * tree.axis_strides[at]
    return int(entry)


@native
def multiply_inputs(tree: BucketTree, site: int, length: int) -> None:
    products, pool, offsets, item, row = tree.products, tree.pool, tree.offsets, tree.first_inputs[site], 0
    for k in range(length):
        products[k] = 1 - tree.in_logs
    while item >= 0:
        entry = entry_at_digits(tree, item)
        if tree.in_logs:
            for k in range(length):
                products[k] += pool[entry + offsets[row + k]]
        else:
            for k in range(length):
                products[k] *= pool[entry + offsets[row + k]]
        item, row = tree.next_inputs[item], row + length


@native
def send_message(tree: BucketTree, site: int) -> None:
    pool, products, base, length = (
        tree.pool,
        tree.products,
        tree.bases[tree.table_count + site],
        start_bucket(tree, site),
    )
    for run in range(base, base + tree.message_sizes[site], length):
        for k in range(length):
            pool[run + k] = -math.inf if tree.in_logs else 0.0
        for value in range(tree.domain_sizes[site]):
            tree.digits[site] = value
            multiply_inputs(tree, site, length)
            if tree.in_logs:
                for k in range(length):
                    high, low = max(pool[run + k], products[k]), min(pool[run + k], products[k])
                    is_sum = low > high - 40 and not tree.maximises
                    pool[run + k] = high + math.log1p(math.exp(low - high)) if is_sum else high
            else:
                for k in range(length):
                    pool[run + k] += products[k]
        next_run(tree, site)


@native
def may_have_underflowed(tree: BucketTree, site: int) -> bool:
    """Not if even the least weights have a safe product, nor if every sum is far above what it can have lost."""
    floor, least, item, base = 1.0, 1.0, tree.first_inputs[site], tree.bases[tree.table_count + site]
    while item >= 0:
        floor, item = floor * tree.floors[item], tree.next_inputs[item]
    for at in range(base, base + tree.message_sizes[site] * (floor < LEAST_PRODUCT)):
        least = min(least, tree.pool[at])
    return least < LEAST_PRODUCT


@native
def scale_message(tree: BucketTree, site: int) -> float:
    """Makes its largest entry 1, or 0 in logarithms, and returns the logarithm of what it was."""
    pool, base, top, least = tree.pool, tree.bases[tree.table_count + site], -math.inf, math.inf
    for at in range(base, base + tree.message_sizes[site]):
        top, least = max(top, pool[at]), min(least, pool[at] if pool[at] > 0 else math.inf)
    tree.scales[site], tree.floors[tree.table_count + site] = top, least / top
    for at in range(base, base + tree.message_sizes[site]):
        pool[at] = pool[at] - top if tree.in_logs else pool[at] / top
    return top if tree.in_logs else math.log(top)


@inlined
def is_free_site(tree: BucketTree, site: int) -> bool:
    return bool(tree.seen[tree.case * tree.site_count + tree.declared[site]] < 0)


@native
def collect_evidence(tree: BucketTree) -> float:
    """log Z or the best score. It is NaN if the case is too large, and infinity if it needs logarithms."""
    total, tree.entries = place_tables(tree), 0.0
    if total == -math.inf:
        return total
    if not place_messages(tree):
        for site in range(tree.site_count):
            tree.marks[site] = 0
        return math.nan
    for site in range(tree.site_count):
        if total > -math.inf and is_free_site(tree, site):
            send_message(tree, site)
            if not tree.in_logs and may_have_underflowed(tree, site):
                return math.inf
            total += scale_message(tree, site)
    return total


@native
def distribute_bucket(tree: BucketTree, site: int) -> None:
    """From the probabilities of its message's entries, to those of its site and of its inputs."""
    pool, uses, products, offsets, scale = tree.pool, tree.uses, tree.products, tree.offsets, tree.scales[site]
    base, length = tree.bases[tree.table_count + site], start_bucket(tree, site)
    for run in range(base, base + tree.message_sizes[site], length):
        if not tree.in_logs:
            for k in range(run, run + length):
                uses[k] = uses[k] / (pool[k] * scale) if uses[k] > 0 else 0.0
        for value in range(tree.domain_sizes[site]):
            tree.digits[site], share = value, 0.0
            multiply_inputs(tree, site, length)
            for k in range(length):
                if tree.in_logs:
                    products[k] = math.exp(products[k] - scale - pool[run + k]) if uses[run + k] > 0 else 0.0
                products[k] *= uses[run + k]
                share += products[k]
            if tree.cell_count:
                tree.marginals[tree.case * tree.cell_count + tree.first_cells[site] + value] += share
            item, row = tree.first_inputs[site], 0
            while item >= 0:
                if item >= tree.table_count or not tree.cell_count:
                    entry = entry_at_digits(tree, item)
                    for k in range(length):
                        uses[entry + offsets[row + k]] += products[k]
                item, row = tree.next_inputs[item], row + length
        for k in range(run, run + length):
            uses[k] = 0.0  # for the next case
        next_run(tree, site)


@native
def distribute_evidence(tree: BucketTree) -> None:
    item = tree.first_inputs[tree.site_count]
    while item >= 0:
        tree.uses[tree.bases[item]] += tree.case_weights[tree.case]
        item = tree.next_inputs[item]
    for site in range(tree.site_count - 1, -1, -1):
        if is_free_site(tree, site):
            distribute_bucket(tree, site)
        elif tree.cell_count:
            tree.marginals[tree.case * tree.cell_count + tree.first_cells[site] + tree.digits[site]] = 1.0


@native
def trace_best(tree: BucketTree) -> None:
    for site in range(tree.site_count - 1, -1, -1):
        if is_free_site(tree, site):
            best, top = 0, -math.inf
            for value in range(tree.domain_sizes[site]):
                tree.digits[site], score, item = value, 0.0, tree.first_inputs[site]
                while item >= 0:
                    score, item = score + tree.pool[entry_at_digits(tree, item)], tree.next_inputs[item]
                if score > top:
                    best, top = value, score
            tree.digits[site] = tree.seen[tree.case * tree.site_count + tree.declared[site]] = best


@native
def answer_cases(tree: BucketTree) -> None:
    if not tree.is_scaled:
        scale_rows(tree)
        tree.is_scaled = 1
    for case in range(tree.case_count):
        total, tree.case, tree.in_logs = math.inf, case, tree.maximises - 1
        while total == math.inf:
            tree.in_logs += 1
            total = collect_evidence(tree)
        if total > -math.inf and tree.maximises:
            trace_best(tree)
        elif total > -math.inf:
            distribute_evidence(tree)
        tree.totals[case] = total


def run_evidence(address: int) -> int:
    answer_cases(bucket_tree_at(address))
    return 0
