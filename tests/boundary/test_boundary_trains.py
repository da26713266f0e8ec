"""The vertex model, its trains and their draws, against enumeration and with no noise."""

import itertools

import numpy as np
import pytest
from generated.planar import planar_model
from oracle import Oracle
from scipy.special import logsumexp

import isaxc
from isaxc.kernels.boundary.beam import beam_search, best_of_whole
from isaxc.kernels.boundary.draws import weighted_draws
from isaxc.kernels.boundary.gauge import never_stop
from isaxc.kernels.boundary.patches import Patch, WholeLattice
from isaxc.kernels.boundary.trains import Boundary
from isaxc.runtime.boundary.weights import vertex_model


def cells_of(text, task="infer"):
    compilation = isaxc.loads(text).compilations(task, {"method": "mps"})[0]("cpu")
    return vertex_model(compilation, "weights" if task == "infer" else "factors")


def every_state(cells):
    """Those that the vertex model allows, found by trying every assignment."""
    grid, lattice = cells.grid, cells.lattice
    sizes = grid.sizes[np.nonzero(grid.sites >= 0)[2][np.argsort(grid.sites[grid.sites >= 0])]]
    positions = np.array(list(itertools.product(*map(range, sizes))))
    own = np.pad(positions, ((0, 0), (0, 1)))[:, grid.sites]
    fits = (own[..., None, :] == cells.own).all(axis=-1) & (lattice.logs > -np.inf)
    for _ in range(4):  # a cell's own sites, and those of the cells before it, leave one configuration
        for axis, sent, received in ((1, lattice.down, lattice.up), (2, lattice.right, lattice.left)):
            fits &= np.roll(fits @ (sent[:, None] == received), 1, axis)
    is_legal = fits.any(axis=-1).all(axis=(1, 2))
    return positions[is_legal], fits[is_legal].argmax(axis=-1)


def log_weights(cells, states):
    return np.array([cells.lattice.cell_scores(state).sum() for state in states])


def log_chances(boundary, given, scores):
    """With which the trains would draw some states."""
    parts = np.array_split(given, len(given) // 100 + 1)
    rng = np.random.default_rng(0)
    return scores - np.concatenate([weighted_draws(boundary, rng, len(part), part[None])[1][0] for part in parts])


@pytest.mark.parametrize("seed", range(14))
def test_generated_lattices(seed):
    text = planar_model(seed)
    oracle, cells, rng = Oracle(text), cells_of(text), np.random.default_rng(seed)
    positions, states = every_state(cells)
    scores = log_weights(cells, states)
    assert cells.constant + logsumexp(scores) == pytest.approx(oracle.log_z, abs=1e-9)
    np.testing.assert_array_equal(cells.positions(states).T, positions)
    lattice = cells.balanced(8)
    np.testing.assert_allclose(log_weights(cells._replace(lattice=lattice), states), scores, atol=1e-9)
    for view in range(4):
        patch, held = Patch.at_random(cells, view, *rng.integers(2, 7, 2), rng), states[rng.integers(len(states))]
        cut, inside = patch.cut_from(lattice, held[None]), patch.inside(lattice, states)
        own = np.array([cut.cell_scores(each).sum() for each in inside])
        is_reached = (own > -np.inf) & (patch.pasted(lattice, held, inside) == states).all(axis=(1, 2))
        given, own = inside[is_reached], own[is_reached]
        exact = Boundary.contracted(cut, 256, never_stop)
        np.testing.assert_allclose(np.exp(log_chances(exact, given, own)), np.exp(own - logsumexp(own)), atol=2e-4)
        assert cut.cell_scores(beam_search(exact, 512)).sum() == pytest.approx(own.max())
        # At any rank, every legal state can be drawn, and only dead ends take any other chance.
        rough = log_chances(Boundary.contracted(cut, 1, never_stop), given, own)
        assert np.isfinite(rough).all() and logsumexp(rough) < 1e-9


def test_draws_follow_the_chances_that_weigh_them():
    cells = cells_of("data J[3, 3, 2] = normal(0, 1, 2) spin s[3, 3] edge J on s over grid field 0.3 on s")
    whole = WholeLattice.contracted(cells, cells.lattice, 0, 1, never_stop)
    states = every_state(cells)[1]
    chances = np.exp(log_chances(whole.boundary, states, log_weights(cells, states)))
    assert chances.sum() == pytest.approx(1)
    drawn = whole.weighted(np.random.default_rng(0), 40_000)[0]
    counts = np.bincount(2 ** np.arange(9)[::-1] @ cells.positions(drawn), minlength=512)
    assert (abs(counts - 40_000 * chances) < 5 * np.sqrt(40_000 * chances) + 2).all()


def test_crossover_takes_each_region_from_the_better_state():
    cells = cells_of("bit x[3, 8] score x[i, j] * x[i+1, j] * (j - 3.5) for i, j", "optimize")
    best = best_of_whole(cells, cells.lattice, 0, 8, 64, never_stop)
    reverse = cells.lattice._replace(logs=np.where(np.isfinite(cells.lattice.logs), -cells.lattice.logs, -np.inf))
    worst = best_of_whole(cells, reverse, 0, 8, 64, never_stop)
    assert cells.constant + log_weights(cells, [best, worst]) == pytest.approx([16, -16])
    halves = (np.arange(len(best)) % 2 == 0)[:, None]  # the long axis has become the rows
    crossed = cells.lattice.crossover(np.where(halves, best, worst), np.where(halves, worst, best))
    assert cells.constant + log_weights(cells, [crossed]) == pytest.approx([16])
