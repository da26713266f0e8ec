"""One-hot groups: which models have them, and that the model of groups scores as the bits do."""

import itertools

import numpy as np
import pytest
from oracle import Oracle
from transitions import Interpreter

import isaxc

pytestmark = [
    pytest.mark.usefixtures("checking_bounds"),
    pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning"),
]
DATA = "data h[4, 4] = normal(0, 1, 1) data D[4, 4] = normal(0, 1, 2) bit x[4, 4] field h on x "
ROWS = "require sum(x[i, :]) == 1 for i "
TOUR = "score D[i, j] * x[i, t] * x[j, (t + 1) % 4] for i, j, t "
PENALTY = "score -20 * x[i, a] * x[i, b] for i, a, b if a < b field 10 on x "
GROUPED = {
    "rows": DATA + ROWS + "score -x[i, c] * x[i + 1, c] for i, c score D[a, b] * x[0, a] * x[2, b] for a, b",
    "tour": DATA + ROWS + "require sum(x[:, t]) == 1 for t " + TOUR,
    "squares": DATA + "score -20 * (sum(x[i, :]) - 1)**2 for i score -abs(sum(c * x[i, c] for i, c) - 5)",
    "clauses": DATA + "require any(x[i, c] == 1 for c) for i require x[i, a] + x[i, b] < 2 for i, a, b if a < b "
    "require x[i, c] + x[i + 1, c] < 2 for i, c require x[0, 1] <= x[2, 3] require x[1, 0] != x[3, 0]",
    "qubo": DATA + PENALTY + "score -20 * x[a, t] * x[b, t] for t, a, b if a < b field 10 on x " + TOUR,
    "observed": DATA + ROWS + "bit y[2] score y[0] * x[1, 1] - y[1] * y[0] require x[2, 2] == 0 observe x[0, 3] = 1",
}
NEAR_MISSES = {
    "two of each": DATA + "require sum(x[i, :]) == 2 for i",
    "at most one": DATA + "require sum(x[i, :]) <= 1 for i",
    "a cover": DATA + "require sum(x[i, :]) >= 1 for i require sum(x[:, t]) >= 1 for t",
    "a cut": "spin x[12] edge -1 on x over complete",
}


def compilation_of(model):
    return model.compilations("optimize", {"method": "anneal"})[0]("cpu")


@pytest.mark.parametrize("name", GROUPED)
def test_the_groups_score_as_their_bits_do(name):
    """The kernels run as plain Python here, for every assignment of the groups."""
    found, oracle = compilation_of(isaxc.loads(GROUPED[name])), Oracle(GROUPED[name])
    assert found.plan.groups.group_count == 4
    model = {key.removeprefix("groups."): each for key, each in found.plan.arrays.items() if key.startswith("groups.")}
    interpreter, scores = Interpreter(found.emitted, model | {"values.size": model["site_count"]}), []
    for values in itertools.product(*map(range, np.diff(model["cells"]))):
        cells = model["cells"][:-1] + values
        chain, bits = interpreter.chain(values), np.isin(range(18), model["members"][cells]) * 1
        if len(set(values[:4])) == 4 or not model["is_tied"].any():  # a permutation stays one
            truth = oracle.score({"x": bits[:16].reshape(4, 4), "y": bits[16:]})
            scores.append(-np.inf if chain.violated_count + chain.clashes else chain.score)
            assert scores[-1] == pytest.approx(truth)
    assert max(scores) == pytest.approx(isaxc.loads(GROUPED[name]).optimize(method="exact").best.objective)


def tour_as_qubo(penalty):
    """Of 14 points on a circle, in a shuffled order."""
    points = np.exp(2j * np.pi * np.random.default_rng(0).permutation(14) / 14)
    text = """data D[n, n] param P bit x[n, n] field 2 * P on x
        score -2 * P * (x[i, a] * x[i, b] + x[a, i] * x[b, i]) for i, a, b if a < b
        score -D[i, j] * x[i, t] * x[j, (t + 1) % n] for i, j, t if i != j"""
    return isaxc.loads(text, D=abs(points[:, None] - points), P=penalty)


def test_a_qubo_of_a_tour_is_searched_as_a_tour():
    model = tour_as_qubo(50)
    assert "reversals" in [move.name for move in compilation_of(model).plan.groups.moves]
    assert model.optimize(sweeps=400).best.objective == pytest.approx(28 * 50 - 28 * np.sin(np.pi / 14))


def test_the_bits_win_where_the_penalty_is_too_weak():
    found = (model := tour_as_qubo(0.05)).optimize(sweeps=4000).best
    assert compilation_of(model).plan.groups
    assert found.state["x"].sum() < 14 and found.objective >= 0.7


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses_have_no_groups(name):
    assert not getattr(compilation_of(isaxc.loads(NEAR_MISSES[name])).plan, "groups", None)
