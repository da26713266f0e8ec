"""The best state, by a beam search that the trains guide, over the whole lattice and then over patches of it.

See Rams, Mohseni, Eppens, Jalowiecki and Gardas, "Approximate optimization, sampling, and spin-glass droplets
discovery with tensor networks" (2021).
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from isaxc.kernels.boundary.draws import Wiring, look_ahead
from isaxc.kernels.boundary.gauge import relative_weights
from isaxc.kernels.boundary.patches import Patch, WholeLattice, first_states
from isaxc.kernels.boundary.trains import Boundary
from isaxc.kernels.boundary.vertices import VertexModel, Vertices, in_view

BEAM_WIDTH = 256
BEAM_DEPTH = 1e-6  # a state that is less likely than this, beside the likeliest, is dropped
# Beta times the model's spread. The trains lose states in the cold, and the beam fills with near ties in the warm.
SEARCH_COLDNESS = (6.0, 9.0, 4.0, 8.0, 1.0, 16.0, 32.0)
SEARCH_SIDES = (48, 24, 32)


def beam_search(boundary: Boundary, width: int) -> Any:
    """The best state that it finds in the first lattice, or None if all met dead ends.

    The beam has the likeliest values of the bonds between the cells that are set and the rest, each with the best
    way of reaching it. Those values are told apart by sums of random keys.
    """
    lattice, (_, rows, columns, _) = boundary.lattice, boundary.lattice.logs.shape
    wiring, (ups, lefts) = Wiring.of(lattice), boundary.outer_bonds
    keys = np.random.default_rng(0).integers(2**63, size=(columns + 1, max(lattice.bond_sizes)))
    horizontal, choices = lattice.bond_sizes[1], wiring.options.reshape(-1, wiring.options.shape[-1]).T.copy()
    ups, scores, chances, frontiers, steps = ups.T.astype(np.uint32), np.zeros(1), np.ones(1), np.zeros(1, np.int64), []
    for row, (cores,) in enumerate(boundary.trains):
        boundary.check()
        logs, rank, count = lattice.logs[0, row], cores.shape[-1], len(scores)
        weights, ahead = relative_weights(logs), np.empty((columns, len(wiring.exits), rank, count))
        look_ahead(cores, wiring.link_weights(lattice, weights), wiring, ups, ahead)
        origins, left, before = np.arange(count), lefts[0, row], np.eye(rank, 1).repeat(count, axis=1)
        for column in range(columns):
            up = ups[column].take(origins)
            options = choices.take(known := up * horizontal + left, axis=1)
            down, right = lattice.down.take(options), lattice.right.take(options)
            totals = scores + np.where(choices < 0, -np.inf, logs[column, choices]).take(known, axis=1)
            futures = np.einsum("eks,ks->es", ahead[column].take(origins, axis=-1), before)
            futures = futures.take(wiring.exit_of.take(options) * len(up) + np.arange(len(up)))
            likely = np.abs(futures) * weights[column].take(options)
            likely = (likely + 1e-300) * (totals > -np.inf)
            likely *= chances / (likely.sum(axis=0) + 1e-300)
            if not likely.any():
                return None
            moved = frontiers - keys[column].take(up) + keys[column].take(down)
            kept = likeliest_distinct(likely.ravel(), totals.ravel(), (moved + keys[-1].take(right)).ravel(), width)
            parents, down, left = kept % len(up), down.take(kept), right.take(kept)
            scores, frontiers, origins = totals.take(kept), moved.take(kept), origins[parents]
            chances = likely.take(kept) / likely.max()
            before = (cores[column].transpose(2, 0, 1).reshape(-1, rank) @ before).reshape(rank, -1)
            before = before.take(down * len(up) + parents, axis=1)
            before *= 1 / np.sqrt(np.einsum("ks,ks->s", before, before) + 1e-300)
            steps.append((parents.astype(np.int16), options.take(kept).astype(np.int16)))
        ups = lattice.down[traced_back(steps[-columns:], np.arange(len(scores)))].astype(np.uint32)
    return traced_back(steps, scores.argmax()).reshape(rows, columns)


def likeliest_distinct(chances: Any, scores: Any, keys: Any, width: int) -> Any:
    """The numbers of at most `width` candidates, without those that a better score with the same key beats."""
    kept = np.flatnonzero(chances > BEAM_DEPTH * chances.max())
    kept = kept[keys[kept].argsort()]
    keys, scores = keys[kept], scores[kept]
    beaten = np.flatnonzero(keys[1:] == keys[:-1])  # of three or more that are alike, some may wait for a later cell
    is_left = np.ones(len(kept), bool)
    is_left[beaten + (scores[beaten] >= scores[beaten + 1])] = False
    kept = kept[is_left]
    return kept if len(kept) <= width else kept[np.argpartition(-chances[kept], width)[:width]]


def traced_back(steps: list[Any], ends: Any) -> Any:
    found = []
    for parents, states in reversed(steps):
        found.append(states[ends])
        ends = parents[ends]
    return np.array(found[::-1])


def best_of_whole(
    model: VertexModel, lattice: Vertices, view: int, rank: int, width: int, check: Callable[[], None]
) -> Any:
    whole = WholeLattice.contracted(model, lattice, view, rank, check)
    return None if (inside := beam_search(whole.boundary, width)) is None else whole.states_of(inside)


def pinned(lattice: Vertices, state: Any, view: int) -> Vertices:
    """With an early cell held. A symmetric model would otherwise give a mirror image, which crossover cannot use."""
    logs = lattice.logs.copy()
    cell = tuple(np.minimum(in_view(state, view).shape, 2) - 1)
    others = np.arange(len(lattice.up)) != in_view(state, view)[cell]
    lattice._replace(logs=logs).turned(view).logs[0][cell][others] = -np.inf
    return lattice._replace(logs=logs)


def ever_better(
    model: VertexModel, rank: int, random: np.random.Generator, check: Callable[[], None], best: Any = None
) -> Iterator[Any]:
    """The best state so far after each search of the lattice or of a patch, or None while none is legal."""
    if best is not None:
        yield best
    lattices, cells = dict[tuple[float, int], Vertices](), model.lattice.logs[..., 0].size
    unit, is_torus = 1 / (model.spread or 1), model.grid.periodic[0]
    for turn in range(2**62):
        coldness = SEARCH_COLDNESS[turn % len(SEARCH_COLDNESS)]
        turn_rank = rank if turn else max(2 * rank // 3, 1)  # so that there soon is an answer
        if (coldness, turn_rank) not in lattices:
            lattices[coldness, turn_rank] = model.balanced(min(turn_rank, 8), coldness * unit)
        lattice, side = lattices[coldness, turn_rank], SEARCH_SIDES[turn // 2 % len(SEARCH_SIDES)]
        if is_torus and (best is None or cells <= side**2):  # a new seam, which patches might never lead to
            found = next(iter(first_states(model, lattice, 1, turn_rank, random, check)), None)
        elif not is_torus and (best is None or turn < 4):
            view = (0, 3, 1, 2)[turn % 4] % (2 if model.grid.periodic[1] else 4)
            found = best_of_whole(
                model, lattice if best is None else pinned(lattice, best, view), view, turn_rank, BEAM_WIDTH, check
            )
        else:
            found = best
        if found is None:
            yield best
            continue
        yield (best := found if best is None else model.lattice.crossover(best, found))
        for _ in range(-(-cells // side**2) * (is_torus or turn >= 4)):
            patch = Patch.at_random(model, int(random.integers(4)), side, side, random)
            boundary = Boundary.contracted(patch.cut_from(lattice, found[None]), turn_rank, check)
            if (inside := beam_search(boundary, BEAM_WIDTH)) is not None:
                found = model.lattice.crossover(found, patch.pasted(lattice, found, inside))
                best = model.lattice.crossover(best, found)
            yield best
