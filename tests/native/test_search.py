"""The native search against exact answers and planted ones. Each run has a number of sweeps, so no clock decides."""

import numpy as np
import pytest
from transitions import Interpreter

import isaxc

pytestmark = [
    pytest.mark.usefixtures("checking_bounds"),
    pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning"),
]
KNAPSACK = "data W[3, 18] data p[18] bit x[18] field p on x require sum(W[i, j] * x[j] for j) <= 40 for i"


def knapsack():
    random = np.random.default_rng(0)
    return isaxc.loads(KNAPSACK, W=random.integers(1, 12, (3, 18)), p=random.integers(5, 30, 18))


def test_a_knapsack_reaches_the_exact_optimum_and_a_seed_repeats_it():
    first, second = (knapsack().optimize(sweeps=2000) for _ in range(2))
    assert first.best.objective == knapsack().optimize(method="exact").best.objective
    np.testing.assert_equal(first.trace["energy"], second.trace["energy"])
    assert first.sampling["sweeps"] == 2000


@pytest.mark.parametrize("text", ["require sum(s) <= 300", ""], ids=["single moves", "block sweeps"])
def test_a_target_ends_the_search(text):
    model = isaxc.loads(f"data J[20, 20, 2] = normal(0, 1, 1) spin s[20, 20] periodic edge J on s over grid {text}")
    found = model.optimize(method="anneal", sweeps=10**9, warmup=20, target=400)
    assert found.best.objective >= 400 and not found.best.optimal


def test_a_sudoku_is_solved_and_keeps_its_clues():
    rows, columns = np.indices((9, 9))
    clues = np.where(np.random.default_rng(0).random((9, 9)) < 0.4, (3 * rows + rows // 3 + columns) % 9, np.nan)
    text = """domain D = range(9) data clues[9, 9]: D var x[9, 9] in D observe x = clues
        require distinct(x[i, :]) for i require distinct(x[:, j]) for j
        require distinct(x[3 * p + i, 3 * q + j] for i in range(3), j in range(3)) for p in range(3), q in range(3)"""
    grid = isaxc.loads(text, clues=clues).optimize(sweeps=20_000).best.state["x"]
    units = [grid, grid.T, grid.reshape(3, 3, 3, 3).swapaxes(1, 2).reshape(9, 9)]
    assert (np.sort(units) == np.arange(9)).all() and (grid == clues)[clues >= 0].all()


def test_a_strip_is_bisected_straight_across():
    """Single moves leave several walls, which only a coarser model can remove."""
    model = isaxc.loads("spin s[6, 120] edge 1 on s over grid require sum(s) == 0")
    assert model.optimize(sweeps=600).best.objective == 6 * 119 + 5 * 120 - 2 * 6


def test_barkers_sequence_has_the_least_autocorrelation():
    model = isaxc.loads("spin x[13] score -sum(x[i] * x[i + k] for i in range(13 - k))**2 for k in range(1, 13)")
    assert model.optimize(sweeps=5000).best.objective == -6


def test_the_least_violating_assignment_is_saved_with_the_refusal(run_cli, tmp_path):
    (tmp_path / "m.isx").write_text("var x[4] in range(3) require distinct(x)")
    code, _, messages = run_cli("optimize", "m.isx", "--sweeps", 50, "-o", "out")
    assert code == 3 and "still violates line 1" in messages and len(set(isaxc.read("out").final["x"][0])) == 3


def test_a_planted_colouring_of_a_dense_graph_is_found():
    random = np.random.default_rng(0)
    edges = np.argwhere(np.triu(random.random((90, 90)) < 0.5, 1) & (np.arange(90)[:, None] % 12 != np.arange(90) % 12))
    model = isaxc.loads("data E[m, 2]: int var x[90] in range(12) potts -1 on x over E", E=edges)
    colours = model.optimize(sweeps=400_000, target=0).best.state["x"]
    assert (colours[edges[:, 0]] != colours[edges[:, 1]]).all()


@pytest.mark.parametrize(
    ("score", "is_square"),
    [
        ("-0.3 * (sum(A[k, i] * x[i] for i) - k)**2 for k", True),
        ("-sum((2 * x[i] - 1) * (2 * x[i + k] - 1) for i in range(140 - k))**2 for k in range(1, 12)", True),
        ("-abs(sum(A[k, i] * x[i] for i) - k) for k", False),
        ("-k * (sum(A[k, i] * x[i] for i) - k)**2 for k", False),
    ],
)
def test_squares_weigh_a_flip_as_their_tables_do(score, is_square):
    random = np.random.default_rng(0)
    model = isaxc.loads(f"data A[9, 140] bit x[140] score {score}", A=random.choice([-2, -1, 1, 3], (9, 140)))
    found = model.compilations("optimize", {"method": "anneal"})[0]("cpu")
    assert ("HAS_SQUARES" in found.plan.features) == is_square
    interpreter, bits = (
        Interpreter(found.emitted, found.plan.arrays | {"values.size": 140}),
        random.integers(2, size=140),
    )
    for site in (0, 70, 139):
        chain, flipped = interpreter.chain(bits), interpreter.chain(bits ^ (np.arange(140) == site))
        assert interpreter.names["effect"](chain, site, 1 - bits[site])[0] == pytest.approx(flipped.score - chain.score)
