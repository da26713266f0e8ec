"""peapods' round trips per second: trips per sweep from a watched run, times sweeps per second from a free one.

peapods does not say which system is on which rung. But it gives the spins by system, and the energy and the
magnetisation by rung, so after each single sweep those two numbers identify the systems at the ladder's ends.
"""

import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from peapods import Ising

RUNG_COUNTS = (12, 15, 18)  # around its best for 512 sites
WARMUP = 5000
TIMED_SWEEPS = 5000
BLOCK = 1000
COLD, HOT = 0, -1


def even_ladder(couplings: np.ndarray, cold_beta: float, hot_beta: float, rungs: int) -> np.ndarray:
    """Temperatures with equal swap rates, which need steps in beta inverse to the spread of the energy."""
    betas = np.linspace(cold_beta, hot_beta, 20)
    pilot = Ising(couplings.shape[:-1], couplings, 1 / betas)
    pilot.sample(2 * WARMUP, pt_interval=1, warmup_ratio=0.5, sequential=True)
    spread = np.sqrt(pilot.heat_capacity) / betas
    distance = np.append(0, np.cumsum(spread[1:] + spread[:-1]))
    return 1 / np.interp(np.linspace(0, distance[-1], rungs), distance, betas)


def signatures(spins: np.ndarray, couplings: np.ndarray) -> np.ndarray:
    """The sum of the spins and that of the bonds, for each sweep and system."""
    sites = tuple(range(2, spins.ndim))
    bonds = sum(spins * np.roll(spins, -1, axis) * couplings[..., axis - 2].astype(np.int8) for axis in sites)
    return np.stack([spins.sum(axis=sites), bonds.sum(axis=sites)], axis=-1)


def round_trips(at_cold: np.ndarray, at_hot: np.ndarray) -> float:
    """Half the crossings of the ladder, given whether each system is at each end after each sweep."""
    ends = (at_hot.astype(int) - at_cold).T
    return sum(np.count_nonzero(np.diff(visits[visits != 0])) for visits in ends) / 2


def watch(couplings: np.ndarray, temperatures: np.ndarray, sweeps: int, seed: int) -> tuple[float, float]:
    """One ladder's round trips, and its energy per site at the cold end."""
    shape = couplings.shape[:-1]
    simulation = Ising(shape, couplings, temperatures)._sim  # the wrapper has no seed and no spins
    simulation.reset(seed * len(temperatures))
    sweep = partial(simulation.sample, sweep_mode="metropolis", pt_interval=1, sequential=True)
    sweep(WARMUP)
    matches, energies = [], []
    for _ in range(sweeps // BLOCK):
        by_rung, spins = [], []
        for _ in range(BLOCK):
            measured = sweep(1, warmup_ratio=0.0)
            by_rung.append((measured["mags"], measured["energies"]))
            spins.append(simulation.get_spins())
        per_site = np.transpose(by_rung, (0, 2, 1))[:, [COLD, HOT]]
        by_system = signatures(np.reshape(spins, (BLOCK, -1, *shape)), couplings)
        matches.append((np.rint(per_site * np.prod(shape))[:, :, None] == by_system[:, None]).all(axis=-1))
        energies.append(-per_site[:, COLD, 1].mean())
    matched = np.concatenate(matches)
    assert matched.any(axis=-1).all(), "peapods' measurements are not those of its spins"
    # A tie hides one sweep of a visit that lasts many.
    matched &= matched.sum(axis=-1, keepdims=True) == 1
    return round_trips(matched[:, COLD], matched[:, HOT]), float(np.mean(energies))


def sweeps_per_second(couplings: np.ndarray, temperatures: np.ndarray, cores: int, repeats: int) -> float:
    """Summed over a ladder on each core, which is peapods' fastest way to use them, measuring nothing."""
    copies = np.stack([couplings] * cores) if cores > 1 else couplings
    model = Ising(couplings.shape[:-1], copies, temperatures, n_disorder=cores)
    timings = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        model._sim.sample(TIMED_SWEEPS, "metropolis", pt_interval=1, warmup_ratio=1.0, sequential=True)
        timings.append(time.perf_counter() - started)
    return cores * TIMED_SWEEPS / min(timings)


def main(file: str, cold_beta: float, hot_beta: float, cores: int, sweeps: int, repeats: int) -> None:
    couplings, tried = np.load(file), []
    # Workers are spawned, since peapods' threads do not survive a fork.
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        for rungs in RUNG_COUNTS:
            temperatures = even_ladder(couplings, cold_beta, hot_beta, rungs)
            watched = pool.map(partial(watch, couplings, temperatures, sweeps), range(cores))
            trips, energies = zip(*watched, strict=True)
            rate = np.mean(trips) / sweeps * sweeps_per_second(couplings, temperatures, cores, repeats)
            tried.append({"rate": rate, "trips": round(sum(trips)), "site_energy": np.mean(energies), "rungs": rungs})
    print(json.dumps(max(tried, key=lambda each: each["rate"])))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
