"""Seconds to the marginals of a noisy picture or a seismic section, beside a plain numba Gibbs loop on as many cores.

isaxc runs with no options, and its time is the whole process. The loop runs until its worst marginal is as close to a
reference as isaxc's is, and its time leaves out compiling. The reference is isaxc with another seed and more chains.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.ndimage import convolve1d, gaussian_filter

import isaxc
from benchmarks.harness import MODELS, Bench, Cases, Failure, Figure, Row, cores, side_by_side

LONGEST_LOOP = 60  # seconds


def picture(seed: int, side: int, labels: int, noise: float, coupling: float) -> dict[str, Any]:
    """Smooth regions with small discs and thin bars on them, each label one unit brighter than the last."""
    random, (rows, columns) = np.random.default_rng(seed), np.indices((side, side))
    height = gaussian_filter(random.normal(size=(side, side)), 14)
    truth = np.digitize(height, np.quantile(height, np.arange(1, labels) / labels))
    for row, column, size in random.uniform((0, 0, 2), (side, side, 7), (side**2 // 2500, 3)):
        disc = np.hypot(rows - row, columns - column) < size
        bar = (abs(rows - row) < 20) & (abs(columns - column) < size / 3)
        truth[disc if random.random() < 0.7 else bar] = random.integers(labels)
    seen = truth + random.normal(0, noise, truth.shape)
    return {"U": -0.5 * ((seen[..., None] - np.arange(labels)) / noise) ** 2, "coupling": coupling}


def section(seed: int, traces: int, depth: int, rocks: int, hertz: float, sigma: float = 0.03) -> dict[str, Any]:
    """Folded layers, seen through a Ricker wavelet that is sampled every 4 ms."""
    random, impedance = np.random.default_rng(seed), np.linspace(7.5, 5.2, rocks)
    column = np.repeat(random.integers(1, rocks, depth).cumsum() % rocks, random.integers(3, 11, depth))
    tops = np.rint(5 + 4 * np.sin(np.arange(traces) / 12 + random.uniform(0, 6))).astype(int)
    logs = np.log(impedance[column[tops[:, None] + np.arange(depth)]])
    times = np.pi * hertz * 0.004 * np.arange(-(half := round(225 / hertz)), half + 1)
    wavelet = (1 - 2 * times**2) * np.exp(-(times**2))
    clean = convolve1d(np.pad(np.diff(logs) / 2, ((0, 0), (0, 1))), wavelet, mode="constant")
    step = np.where(np.eye(rocks), 0.85, 0.15 / (rocks - 1))
    found = {"y": random.normal(clean, sigma), "wavelet": wavelet, "impedance": impedance, "step": step}
    return found | {"sigma": sigma, "coupling": 1.0}


WORK = {
    "Picture, 256 x 256, two labels": ("picture", picture, 256, 2, 1.0, 1.5),
    "The same with more noise": ("picture", picture, 256, 2, 1.5, 1.3),
    "The same with a weak coupling": ("picture", picture, 256, 2, 1.0, 0.9),
    "Picture, 128 x 128, four labels": ("picture", picture, 128, 4, 0.9, 1.5),
    "Section, 20 x 60, three rocks, 50 Hz": ("seismic", section, 20, 60, 3, 50),
    "The same at 30 Hz": ("seismic", section, 20, 60, 3, 30),
    "Section, 40 x 80, three rocks, 40 Hz": ("seismic", section, 40, 80, 3, 40),
}
QUICK = {
    "Picture, 48 x 48": ("picture", picture, 48, 2, 1.0, 1.5),
    "Section, 8 x 40": ("seismic", section, 8, 40, 3, 50),
}


def to_marginals(bench: Bench, model: str, make: Callable[..., dict[str, Any]], *shape: float) -> Row:
    np.savez(data := bench.new_folder() / "data.npz", **make(bench.seed, *shape))

    def run(*options: object) -> tuple[float, Any]:
        folder = bench.new_folder() / "run"
        seconds = bench.isaxc("infer", MODELS / f"{model}.isx", "--data", data, *options, "-o", folder).seconds
        return seconds, isaxc.read(folder).marginals["x"]

    try:
        (seconds, found), (_, reference) = run(), run("--seed", 1, "--chains", 24, "--time-limit", 150)
    except Failure as failure:
        return {"isaxc": str(failure)}
    np.save(path := data.with_name("reference.npy"), reference)
    error, longest = float(abs(found - reference).max()), 2 if bench.quick else LONGEST_LOOP

    def plain() -> Figure:
        given = {"data": data, "reference": path, "error": error, "longest": longest, "cores": cores()}
        answer = bench.script("numba_images", given).answer
        if answer["error"] > error:
            raise Failure(f"still {answer['error']:.2f} off after {answer['seconds']:.0f} s")
        return Figure(answer["seconds"], "s")

    ours = Figure(seconds, "s", {"Worst error": f"{error:.3f}"})
    return side_by_side(ours, "Plain numba", bench.best(plain, 1), floor=None)


def cases(bench: Bench) -> Cases:
    return {name: partial(to_marginals, bench, *work) for name, work in (QUICK if bench.quick else WORK).items()}
