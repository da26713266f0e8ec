"""Whole processes of isaxc, from start to exit. A cold run starts with an empty cache of compiled code."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import MODELS, Bench, Cases, Process, Row, bindings, within_limits

EDGES_PER_SITE = 3


def potts_example(bench: Bench) -> Process:
    shorter = ["--sweeps", 100] if bench.quick else []
    return bench.isaxc(MODELS / "potts_scan.isx", "--plot", *shorter, "-o", bench.new_folder())


def small_model(bench: Bench, cache: Path | None = None) -> Process:
    return bench.infer(MODELS / "ising.isx", *bindings(L=32, beta=0.3), cache=cache)


def warm_small_model(bench: Bench) -> Row:
    run = partial(small_model, bench, bench.new_folder())
    within_limits(bench, run)  # fills the cache
    return within_limits(bench, run, 1.5)


def small_exact_model(bench: Bench) -> Row:
    run = partial(bench.infer, MODELS / "ising.isx", *bindings(L=bench.near(4), beta=0.3), cache=bench.new_folder())
    within_limits(bench, run)  # fills the cache
    return within_limits(bench, run, 0.9)


def check_lattice(bench: Bench, side: int) -> Row:
    return within_limits(bench, lambda: bench.isaxc("check", MODELS / "ising.isx", *bindings(L=side)), 1)


def check_edge_list(bench: Bench, sites: int) -> Row:
    random, count = np.random.default_rng(0), EDGES_PER_SITE * sites
    first = random.integers(sites, size=count)
    second = (first + random.integers(1, sites, size=count)) % sites
    file = bench.new_folder() / "edges.csv"
    np.savetxt(file, np.column_stack([first, second, random.normal(size=count)]), "%d,%d,%.6f")
    arguments = ["check", MODELS / "graph.isx", *bindings(n=sites, edges=f"{file}:0,1", J=f"{file}:2")]
    return within_limits(bench, lambda: bench.isaxc(*arguments), seconds=10, peak_bytes=2e9)


def cases(bench: Bench) -> Cases:
    side, sites = 4096, 10**4 if bench.quick else 10**6
    return {
        "A Potts scan of side 128, with `--plot`, cold": partial(
            within_limits, bench, partial(potts_example, bench), 5
        ),
        "Ising torus of side 32, until converged, cold": partial(within_limits, bench, partial(small_model, bench), 3),
        "Ising torus of side 32, until converged, warm": partial(warm_small_model, bench),
        "A small Ising torus, exactly, warm": partial(small_exact_model, bench),
        f"`isaxc check`, {side} x {side} lattice": partial(check_lattice, bench, side),
        f"`isaxc check`, edge list in a CSV, {sites:,} sites, {EDGES_PER_SITE * sites:,} edges": partial(
            check_edge_list, bench, sites
        ),
    }
