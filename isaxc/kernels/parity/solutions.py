"""Exact answers over the solutions of parity rules, by the Walsh-Hadamard transform.

A solution is a *word* of free bits. A site's bit is the parity of that word masked by the site's row of a generator.
Only a few of the free bits are *weighed* by the score. Their values are enumerated in blocks, and the rest are uniform.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from isaxc.kernels.common.arrays import log_sum, shares, times_beta

BLOCK_BITS = 14  # a block's scores stay in the cache
HADAMARD = 1.0 - 2 * (np.bitwise_count(np.arange(16)[:, None] & np.arange(16)) % 2)


def hadamard_transform(values: Any) -> Any:
    """Four bits at a time, as products of matrices. Each product moves the bits that it has done to the end."""
    left = len(values)
    while left > 1:
        size = min(left, len(HADAMARD))
        values, left = values.reshape(size, -1).T @ HADAMARD[:size, :size], left // size
    return values.ravel()


def signs_of(masked: Any) -> Any:
    return 1.0 - 2 * (np.bitwise_count(masked) & 1)


class ParitySolutions:
    """`pause` is called before each block with the share that is done, and may raise."""

    def __init__(self, arrays: Mapping[str, Any], beta: float, pause: Callable[[float], None] | None = None) -> None:
        self.generator, self.weighed = arrays["parity.generator"], arrays["parity.weighed"]
        self.masks, self.amplitudes = arrays["parity.masks"], arrays["parity.amplitudes"]
        self.tables, self.constant = arrays["parity.tables"], float(arrays["parity.constant"])
        self.unweighed, self.beta, self.pause = int(arrays["parity.freedom"]) - len(self.weighed), beta, pause
        self.low_bits = min(len(self.weighed), BLOCK_BITS)
        self.block_count = 2 ** (len(self.weighed) - self.low_bits)
        self.masses: Any = None  # the log of each block's total weight, once `sign_means` has been called
        self.legal = 0  # and how many values of the weighed bits are legal

    def blocks(self, numbers: Any, beta: float) -> Iterator[tuple[int, Any]]:
        """The log weight of each value of the low bits, for some values of the high bits."""
        high, low = np.divmod(self.masks, 2**self.low_bits)
        for done, number in enumerate(numbers):
            if self.pause:
                self.pause(done / len(numbers))
            signed = self.amplitudes * signs_of(high & number)
            logs = hadamard_transform(np.bincount(low, beta * signed[0], 2**self.low_bits))
            for series, table in zip(signed[1:], self.tables, strict=True):
                totals = hadamard_transform(np.bincount(low, series, 2**self.low_bits))
                logs += times_beta(table, beta).take(np.rint(totals).astype(int), mode="clip")
            yield number, logs

    def sign_means(self, rows: Any) -> Any:
        """For the parity that each row stands for, the probability that it is even less that it is odd."""
        masks = np.zeros(len(rows), np.int64)
        for place, column in enumerate(self.weighed.tolist()):
            masks |= (rows[:, column // 64] >> np.uint64(column % 64) & np.uint64(1)).astype(np.int64) << place
        is_uniform, origins = self.unweighed_bits(rows).any(axis=1), signs_of(rows[:, 0] & np.uint64(1))
        wanted, places = np.unique(np.append(0, np.where(is_uniform, 0, masks)), return_inverse=True)
        high, low = np.divmod(wanted, 2**self.low_bits)
        sums, top, self.legal = np.zeros(len(wanted)), -np.inf, 0
        self.masses = np.full(self.block_count, -np.inf)
        for number, logs in self.blocks(range(self.block_count), self.beta):
            if (peak := logs.max()) > -np.inf:
                self.legal += int(np.count_nonzero(logs > -np.inf)) if len(self.tables) else len(logs)
                own = hadamard_transform(np.exp(logs - peak))[low] * signs_of(high & number)
                self.masses[number], before, top = peak + np.log(own[0]), top, max(top, peak)
                sums = sums * np.exp(before - top) + own * np.exp(peak - top)
        return np.where(is_uniform, 0, origins * sums[places[1:]] / sums[0])

    def marginals(self) -> Any:
        """[sites, 2]"""
        return np.clip(0.5 + np.outer(self.sign_means(self.generator), [0.5, -0.5]), 0, 1)

    def log_z(self) -> float:
        if self.masses is None:
            self.sign_means(self.generator[:0])
        return float(log_sum(self.masses, 0) + self.beta * self.constant + self.unweighed * np.log(2))

    def draws(self, random: np.random.Generator, count: int) -> Any:
        """[sites, count] bits"""
        self.log_z()
        numbers = random.choice(self.block_count, count, p=shares(self.masses, 0))
        order, values = np.argsort(numbers), numbers << self.low_bits
        drawn, starts = np.unique(numbers[order], return_index=True)
        for own, (_, logs) in zip(np.split(order, starts[1:]), self.blocks(drawn, self.beta), strict=True):
            values[own] += random.choice(len(logs), len(own), p=shares(logs, 0))
        uniform = random.integers(2**64, size=(count, self.generator.shape[1]), dtype=np.uint64)
        return self.bits(self.unweighed_bits(uniform) | self.words(values))

    def best(self, count: int = 1) -> Any:
        """[sites, solutions] bits of those with the highest scores, from the best. It gives no illegal one."""
        scores, values = np.zeros(0), np.zeros(0, np.int64)
        for number, logs in self.blocks(range(self.block_count), 1):
            if logs.max() > (floor := scores[-1] if len(scores) == count else -np.inf):
                better = np.flatnonzero(logs > floor)
                scores, values = np.append(scores, logs[better]), np.append(values, number << self.low_bits | better)
                kept = np.argsort(-scores, kind="stable")[:count]
                scores, values = scores[kept], values[kept]
        return self.completed(values, count)

    def completed(self, values: Any, most: int) -> Any:
        """[sites, solutions] bits: each of some values of the weighed bits in turn, with all values of the others."""
        used = np.bitwise_or.reduce(self.unweighed_bits(self.generator), axis=0)
        columns = np.flatnonzero(np.unpackbits(used.view(np.uint8), bitorder="little"))[: most.bit_length()]
        turns, others = np.divmod(np.arange(min(most, len(values) << len(columns))), 1 << len(columns))
        return self.bits(self.words(values[turns]) | self.words(others, columns))

    def words(self, values: Any, columns: Any = None) -> Any:
        """With these values of some bits, by default the weighed ones. Bit 0 is the generator's constant."""
        words = np.zeros((len(values), self.generator.shape[1]), np.uint64)
        words[:, 0] = 1
        for place, column in enumerate((self.weighed if columns is None else columns).tolist()):
            words[:, column // 64] |= (values >> place & 1).astype(np.uint64) << np.uint64(column % 64)
        return words

    def unweighed_bits(self, words: Any) -> Any:
        return words & ~self.words(np.array([2 ** len(self.weighed) - 1]))

    def bits(self, words: Any) -> Any:
        found = np.zeros((len(self.generator), len(words)), np.int8)
        for site in range(0, len(found), step := max(2**16 // max(words.size, 1), 1)):  # so as to stay in the cache
            masked = self.generator[site : site + step].T[:, :, None] & words.T[:, None]
            found[site : site + step] = np.bitwise_count(np.bitwise_xor.reduce(masked, axis=0)) & 1
        return found
