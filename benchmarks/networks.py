"""Bayesian networks in BIF, beside pyAgrum. Every query asks for all the marginals, given a fifth of a drawn case.
A query with new evidence must be as fast as pyAgrum's, and a table of cases five times as fast. Each side's figure
comes with its mean log probability of the evidence, which must agree. Learned tables come with one of their entries.
"""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, Cases, Figure, Row, side_by_side

SIZES = (8, 60, 500)  # nodes
WINDOW, MOST_PARENTS = 8, 3  # a node's parents are among the few before it
QUERIES, CASES, EM_CASES, EM_STEPS = 30, 10_000, 1000, 3
FLOORS = {"queries": 1, "batch": 5}


def write_network(folder: Path, nodes: int, count: int, missing: float, seed: int) -> None:
    """network.bif, and cases.csv with draws of its nodes, of which a share is missing."""
    random, chance = np.random.default_rng(seed).spawn(2)  # so that the network does not depend on the count
    sizes, drawn = random.integers(2, 5, nodes), np.zeros((count, nodes), int)
    text = "network drawn {\n}\n"
    for node, size in enumerate(sizes):
        states = ", ".join(f"s{k}" for k in range(size))
        text += f"variable n{node} {{\n  type discrete [ {size} ] {{ {states} }};\n}}\n"
    for node, size in enumerate(sizes):
        near = np.arange(max(0, node - WINDOW), node)
        parents = random.permutation(near)[: random.integers(1, MOST_PARENTS + 1)]
        table = random.dirichlet(np.ones(size), tuple(sizes[parents]))
        text += f"probability ( n{node}{' | ' * bool(node)}{', '.join(f'n{k}' for k in parents)} ) {{\n"
        for row in np.ndindex(table.shape[:-1]):
            start = f"({', '.join(f's{k}' for k in row)})" if row else "table"
            text += f"  {start} {', '.join(f'{p:.12f}' for p in table[row])};\n"
        text += "}\n"
        below = table[tuple(drawn[:, parents].T)].cumsum(axis=-1)[..., :-1]
        drawn[:, node] = (chance.random((count, 1)) > below).sum(axis=1)
    cells = np.where(chance.random(drawn.shape) < missing, "NA", np.strings.add("s", drawn.astype(str)))
    header = ",".join(f"n{node}" for node in range(nodes))
    np.savetxt(folder / "cases.csv", cells, "%s", ",", header=header, comments="")
    (folder / "network.bif").write_text(text)


def compare(bench: Bench, kind: str, nodes: int, count: int) -> Row:
    write_network(folder := bench.new_folder(), nodes, count, 0.8, bench.seed)
    cache = bench.new_folder()  # only the first run compiles the loop

    def measure(name: str) -> Figure:
        answer = bench.script(f"{name.lower()}_queries", {"folder": folder, "kind": kind}, cache=cache).answer
        return Figure(answer["seconds"], "s", {f"{name}'s mean log P": f"{answer['log_p']:.5f}"})

    ours, theirs = (bench.best(partial(measure, name)) for name in ("isaxc", "pyAgrum"))
    return side_by_side(ours, "pyAgrum", theirs, FLOORS[kind])


def compare_learning(bench: Bench, nodes: int, count: int, missing: float) -> Row:
    write_network(folder := bench.new_folder(), nodes, count, missing, bench.seed)
    cache = bench.new_folder()

    def measure(name: str) -> Figure:
        answer = bench.script(f"{name.lower()}_tables", {"folder": folder, "steps": EM_STEPS}, cache=cache).answer
        return Figure(answer["seconds"], "s", {f"{name}'s entry": f"{answer['chance']:.5f}"})

    ours, theirs = (bench.best(partial(measure, name)) for name in ("isaxc", "pyAgrum"))
    return side_by_side(ours, "pyAgrum", theirs, None)


def compare_processes(bench: Bench, nodes: int) -> Row:
    write_network(folder := bench.new_folder(), nodes, 1, 0.8, bench.seed)
    names, states = (line.split(",") for line in (folder / "cases.csv").read_text().split())
    flags = [f"--observe={name}={state}" for name, state in zip(names, states, strict=True) if state != "NA"]
    cache = bench.new_folder()
    ours = bench.best(lambda: Figure(bench.infer(folder / "network.bif", *flags, cache=cache).seconds, "s"))
    theirs = bench.best(
        lambda: Figure(bench.script("pyagrum_queries", {"folder": folder, "kind": "batch"}).seconds, "s")
    )
    return side_by_side(ours, "pyAgrum", theirs, 1)


def cases(bench: Bench) -> Cases:
    count, few = (each // 10 if bench.quick else each for each in (CASES, EM_CASES))
    _, nodes, _ = sizes = [bench.near(size) for size in SIZES]
    return {
        **{f"A query with new evidence, {n} nodes": partial(compare, bench, "queries", n, QUERIES) for n in sizes},
        f"{count:,} cases from a CSV file, {nodes} nodes": partial(compare, bench, "batch", nodes, count),
        f"Tables by counting {count:,} cases, {nodes} nodes": partial(compare_learning, bench, nodes, count, 0),
        f"{EM_STEPS} steps of EM on {few:,} cases, {nodes} nodes": partial(compare_learning, bench, nodes, few, 0.1),
        **{f"One query as a whole process, {n} nodes": partial(compare_processes, bench, n) for n in sizes},
    }
