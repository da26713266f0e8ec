"""Problems with rules, permutations and sums, with 10 s each. Every figure is a cost, and lower is better. A peer is a
specialised solver. Where there is none, the best cost is known, because it was planted or is published.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist, squareform

from benchmarks.harness import Bench, Cases, Failure, Row, rounded

Data = dict[str, np.ndarray]


@dataclass(frozen=True)
class Problem:
    model: str  # whose objective is minus the cost
    data: Callable[[np.random.Generator], Data]
    peer: str | float  # a script in `peers`, or the best cost
    for_peer: Callable[[Data], Data] = dict


def knapsack(random: np.random.Generator) -> Data:
    weights = random.integers(1, 1000, (10, 250))
    return {
        "A": -weights,
        "b": -(weights.sum(axis=1) // 4),
        "c": -weights.sum(axis=0) // 10 - random.integers(500, size=250),
    }


def cover(random: np.random.Generator) -> Data:
    return {"A": random.binomial(1, 0.02, (400, 4000)), "b": np.ones(400), "c": random.integers(1, 100, 4000)}


def tour(random: np.random.Generator, stops: int) -> Data:
    return {"D": np.rint(squareform(pdist(random.uniform(0, 1000, (stops, 2)))))}


def near_pairs(random: np.random.Generator) -> Data:
    return {"E": np.transpose(np.triu_indices(2000, 1))[pdist(random.random((2000, 2))) < 0.04]}


def hidden_colouring(random: np.random.Generator) -> Data:
    pairs = np.transpose(np.triu_indices(250, 1))
    return {"E": pairs[(np.ptp(pairs % 29, axis=1) > 0) & (random.random(len(pairs)) < 0.5)]}


def noisy_labels(random: np.random.Generator) -> Data:
    seen = np.kron(random.integers(16, size=(8, 8)), np.ones((32, 32))) + random.normal(0, 1.5, (256, 256))
    return {"U": np.rint(np.clip(10 * abs(seen[..., None] - np.arange(16)), 0, 30))}


def sudoku(random: np.random.Generator) -> Data:
    rows, columns = np.indices((16, 16))
    solved = random.permutation(16)[(4 * rows + rows // 4 + columns) % 16]
    return {"clues": np.where(random.random((16, 16)) < 0.4, solved, np.nan)}


def clauses(random: np.random.Generator) -> Data:
    """At 4.1 clauses for each variable, a large formula almost surely has a solution."""
    return {"C": np.argsort(random.random((8200, 2000)))[:, :3], "S": random.integers(2, size=(8200, 3))}


def facilities(random: np.random.Generator) -> Data:
    """Each flow falls as a hidden distance rises, so the hidden order is best. The cost is the excess over that."""
    distances, order = squareform(random.integers(1, 100, 435)), random.permutation(30)
    flows = squareform(np.sort(random.integers(100, size=435))[np.argsort(np.argsort(-squareform(distances)))])
    return {"F": flows[order][:, order], "D": distances, "least": np.sum(flows * distances)}


def shifts(random: np.random.Generator) -> Data:
    return {
        "dislike": random.integers(10, size=(30, 28, 3)),
        "need": random.integers(2, size=(28, 2)) + np.array([10, 7]),
    }


def linear_roster(data: Data) -> Data:
    """The rules of `ROSTER`, on a bit for each nurse, day and shift."""
    bits = np.eye(data["dislike"].size, dtype=np.int8).reshape(30, 28, 3, -1)
    off, day, night = np.moveaxis(bits, 2, 0)
    rules = [
        (bits.sum(axis=2), 1),
        (-bits.sum(axis=2), -1),
        (bits[:, :, 1:].sum(axis=0), data["need"]),
        (off.sum(axis=1), 9),
        (-night[:, :-1] - day[:, 1:], -1),
        (sum(off[:, k : 23 + k] for k in range(6)), 1),
        (off[:, 1:-1] - off[:, :-2] - off[:, 2:], -1),
        (off[:, [0, -1]] - off[:, [1, -2]], 0),
    ]
    return {
        "A": np.vstack([left.reshape(-1, bits.shape[-1]) for left, _ in rules]),
        "b": np.concatenate([np.broadcast_to(least, left.shape[:-1]).ravel() for left, least in rules]),
        "c": data["dislike"].ravel(),
    }


ROSTER = """domain Shift = {off, day, night} data dislike[N, T, Shift] data need[T, 2] var x[N, T] in Shift
    field -dislike on x require count(x[i, t] == off for t) >= 9 for i
    require count(x[i, t] == day for i) >= need[t, 0] for t require count(x[i, t] == night for i) >= need[t, 1] for t
    require x[i, :] matches "off* ([^off]{2,5} off+)* ([^off]{2,5})?" for i
    require x[i, :] matches "(day* night* off)* day* night*" for i"""
TOUR_OF_BITS = """data D[n, n] bit x[n, n] score -D[i, j] * x[i, t] * x[j, (t + 1) % n] for i, j, t
    score -2000 * (sum(x[i, :]) - 1)**2 for i score -2000 * (sum(x[:, t]) - 1)**2 for t"""
LINEAR = "data A[m, n] data b[m] data c[n] bit x[n] field -c on x require sum(A[i, j] * x[j] for j) >= b[i] for i"
TOUR = "data D[n, n] var x[n] in range(n) periodic require distinct(x) score -D[x[t], x[t + 1]] for t"
CUT = "score -(x[E[e, 0]] != x[E[e, 1]]) for e"
PROBLEMS = {
    "Knapsack, 250 items and 10 limits": Problem(LINEAR, knapsack, "scipy_milp"),
    "Set cover, 400 by 4,000": Problem(LINEAR, cover, "scipy_milp"),
    "Tour of 100": Problem(TOUR, partial(tour, stops=100), "scipy_tour"),
    "Tour of 300": Problem(TOUR, partial(tour, stops=300), "scipy_tour"),
    "Tour of 60, as a QUBO": Problem(TOUR_OF_BITS, partial(tour, stops=60), "scipy_tour"),
    "Quadratic assignment of 30": Problem(
        "data F[n, n] data D[n, n] param least var x[n] in range(n) require distinct(x) "
        "score least score -F[i, j] * D[x[i], x[j]] for i, j",
        facilities,
        0,
    ),
    "Roster, 30 nurses for 28 days": Problem(ROSTER, shifts, "scipy_milp", linear_roster),
    "3-SAT, 2,000 variables": Problem(
        "data C[m, 3]: int data S[m, 3] bit x[2000] require any(x[C[c, k]] == S[c, k] for k) for c", clauses, 0
    ),
    "Bisection of 2,000": Problem(
        f"data E[m, 2]: int bit x[2000] require sum(x) == 1000 {CUT}", near_pairs, "pymetis_bisection"
    ),
    "Colouring 250 nodes with 29 colours": Problem(
        "data E[m, 2]: int var x[250] in range(29) potts -1 on x over E", hidden_colouring, 0
    ),
    "Labelling 256 x 256 with 16 labels": Problem(
        "data U[H, W, K] var x[H, W] in range(K) field -U on x "
        "score -15 * (x[i, j] != x[i + 1, j]) for i, j score -15 * (x[i, j] != x[i, j + 1]) for i, j",
        noisy_labels,
        "maxflow_expansion",
    ),
    "Sudoku, 16 x 16": Problem(
        "domain D = range(16) data clues[16, 16]: D var x[16, 16] in D observe x = clues "
        "require distinct(x[i, :]) for i require distinct(x[:, j]) for j "
        "require distinct(x[4 * p + i, 4 * q + j] for i in range(4), j in range(4)) for p in range(4), q in range(4)",
        sudoku,
        0,
    ),
    "Low autocorrelation, 60 spins": Problem(
        "spin x[60] score -sum(x[i] * x[i + k] for i in range(60 - k))**2 for k in range(1, 60)", lambda _: {}, 218
    ),
}


def compare(bench: Bench, problem: Problem) -> Row:
    folder, seconds, data = (
        bench.new_folder(),
        1 if bench.quick else 10,
        problem.data(np.random.default_rng(bench.seed)),
    )
    (folder / "model.isx").write_text(problem.model)
    np.savez(folder / "data.npz", **data)
    row = {}
    try:
        given = ["--data", folder / "data.npz"] * bool(data)
        ours = bench.isaxc(
            "optimize", folder / "model.isx", *given, "--time-limit", seconds, "--json", "-o", folder / "out"
        )
        row = {"isaxc": f"{0 - ours.result['best']['objective']:,.0f}", "Whole process": f"{rounded(ours.seconds)} s"}
        if not isinstance(problem.peer, str):
            return row | {"Peer": f"{problem.peer}, known"}
        np.savez(folder / "peer.npz", **problem.for_peer(data))
        theirs = bench.script(problem.peer, {"file": folder / "peer.npz", "seconds": seconds})
        return row | {
            "Peer": f"{theirs.answer:,.0f}, {problem.peer.split('_')[0]}",
            "Its process": f"{rounded(theirs.seconds)} s",
        }
    except Failure as failure:
        return row | {"Peer" if row else "isaxc": str(failure)}


def cases(bench: Bench) -> Cases:
    return {name: partial(compare, bench, problem) for name, problem in PROBLEMS.items()}
