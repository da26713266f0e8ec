"""Tensor trains written out in full, as an oracle for small ones."""

import numpy as np


def random_cores(seed, sizes, rank=3, signed=False):
    random, ranks = np.random.default_rng(seed), [1, *[rank] * (len(sizes) - 1), 1]
    draw = random.standard_normal if signed else random.random
    return [draw((ranks[k], size, ranks[k + 1])) for k, size in enumerate(sizes)]


def dense(cores):
    table = cores[0]
    for core in cores[1:]:
        table = np.tensordot(table, core, 1)
    return table[0, ..., 0]


def marginals_of(table):
    rows = [table.sum(axis=tuple(set(range(table.ndim)) - {k})) / table.sum() for k in range(table.ndim)]
    return np.array([np.pad(row, (0, max(table.shape) - len(row))) for row in rows])
