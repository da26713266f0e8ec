"""Block Gibbs, in site updates per nanosecond. No rate includes building or compiling. isaxc runs through its command
line, measuring as it goes. A peer only sweeps, on every core unless there is one chain; THRML does so in the fastest
of several layouts of its chains. The energies per site should agree.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import networkx as nx
import numpy as np

from benchmarks.harness import MODELS, Bench, Cases, Figure, Row, bindings, cores, side_by_side

POTTS_STATES = 10
TRIPLES_PER_SITE = 6
NONE = np.zeros(0)


@dataclass(frozen=True)
class Problem:
    """One model, as a command line for isaxc and as a coloured graph for its peers."""

    arguments: list[object]
    beta: float  # well above any transition, so that both sides equilibrate in a few sweeps
    edges: np.ndarray
    couplings: np.ndarray
    colours: np.ndarray
    table: np.ndarray = field(default_factory=NONE.copy)  # what a coupling multiplies, unless the sites are spins
    fields: np.ndarray = field(default_factory=NONE.copy)


def data(bench: Bench, **arrays: np.ndarray) -> list[object]:
    np.savez(file := bench.new_folder() / "data.npz", **arrays)
    return ["--data", file]


def torus(side: int, arguments: list[object], beta: float, **terms: np.ndarray) -> Problem:
    sites = np.arange(side**2).reshape(side, side)
    edges = np.concatenate([np.stack([sites, np.roll(sites, -1, axis)], -1).reshape(-1, 2) for axis in (0, 1)])
    checkerboard = np.indices(sites.shape).sum(axis=0).ravel() % 2
    return Problem([*arguments, *bindings(L=side)], beta, edges, np.ones(len(edges)), checkerboard, **terms)


def ising(side: int) -> Problem:
    return torus(side, [MODELS / "ising.isx"], 0.3)


def potts(side: int) -> Problem:
    return torus(side, [MODELS / "potts.isx", *bindings(q=POTTS_STATES)], 1.0, table=np.eye(POTTS_STATES))


def clock(side: int, states: int) -> Problem:
    table = np.cos(2 * np.pi / states * np.subtract.outer(range(states), range(states)))
    return torus(side, [MODELS / "clock.isx", *bindings(q=states)], 0.7, table=table)


def blume_capel(side: int) -> Problem:
    spins = np.arange(-1.0, 2)
    fields = np.tile(-0.5 * spins**2, (side**2, 1))
    return torus(side, [MODELS / "blume_capel.isx"], 0.4, table=np.outer(spins, spins), fields=fields)


def random_field(bench: Bench, side: int) -> Problem:
    fields = np.random.default_rng(bench.seed).normal(size=(side, side))
    return torus(side, [MODELS / "random_field.isx", *data(bench, h=fields)], 0.3, fields=fields.ravel())


def glass(bench: Bench, sites: int, edges: np.ndarray, model: str = "graph.isx") -> Problem:
    couplings = np.random.default_rng(bench.seed).normal(size=len(edges))
    graph = nx.empty_graph(sites)
    for edge in edges.tolist():
        nx.add_cycle(graph, edge)
    colour = nx.greedy_color(graph, "smallest_last")
    arguments = [MODELS / model, *data(bench, edges=edges, J=couplings), *bindings(n=sites)]
    return Problem(arguments, 0.2, edges, couplings, np.array([colour[site] for site in range(sites)]))


def pair_glass(bench: Bench, sites: int, degree: int, model: str = "graph.isx") -> Problem:
    return glass(bench, sites, np.array(nx.random_regular_graph(degree, sites, seed=bench.seed).edges), model)


def potts_glass(bench: Bench, sites: int, degree: int, states: int) -> Problem:
    problem = pair_glass(bench, sites, degree, "potts_graph.isx")
    return replace(problem, arguments=[*problem.arguments, *bindings(q=states)], beta=0.5, table=np.eye(states))


def table_glass(bench: Bench, sites: int, degree: int, states: int) -> Problem:
    problem = pair_glass(bench, sites, degree, "table_graph.isx")
    tables = np.random.default_rng(bench.seed + 1).normal(size=(len(problem.edges), states, states))
    return replace(problem, arguments=[*problem.arguments, *data(bench, W=tables)], table=tables)


def triple_glass(bench: Bench, sites: int) -> Problem:
    """Sites are in equally many triples, give or take one, since THRML pads to the largest degree."""
    random = np.random.default_rng(bench.seed)
    rounds = [random.permutation(sites)[: sites - sites % 3] for _ in range(TRIPLES_PER_SITE)]
    return glass(bench, sites, np.reshape(rounds, (-1, 3)))


def cubic_glass(bench: Bench, side: int) -> Problem:
    couplings = np.random.default_rng(bench.seed).choice([-1.0, 1.0], (side, side, side, 3)).astype(np.float32)
    return Problem([MODELS / "glass.isx", *data(bench, J=couplings)], 0.5, NONE, NONE, NONE)


def dense_glass(bench: Bench, sites: int) -> Problem:
    edges = np.transpose(np.triu_indices(sites, 1))
    couplings = np.random.default_rng(bench.seed).normal(0, sites**-0.5, len(edges))
    arguments = [MODELS / "dense.isx", *data(bench, J=couplings), *bindings(n=sites)]
    return Problem(arguments, 0.9, edges, couplings, np.arange(sites))


def rate(bench: Bench, arguments: list[object], beta: float, chains: int, sweeps: int) -> Figure:
    process = bench.infer(*arguments, "--method", "gibbs", "--chains", chains, "--sweeps", sweeps, *bindings(beta=beta))
    result = process.result
    cells = {
        "isaxc's process": str(Figure(process.seconds, "s")),
        "isaxc's energy": f"{result['reports']['site_energy']['value']:.3f}",
    }
    return Figure(result["updates"] / result["seconds"]["run"] / 1e9, "/ns", cells)


def peer_rate(bench: Bench, peer: str, problem: Problem, chains: int) -> Figure:
    file = data(bench, **{name: part for name, part in vars(problem).items() if isinstance(part, np.ndarray)})[1]
    seconds = 0.2 if bench.quick else 1.0
    script, keywords = {
        "THRML": ("thrml_gibbs", {"file": file, "chains": chains, "seconds": seconds, "repeats": bench.repeats}),
        "a numba loop": ("numba_gibbs", {"file": file, "seconds": seconds}),
        "mcising": ("mcising_sweeps", {"side": math.isqrt(len(problem.colours)), "seconds": 2 * seconds}),
        "peapods": ("peapods_sweeps", {"file": problem.arguments[-1], "replicas": chains}),
        "dwave-samplers": ("dwave_anneal", {"file": file, "seconds": 2 * seconds}),
    }[peer]
    answer = bench.script(script, keywords | {"beta": problem.beta, "cores": min(cores(), chains)}).answer
    return Figure(answer["rate"] / 1e9, "/ns", {"Peer": peer, "Peer's energy": f"{answer['site_energy']:.3f}"})


def compare(bench: Bench, build: Callable[[], Problem], chains: int, sweeps: int, floors: dict[str, float]) -> Row:
    """Beside each peer that `floors` names. A floor of 0 is none."""
    problem, sweeps = build(), 400 if bench.quick else sweeps
    ours = bench.best(partial(rate, bench, problem.arguments, problem.beta, chains, sweeps), 2)
    rows = []
    for peer, floor in floors.items():
        # THRML repeats inside one process, since it builds a large graph slowly.
        theirs = bench.best(partial(peer_rate, bench, peer, problem, chains), 1 if peer == "THRML" else 2)
        rows.append(side_by_side(ours, "Peer's rate", theirs, floor))
    return {name: "; ".join(dict.fromkeys(row.get(name, "") for row in rows)) for name in rows[0]}


def untidy(bench: Bench, side: int, periodic: str, terms: str) -> Row:
    """Beside the tidy torus, which stands as the peer."""
    file, sweeps = bench.new_folder() / "untidy.isx", 100 if bench.quick else 4000
    file.write_text(f"spin s[{side}, {side}] {periodic} {terms} report site_energy = energy / {side**2}")
    ours, tidy = (
        bench.best(partial(rate, bench, arguments, 0.3, 2, sweeps), 2)
        for arguments in ([file], [MODELS / "ising.isx", *bindings(L=1024)])
    )
    tidy = replace(tidy, cells={"Peer": "isaxc, side 1024"}) if isinstance(tidy, Figure) else tidy
    return side_by_side(ours, "Peer's rate", tidy, 0.5)


def against_floor(bench: Bench, arguments: list[object], beta: float, sweeps: int, floor: float) -> Row:
    """A lattice too large for any peer's graph, beside the rate that an H100 should reach."""
    ours = bench.best(partial(rate, bench, arguments, beta, 1, sweeps), 2)
    return side_by_side(ours, "Peer's rate", Figure(floor, "/ns", {"Peer": "floor for an H100"}), 1)


def cases(bench: Bench) -> Cases:
    small = 8 if bench.quick else 1
    sites, degree, states = bench.near(4096 // small, 2), bench.near(14), bench.near(5)
    graph, triples = partial(pair_glass, bench, sites, degree), partial(triple_glass, bench, sites)
    side, large, cube = (
        bench.near(128 // small, 2),
        bench.near(1024 // small, 2),
        bench.near(4 if bench.quick else 16, 2),
    )
    of_graph, both = f"{sites:,} sites, degree {degree}", {"THRML": 20, "a numba loop": 3}
    if bench.gpu:
        rows = {
            f"Ising torus, side {large}": (partial(ising, large), 64, 5000, {"THRML": 0}),
            "Ising torus, side 128": (partial(ising, 128), 1, 50_000, {"THRML": 1}),
            f"Potts torus, q = 10, side {4 * side}": (partial(potts, 4 * side), 64, 10_000, {"THRML": 0}),
            f"Random graph, {of_graph}": (graph, 4096, 5000, {"THRML": 0}),
            f"Random 3-spin hyperedges, {sites:,} sites": (triples, 4096, 5000, {"THRML": 0}),
        }
    else:
        sparse, dense = (bench, sites, degree // 2, states), bench.near(1000 // small)
        of_sparse = f"q = {states}, {sites:,} sites, degree {degree // 2}"
        rows = {
            f"Ising torus, side {large}": (partial(ising, large), 2, 6000, {"mcising": 60, "THRML": 20}),
            f"Potts torus, q = 10, side {side}": (partial(potts, side), 2, 40_000, both | {"THRML": 100}),
            f"Clock torus, q = {states + 1}, side {side}": (partial(clock, side, states + 1), 16, 1500, both),
            f"Blume-Capel torus, side {side}": (partial(blume_capel, side), 16, 2500, both),
            f"Ising torus in a real field, side {side}": (partial(random_field, bench, side), 16, 8000, both),
            f"Cubic ±J glass, side {cube}": (partial(cubic_glass, bench, cube), 256, 6000, {"peapods": 100}),
            f"Random graph, {of_graph}": (graph, 64, 6000, both),
            "The same graph": (graph, 1, 30_000, {"dwave-samplers": 2}),
            f"Potts graph, {of_sparse}": (partial(potts_glass, *sparse), 64, 2000, both),
            f"A table on each edge, {of_sparse}": (partial(table_glass, *sparse), 64, 2000, both),
            f"Random 3-spin hyperedges, {sites:,} sites": (triples, 64, 6000, {"THRML": 15}),
            f"Dense glass, {dense:,} spins": (partial(dense_glass, bench, dense), 64, 2000, {"dwave-samplers": 4}),
        }
    found: Cases = {f"{name}, chains: {row[1]}": partial(compare, bench, *row) for name, row in rows.items()}
    if bench.gpu:
        large_ising = [MODELS / "ising.isx", *bindings(L=16_384 // small)]
        large_potts = [MODELS / "potts.isx", *bindings(L=4096 // small, q=POTTS_STATES)]
        return found | {
            "Ising torus, side 16,384": partial(against_floor, bench, large_ising, 0.3, 5000, 1100),
            "Potts torus, q = 10, side 4096": partial(against_floor, bench, large_potts, 1.0, 20_000, 200),
        }
    grid = "edge 1 on s over grid"
    variants = {
        "side 1001": (1001, "periodic", grid),
        "side 1030": (1030, "periodic", grid),
        "open borders": (1024, "", grid),
        "a field": (1024, "periodic", f"{grid} field 0.1 on s"),
        "written with `score`": (1024, "periodic", "score s[i, j] * (s[i + 1, j] + s[i, j + 1]) for i, j"),
    }
    return found | {f"Ising, {name}": partial(untidy, bench, *row) for name, row in variants.items()}
