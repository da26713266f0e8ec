"""Loops as a user would write them for one model, on one core. They print moves per microsecond, or for Wolff's
algorithm effective samples a second.
"""

import json
import sys
import time

import numba
import numpy as np

MOVES = 2**24


@numba.njit
def exchanges(spins, neighbours):
    """Metropolis swaps of any two sites of an Ising torus at beta 0.6."""
    for _ in range(MOVES):
        i, j = np.random.randint(len(spins)), np.random.randint(len(spins))
        if spins[i] != spins[j]:
            gain = 0
            for k in range(4):
                m, n = neighbours[i, k], neighbours[j, k]
                gain += 2 * spins[j] * (spins[m] * (m != j) - spins[n] * (n != i))
            if gain >= 0 or np.random.random() < np.exp(0.6 * gain):
                spins[i], spins[j] = spins[j], spins[i]


@numba.njit
def table(bits, scores):
    """Gibbs updates of bits whose score is a table of their total."""
    total = bits.sum()
    for move in range(MOVES):
        i = move % len(bits)
        rest = total - bits[i]
        bits[i] = np.random.random() * (1 + np.exp(scores[rest] - scores[rest + 1])) < 1
        total = rest + bits[i]


@numba.njit
def wolff(values, neighbours, clusters):
    """The squared magnetisation after each cluster, for a six-state clock model at a temperature of 0.8."""
    angles = 2 * np.pi * np.arange(6) / 6
    cosines, sines, chances = np.cos(angles), np.sin(angles), np.zeros((6, 6, 6))
    for mirror, own, other in np.ndindex(6, 6, 6):
        loss = cosines[(own - other) % 6] - cosines[(mirror - own - other) % 6]
        chances[mirror, own, other] = 1 - np.exp(-loss / 0.8)
    stack, stamps, series = np.zeros(len(values), np.int64), np.full(len(values), -1), np.zeros(clusters)
    x, y = cosines[values].sum(), sines[values].sum()
    for cluster in range(clusters):
        mirror, stack[0], size = np.random.randint(6), np.random.randint(len(values)), 1
        stamps[stack[0]] = cluster
        while size:
            size -= 1
            site = stack[size]
            old = values[site]
            values[site] = new = (mirror - old) % 6
            x, y = x + cosines[new] - cosines[old], y + sines[new] - sines[old]
            for other in neighbours[site]:
                if stamps[other] != cluster and np.random.random() < chances[mirror, old, values[other]]:
                    stamps[other], stack[size], size = cluster, other, size + 1
        series[cluster] = x * x + y * y
    return series


def wolff_rate(neighbours) -> float:
    """By the variance of the means of 200 batches."""
    wolff(values := np.zeros(len(neighbours), np.int64), neighbours, 2000)
    began = time.perf_counter()
    series = wolff(values, neighbours, 60_000)
    return 200 * series.var() / series.reshape(200, -1).mean(axis=1).var() / (time.perf_counter() - began)


def main(name: str) -> None:
    random, sites = np.random.default_rng(0), np.arange(4096).reshape(64, 64)
    bits = random.permutation(4096) % 2
    neighbours = np.stack([np.roll(sites, step, axis).ravel() for step in (1, -1) for axis in (0, 1)], axis=1)
    if name == "wolff":
        print(wolff_rate(neighbours))
        return
    loop, given = (
        (exchanges, (2 * bits - 1, neighbours)) if name == "exchanges" else (table, (bits, random.normal(size=4097)))
    )
    loop(*given)
    began = time.perf_counter()
    loop(*given)
    print(MOVES / (time.perf_counter() - began) / 1e6)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
