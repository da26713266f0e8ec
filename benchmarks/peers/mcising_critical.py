"""mcising on the critical Ising torus: each algorithm briefly, then the best at length."""

import json
import math
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from arviz_stats.base import array_stats
from mcising import IsingSimulation

ALGORITHMS = ("metropolis", "wolff", "swendsen_wang")
TEMPERATURE = 2 / math.log(1 + math.sqrt(2))
WARMUP = 100


def squared_magnetisations(side: int, algorithm: str, seconds: float, seed: int) -> np.ndarray:
    # Wolff's clusters are tiny in a random start and Metropolis is slow, so all start from equilibrium.
    start = IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, seed, "swendsen_wang")
    start.sweep(WARMUP, temperature=TEMPERATURE)
    simulation = IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, seed + 1000, algorithm)
    simulation.set_spins(start.get_spins())
    series = []
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        # `production_sweeps` would also spend time on the energy and the staggered magnetisations.
        simulation.sweep(1, temperature=TEMPERATURE)
        series.append(simulation.magnetization())
    return np.square(series)


def measure(side: int, algorithm: str, seconds: float, cores: int) -> dict[str, float | str]:
    with ProcessPoolExecutor(cores) as pool:
        chains = list(pool.map(partial(squared_magnetisations, side, algorithm, seconds), range(cores)))
    shortest, total = min(map(len, chains)), sum(map(len, chains))
    even = np.stack([chain[:shortest] for chain in chains])
    ess = float(array_stats.ess(even, method="mean"))
    rate = ess / even.size * total / seconds  # with credit for the ends that were cut off
    return {"algorithm": algorithm, "rate": rate, "m2": even.mean(), "error": even.std() / math.sqrt(ess)}


def main(side: int, seconds: float, cores: int) -> None:
    best = max(ALGORITHMS, key=lambda algorithm: measure(side, algorithm, seconds / 4, cores)["rate"])
    print(json.dumps(measure(side, best, seconds, cores)))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
