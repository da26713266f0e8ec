"""Exact answers that need a reduction, as whole processes from a cold cache. A Bayesian network's answer is the sum
of its marginals.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Bench, Cases, Figure, Process, Row, alone, gigabytes, side_by_side

NETWORK = """data p[n] data up[m, 5]: int data T[m, 2, 2, 2, 2, 2, 2] bit x[n + m] observe x[n] = 1 observe x[n + 1] = 1
factor p[i] if x[i] else 1 - p[i] for i in range(n)
factor T[j, x[up[j, 0]], x[up[j, 1]], x[up[j, 2]], x[up[j, 3]], x[up[j, 4]], x[n + j]] for j"""
NOISY_OR = """data u[20, 100] = uniform(0, 1, 1) data q[20, 100] = uniform(0.2, 0.9, 2) bit d[100] field -3 on d
let off[j] = 0.99 * prod(1 - q[j, i] * d[i] for i if u[j, i] < 0.25) for j
factor 1 - off[j] if j < 10 else off[j] for j"""
FACTORIAL = """data y[T] = normal(0, 3, 1) data w[9, 3] = normal(0, 1, 2) data P[3, 3] = uniform(0.1, 1, 3)
var x[9, T] in range(3) chain P on x score -0.5 * (y[t] - sum(w[i, x[i, t]] for i))**2 for t"""
TREE = """data P[1000, 1000] = normal(0, 1, 1) data h[360, 1000] = normal(0, 1, 2) var x[360] in range(1000)
field h on x score P[x[(i - 1) // 2], x[i]] for i in range(360) if i > 0"""
CHAIN = """data P[8, 8] = uniform(0, 1, 1) data h[10000, 8] = normal(0, 1, 2)
var x[10000] in range(8) chain P on x field h on x"""
DENSE = "data J[25, 25] = normal(0, 0.2, 1) spin s[25] score J[i, j] * s[i] * s[j] for i, j if i < j"
ALONE = {
    "Noisy OR, 100 causes and 10 positive findings": (NOISY_OR, "infer"),
    "Factorial HMM, 9 chains of 200, best path": ("param T = 200 " + FACTORIAL, "optimize"),
    "Tree of 360 sites with 1,000 values": (TREE, "infer"),
    "25 spins all to all, in 200 MB": (DENSE, "infer", "--memory-limit", "200M"),
    "Best 100 paths of a chain of 10,000": (CHAIN, "optimize", "--top", "100"),
    "Marginal MAP of 100 sites of that chain": (CHAIN, "optimize", "--query", ",".join(map(str, range(0, 10000, 100)))),
}


def timed(run: Callable[[], Process], name: str, answer: Callable[[Process], object]) -> Figure:
    process = run()
    cells = {f"{name}'s answer": str(answer(process)), f"{name}'s memory": gigabytes(process.peak_bytes)}
    return Figure(process.seconds, "s", cells)


def ours(bench: Bench, answer: Callable[[Any], object], task: str, model: Path, *flags: object) -> Any:
    def run() -> Process:
        return bench.isaxc(task, model, *flags, "--json", "-o", bench.new_folder())

    return bench.best(partial(timed, run, "isaxc", lambda process: answer(process.result)))


def theirs(bench: Bench, script: str, **keywords: object) -> Any:
    run = partial(bench.script, script, keywords)
    return bench.best(partial(timed, run, "The peer", lambda process: process.answer))


def written(bench: Bench, name: str, text: str) -> Path:
    (path := bench.new_folder() / name).write_text(text)
    return path


def colourings(bench: Bench, side: int) -> Row:
    """Of a square grid that lacks a tenth of its edges, with a variable for each cell and colour."""
    random, cells = np.random.default_rng(side), np.arange(side**2).reshape(side, side)
    edges = [(a, b) for lines in (cells, cells.T) for a, b in zip(lines[:-1].flat, lines[1:].flat, strict=True)]
    clauses = [[-3 * a - c, -3 * b - c] for a, b in edges if random.random() < 0.9 for c in (1, 2, 3)]
    for own in (3 * cells.reshape(-1, 1) + (1, 2, 3)).tolist():
        clauses += [own, *([-a, -b] for a, b in combinations(own, 2))]
    lines = [f"p cnf {3 * side**2} {len(clauses)}", *(" ".join(map(str, [*clause, 0])) for clause in clauses)]
    model = written(bench, "colourings.cnf", "\n".join(lines) + "\n")
    counted = ours(bench, lambda result: result.get("count"), "infer", model)
    return side_by_side(counted, "Peer", theirs(bench, "pyganak_count", model=model), None)


def network(bench: Bench, roots: int, leaves: int) -> Row:
    random, model = np.random.default_rng(roots), written(bench, "network.isx", NETWORK)
    up = [random.choice(roots, 5, replace=False) for _ in range(leaves)]
    tables = random.dirichlet([1, 1], (leaves, *[2] * 5))
    np.savez(data := model.with_suffix(".npz"), p=random.uniform(0.1, 0.9, roots), up=up, T=tables)
    found = ours(bench, lambda result: np.sum(result["marginals"]["x"], axis=0)[1], "infer", model, "--data", data)
    return side_by_side(found, "Peer", theirs(bench, "pyagrum_network", data=data, seen=[roots, roots + 1]), None)


def without_peer(bench: Bench, text: str, task: str, *flags: str) -> Row:
    def answer(result: Any) -> str:
        value = result["best"]["objective"] if task == "optimize" else result.get("log_z", {}).get("value")
        return f"{value}, {'exact' if result['exact'] else 'not exact'}"

    return alone(ours(bench, answer, task, written(bench, "model.isx", text), *flags))


def cases(bench: Bench) -> Cases:
    found: Cases = {
        f"Count the 3-colourings of a {side} x {side} grid, beside Ganak": partial(colourings, bench, side)
        for side in ((6,) if bench.quick else (10, 12))
    }
    found["Bayesian network of 154 nodes with 2 observed, beside pyAgrum"] = partial(network, bench, 54, 100)
    return found | {
        work: partial(without_peer, bench, *row) for work, row in list(ALONE.items())[: 1 if bench.quick else None]
    }
