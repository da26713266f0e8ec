"""Block Gibbs, in site updates per nanosecond, beside THRML. Neither rate includes building or compiling.
isaxc runs through its command line, measuring as it goes; THRML only sweeps, in the fastest of several
layouts of its chains. The energies per site should agree.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import networkx as nx
import numpy as np

from benchmarks.harness import MODELS, Bench, Cases, Figure, Row, bindings, cores, side_by_side

POTTS_STATES = 10
DEGREE = 15
TRIPLES_PER_SITE = 6


@dataclass(frozen=True)
class Problem:
    """One model, as a command line for isaxc and as a coloured graph for THRML."""

    arguments: list[object]
    edges: np.ndarray
    couplings: np.ndarray
    colours: np.ndarray
    beta: float  # well above any transition, so that both sides equilibrate in a few sweeps
    states: int = 2


def torus(side: int, arguments: list[object], beta: float, states: int) -> Problem:
    sites = np.arange(side**2).reshape(side, side)
    edges = np.concatenate([np.stack([sites, np.roll(sites, -1, axis)], -1).reshape(-1, 2) for axis in (0, 1)])
    checkerboard = np.indices(sites.shape).sum(axis=0).ravel() % 2
    return Problem(arguments, edges, np.ones(len(edges)), checkerboard, beta, states)


def ising(side: int) -> Problem:
    return torus(side, [MODELS / "ising.isx", *bindings(L=side)], beta=0.3, states=2)


def potts(side: int) -> Problem:
    return torus(side, [MODELS / "potts.isx", *bindings(L=side, q=POTTS_STATES)], 1.0, POTTS_STATES)


def glass(bench: Bench, sites: int, edges: np.ndarray) -> Problem:
    couplings = np.random.default_rng(0).normal(size=len(edges))
    file = bench.new_folder() / "graph.npz"
    np.savez(file, edges=edges, J=couplings)
    graph = nx.empty_graph(sites)
    for edge in edges.tolist():
        nx.add_cycle(graph, edge)
    colour = nx.greedy_color(graph, "smallest_last")
    colours = np.array([colour[site] for site in range(sites)])
    arguments = [MODELS / "graph.isx", "--data", file, *bindings(n=sites)]
    return Problem(arguments, edges, couplings, colours, beta=0.2)


def pair_glass(bench: Bench, sites: int) -> Problem:
    return glass(bench, sites, np.array(nx.random_regular_graph(DEGREE, sites, seed=0).edges))


def triple_glass(bench: Bench, sites: int) -> Problem:
    """Sites are in equally many triples, give or take one, since THRML pads to the largest degree."""
    random = np.random.default_rng(0)
    rounds = [random.permutation(sites)[: sites - sites % 3] for _ in range(TRIPLES_PER_SITE)]
    return glass(bench, sites, np.reshape(rounds, (-1, 3)))


def compare(bench: Bench, build: Callable[[], Problem], chains: int, sweeps: int, floor: float | None) -> Row:
    problem = build()

    def ours() -> Figure:
        options = ["--method", "gibbs", "--chains", chains, "--sweeps", sweeps, *bindings(beta=problem.beta)]
        process = bench.infer(*problem.arguments, *options)
        result = process.result
        cells = {
            "isaxc's process": str(Figure(process.seconds, "s")),
            "isaxc's energy": f"{result['reports']['site_energy']['value']:.3f}",
        }
        return Figure(result["updates"] / result["seconds"]["run"] / 1e9, "/ns", cells)

    def theirs() -> Figure:
        file = bench.new_folder() / "problem.npz"
        np.savez(file, edges=problem.edges, couplings=problem.couplings, colours=problem.colours)
        model = {"file": file, "beta": problem.beta, "states": problem.states, "chains": chains}
        timing = {"cores": cores(), "seconds": 0.2 if bench.quick else 1.0, "repeats": bench.repeats}
        answer = bench.script("thrml_gibbs", model | timing).answer
        cells = {"THRML's energy": f"{answer['site_energy']:.3f}", "THRML's layout": answer["layout"]}
        return Figure(answer["rate"] / 1e9, "/ns", cells)

    # THRML repeats inside one process, since it builds a large graph slowly.
    return side_by_side(bench.best(ours, 2 if bench.gpu else 3), "THRML", bench.best(theirs, 1), floor)


def cases(bench: Bench) -> Cases:
    if bench.gpu:
        ising_side, potts_side, sites, lattice_chains, graph_chains = 1024, 512, 4096, 64, 4096
        ising_sweeps, potts_sweeps, graph_sweeps = 5000, 10_000, 5000
    else:
        ising_side, potts_side, sites, lattice_chains, graph_chains = 1024, 128, 4096, 2, 64
        ising_sweeps, potts_sweeps, graph_sweeps = 1000, 20_000, 3000
    if bench.quick:
        ising_side, potts_side, sites = 128, 32, 512
        ising_sweeps = potts_sweeps = graph_sweeps = 400
    on_lattice = partial(compare, bench, chains=lattice_chains)
    on_graph = partial(compare, bench, chains=graph_chains, sweeps=graph_sweeps)
    return {
        f"Ising torus, side {ising_side}, {lattice_chains} chains": partial(
            on_lattice, partial(ising, ising_side), sweeps=ising_sweeps, floor=5
        ),
        f"Potts torus, q = {POTTS_STATES}, side {potts_side}, {lattice_chains} chains": partial(
            on_lattice, partial(potts, potts_side), sweeps=potts_sweeps, floor=30
        ),
        f"Random graph, degree {DEGREE}, {sites} sites, {graph_chains} chains": partial(
            on_graph, partial(pair_glass, bench, sites), floor=8
        ),
        f"Random 3-spin hyperedges, {TRIPLES_PER_SITE} a site, {sites} sites, {graph_chains} chains": partial(
            on_graph, partial(triple_glass, bench, sites), floor=None
        ),
    }
