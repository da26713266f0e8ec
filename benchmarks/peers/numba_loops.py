"""Loops as a user would write them for one model, in moves per microsecond on one core."""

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


def main(name: str) -> None:
    random, sites = np.random.default_rng(0), np.arange(4096).reshape(64, 64)
    bits = random.permutation(4096) % 2
    neighbours = np.stack([np.roll(sites, step, axis).ravel() for step in (1, -1) for axis in (0, 1)], axis=1)
    loop, given = (
        (exchanges, (2 * bits - 1, neighbours)) if name == "exchanges" else (table, (bits, random.normal(size=4097)))
    )
    loop(*given)
    began = time.perf_counter()
    loop(*given)
    print(MOVES / (time.perf_counter() - began) / 1e6)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
