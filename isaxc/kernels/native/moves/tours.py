"""A stretch of a permutation reversed (2-opt) or moved elsewhere (Or-opt), which changes few of its neighbours."""

from isaxc.kernels.native.chain import Chain
from isaxc.kernels.native.compiling import inlined, native
from isaxc.kernels.native.features import SEARCHES
from isaxc.kernels.native.moves.proposals import try_proposal
from isaxc.kernels.native.random import next_below, passes

NEAR = 8  # values that a search tries beside each value


@inlined
def join_score(chain: Chain, tour: int, first: int, second: int) -> float:
    """Of the values at two places, were they next to each other. An open line has nothing past its ends."""
    start, length = chain.tour_starts[tour], chain.tour_lengths[tour]
    if not (chain.tour_is_closed[tour] or (0 <= first < length and 0 <= second < length)):
        return 0.0
    first += length if first < 0 else -length if first >= length else 0
    second += length if second < 0 else -length if second >= length else 0
    row = chain.values[start + first] * (chain.cells[start + 1] - chain.cells[start])
    return float(chain.tour_scores[chain.tour_tables[tour] + row + chain.values[start + second]])


@native
def rearrange(chain: Chain, tour: int, count: int) -> None:
    """The joins that change give an estimate, and only a move that passes on that is weighed by all terms.

    This is delayed acceptance (Christen and Fox, 2005).
    """
    start, length = chain.tour_starts[tour], chain.tour_lengths[tour]
    if SEARCHES:
        for place in range(length):
            chain.places[chain.values[start + place]] = place
    for _ in range(count):
        place, other = next_below(chain, length), next_below(chain, length)
        if SEARCHES and other % 8:
            value = chain.near[chain.near_starts[tour] + NEAR * chain.values[start + place] + next_below(chain, NEAR)]
            other = min(chain.places[value], length - 1)  # a value that is not in use has an old place
        # The stretch from `low` to `high` is turned by `turn` places, or else reversed.
        low, high, kind = min(place, other), max(place, other), next_below(chain, 12)
        turn = 0 if kind < 6 else kind // 2 - 2
        if SEARCHES:
            # The two near values end up side by side.
            low, high = (low, high - 1) if kind % 2 else (low + 1, high)
        size = high - low + 1
        if size < 2 or size == length or turn >= size:
            continue
        estimate = -join_score(chain, tour, low - 1, low) - join_score(chain, tour, high, high + 1)
        is_flipped = turn > 0 and next_below(chain, 2) == 0
        if turn == 0:
            estimate += join_score(chain, tour, low - 1, high) + join_score(chain, tour, low, high + 1)
        elif kind % 2:  # the first few go to the end
            ends = (low + turn - 1, low) if is_flipped else (low, low + turn - 1)
            estimate += join_score(chain, tour, low - 1, low + turn) - join_score(
                chain, tour, low + turn - 1, low + turn
            )
            estimate += join_score(chain, tour, high, ends[0]) + join_score(chain, tour, ends[1], high + 1)
        else:
            ends = (high, high - turn + 1) if is_flipped else (high - turn + 1, high)
            estimate += join_score(chain, tour, high - turn, high + 1)
            estimate -= join_score(chain, tour, high - turn, high - turn + 1)
            estimate += join_score(chain, tour, low - 1, ends[0]) + join_score(chain, tour, ends[1], low)
        if not passes(chain, chain.beta * estimate):
            continue
        for k in range(size):
            if turn == 0:
                source = size - 1 - k
            elif kind % 2:
                source = k + turn if k < size - turn else size - 1 - k if is_flipped else k + turn - size
            else:
                source = k - turn if k >= turn else size - 1 - k if is_flipped else size - turn + k
            chain.moved[k], chain.proposed[k] = start + low + k, chain.values[start + low + source]
        try_proposal(chain, size, -chain.beta * estimate)
        if SEARCHES:
            for place in range(low, high + 1):
                chain.places[chain.values[start + place]] = place
