"""Heat-bath sweeps of a pair model on a regular graph, as a plain numba loop with a chain on each core."""

import json
import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from benchmarks.peers.pair_models import site_energy


@numba.njit(nogil=True, fastmath=True)
def sweep_spins(bits, neighbours, couplings, fields):
    for site in range(len(bits)):
        field = fields[site]
        for k in range(neighbours.shape[1]):
            field += couplings[site, k] * (2 * bits[neighbours[site, k]] - 1)
        bits[site] = np.random.random() * (1 + math.exp(-2 * field)) < 1


@numba.njit(nogil=True, fastmath=True)
def sweep_values(values, neighbours, couplings, fields, tables, kinds):
    weights = np.zeros(tables.shape[2])
    for site in range(len(values)):
        for value in range(len(weights)):
            weights[value] = fields[site, value]
        for k in range(neighbours.shape[1]):
            kind, other, coupling = kinds[site, k], values[neighbours[site, k]], couplings[site, k]
            for value in range(len(weights)):
                weights[value] += coupling * tables[kind, other, value]
        total = 0.0
        for value in range(len(weights)):
            total += math.exp(weights[value])
            weights[value] = total
        point, chosen = np.random.random() * total, 0
        for value in range(len(weights) - 1):
            chosen += point >= weights[value]
        values[site] = chosen


def main(file: str, beta: float, cores: int, seconds: float) -> None:
    problem = dict(np.load(file))
    edges, table, sites = problem["edges"], problem["table"], len(problem["colours"])
    order = np.argsort(edges.T.ravel(), kind="stable").reshape(sites, -1)
    neighbours, couplings = edges.T[::-1].ravel()[order].astype(np.int32), np.tile(beta * problem["couplings"], 2)
    fields = (
        beta * problem["fields"] if problem["fields"].size else np.zeros((sites, *table.shape[-1:] * bool(table.size)))
    )
    sweep, arguments = sweep_spins, [neighbours, couplings[order], fields]
    if table.ndim == 3:  # each edge has its own, which one of its ends sees transposed
        sweep, arguments = sweep_values, [*arguments, np.vstack([table.swapaxes(1, 2), table]), order]
    elif table.size:
        sweep, arguments = sweep_values, [*arguments, np.stack([table.T, table]), order // len(edges)]

    def chain(seed: int) -> tuple[float, np.ndarray]:
        values = np.random.default_rng(seed).integers(table.shape[-1] or 2, size=sites, dtype=np.int8)
        sweep(values, *arguments)
        began, sweeps = time.perf_counter(), 0
        while (spent := time.perf_counter() - began) < seconds:
            sweep(values, *arguments)
            sweeps += 1
        return sweeps * sites / spent, values

    with ThreadPoolExecutor(cores) as pool:
        rates, states = zip(*pool.map(chain, range(cores)), strict=True)
    print(json.dumps({"rate": sum(rates), "site_energy": site_energy(np.array(states), problem)}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
