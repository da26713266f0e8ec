"""Solvers that prove or bound an optimum. Each figure is a cost, and lower is better. The solving times leave out
imports and compiling on both sides.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.harness import Bench, Cases, Failure, Row, rounded
from benchmarks.search import LINEAR, Data, cover, knapsack


@dataclass(frozen=True)
class Problem:
    model: str  # whose objective is minus the cost
    data: Callable[[np.random.Generator], Data]
    peer: str


def picture(random: np.random.Generator, labels: int, truncation: int = 1) -> Data:
    """Flat regions under noise. `V` is the cost of each two neighbouring labels."""
    places, centres = np.indices((256, 256)).transpose(1, 2, 0), random.uniform(0, 256, (60, 2))
    regions = abs(places[:, :, None] - centres).sum(axis=-1).argmin(axis=-1)
    seen = random.integers(labels, size=60)[regions] + random.normal(0, min(labels / 3, 2), (256, 256))
    steps = np.minimum(abs(np.subtract.outer(range(labels), range(labels))), truncation)
    return {"U": np.minimum(abs(seen[..., None] - np.arange(labels)), 3), "V": 1.3 * steps / truncation}


IMAGE = """data U[H, W, K] data V[K, K] var x[H, W] in range(K) field -U on x
    score -V[x[i, j], x[i + 1, j]] for i, j score -V[x[i, j], x[i, j + 1]] for i, j"""
PROBLEMS = {
    "Segmentation, 256 x 256": Problem(IMAGE, partial(picture, labels=2), "maxflow_labels"),
    "Potts, 256 x 256 with 16 labels": Problem(IMAGE, partial(picture, labels=16), "maxflow_labels"),
    "Potts, 256 x 256 with 32 labels": Problem(IMAGE, partial(picture, labels=32), "maxflow_labels"),
    "Truncated linear, 256 x 256 with 16 labels": Problem(
        IMAGE, partial(picture, labels=16, truncation=3), "maxflow_labels"
    ),
    "Assignment of 1,000": Problem(
        "data C[n, n] var x[n] in range(n) field -C on x require distinct(x)",
        lambda random: {"C": random.uniform(0, 1000, (1000, 1000))},
        "scipy_assignment",
    ),
    "Knapsack, 250 items and 10 limits": Problem(LINEAR, knapsack, "scipy_milp"),
    "Set cover, 400 by 4,000": Problem(LINEAR, cover, "scipy_milp"),
}


def compare(bench: Bench, problem: Problem) -> Row:
    folder, seconds, row = bench.new_folder(), 2 if bench.quick else 10, {}
    (folder / "model.isx").write_text(problem.model)
    np.savez(data := folder / "data.npz", **problem.data(np.random.default_rng(bench.seed)))
    try:
        options = "--data", data, "--time-limit", seconds, "--json", "-o", folder / "out"
        ours = bench.isaxc("optimize", folder / "model.isx", *options)
        best = ours.result["best"]
        row["isaxc"] = f"{0 - best['objective']:,.1f}, {ours.result['method']}"
        row["Bound"] = "proved" if best["optimal"] else f"{0 - best['bound']:,.1f}"
        row |= {"Solving": f"{rounded(ours.result['seconds']['run'])} s", "Whole process": f"{rounded(ours.seconds)} s"}
        theirs = bench.script(problem.peer, {"file": data, "seconds": seconds})
        cost, solving = theirs.answer if isinstance(theirs.answer, list) else (theirs.answer, theirs.seconds)
        return row | {"Peer": f"{cost:,.1f}, {problem.peer.split('_')[0]}", "Its solving": f"{rounded(solving)} s"}
    except Failure as failure:
        return row | {"Peer" if row else "isaxc": str(failure)}


def cases(bench: Bench) -> Cases:
    return {name: partial(compare, bench, problem) for name, problem in PROBLEMS.items()}
