"""A Gibbs loop for a picture or a seismic section, as a user would write it, with a chain on each core.

It runs in rounds that double, each with the earlier ones as warm-up, until its marginals are close to a reference.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from scipy.linalg import convolution_matrix


@numba.njit(nogil=True, fastmath=True)
def sweep(x, fields, coupling, step, levels, gram, band, sweeps, seed):
    """`gram` couples the `levels` of the sites of one row, which are at most `band` apart. Gives counts."""
    np.random.seed(seed)
    rows, columns, size = fields.shape
    counts, odds = np.zeros(fields.shape), np.zeros(size)
    for _ in range(sweeps):
        for i in range(rows):
            for j in range(columns):
                pull, top, total = 0.0, -np.inf, 0.0
                for t in range(max(j - band, 0), min(j + band + 1, columns) if band else 0):
                    pull += gram[j, t] * levels[x[i, t]] * (t != j)
                for k in range(size):
                    score = fields[i, j, k] - pull * levels[k]
                    score += coupling * ((i > 0 and x[i - 1, j] == k) + (i < rows - 1 and x[i + 1, j] == k))
                    score += (step[x[i, j - 1], k] if j else 0) + (step[k, x[i, j + 1]] if j < columns - 1 else 0)
                    odds[k], top = score, max(top, score)
                for k in range(size):
                    total += np.exp(odds[k] - top)
                    odds[k] = total
                point, new = total * np.random.random(), 0
                for k in range(size - 1):
                    new += odds[k] < point
                x[i, j] = new
                counts[i, j, new] += 1
    return counts


def arrays_of(data):
    coupling = float(data["coupling"])
    if "U" in data:
        size = data["U"].shape[-1]
        return data["U"], coupling, coupling * np.eye(size), np.zeros(size), np.zeros((1, 1)), 0
    depth, levels = data["y"].shape[1], np.log(data["impedance"])
    blur = convolution_matrix(data["wavelet"], depth, "same")[:, :-1]
    design = blur @ np.diff(np.eye(depth), axis=0) / 2 / data["sigma"]
    gram = design.T @ design
    fields = (data["y"] / data["sigma"] @ design)[..., None] * levels - np.outer(gram.diagonal(), levels**2) / 2
    return fields, coupling, np.log(data["step"]), levels, gram, len(data["wavelet"])


def main(data, reference, error, longest, cores):
    arrays, reference = arrays_of(np.load(data)), np.load(reference)
    states = np.random.default_rng(0).integers(reference.shape[-1], size=(cores, *reference.shape[:2]))
    sweep(states[0], *arrays, 0, 0)
    began, sweeps, worst = time.perf_counter(), 100, 1.0
    with ThreadPoolExecutor(cores) as pool:
        while worst > error and time.perf_counter() - began < longest:
            sweeps *= 2
            counts = sum(pool.map(lambda k, n=sweeps: sweep(states[k], *arrays, n, n + k), range(cores)))
            worst = float(abs(counts / (cores * sweeps) - reference).max())
    print(json.dumps({"seconds": time.perf_counter() - began, "error": worst}))


main(**json.loads(sys.argv[1]))
