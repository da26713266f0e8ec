"""The search for the best word of a parity code, given each site's *loss*: its score at bit 0 less that at bit 1.

Messages only guide it. Every word that it gives satisfies the checks.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csgraph, csr_array

DECODING_SWEEPS = 64
MOST_REPROCESSING = 2**41  # checks squared times sites
REPROCESSING_IN_A_ROUND = 2**31
NOISE_LOAD = 0.8  # the entropy of the noise that messages are told to expect, in bits for each check
SUREST_RATIO = 1e3
FIXED_RATIO = 1e5
TRIALS = 32  # in a round
EDGES_IN_A_ROUND = 2**20
PROOF_STEPS = 300


def check_matrix(starts: Any, members: Any, site_count: int) -> Any:
    return csr_array((np.ones(len(members), np.int32), members, starts), (len(starts) - 1, site_count))


def ratio_scale(losses: Any, check_count: int) -> float:
    """Scores have no natural unit, but sum-product needs one. It had best expect all the noise that it can correct."""
    free = abs(losses[np.isfinite(losses)])
    sizes, words = free[free > 0], losses.size / losses.shape[-1]
    if not sizes.size:
        return 1.0
    entropy = np.clip((NOISE_LOAD * check_count * words - np.count_nonzero(free == 0)) / sizes.size, 0.02, 0.8)
    sizes = np.quantile(sizes, np.linspace(0.01, 0.99, 50))
    scales = np.geomspace(0.01 / sizes[-1], 100 / sizes[0], 400)
    ratios = np.minimum(np.outer(scales, sizes), 100)
    entropies = (np.log1p(np.exp(-ratios)) + ratios / (1 + np.exp(ratios))).mean(axis=1) / np.log(2)
    return float(scales[abs(entropies - entropy).argmin()])


def as_ratios(losses: Any, scale: Any) -> Any:
    ratios = np.clip(losses * scale, -SUREST_RATIO, SUREST_RATIO, np.empty(losses.shape, np.float32))
    if (is_fixed := np.isinf(losses)).any():
        ratios = np.where(is_fixed, np.copysign(FIXED_RATIO, ratios), ratios)
    return ratios


def decode_words(decoder: Any, losses: Any, syndromes: Any, most_sweeps: int = DECODING_SWEEPS) -> tuple[Any, Any]:
    """[words, sites] bits, and whether each word is legal. One that is not has no solution, if the code can be
    reprocessed."""
    scale = ratio_scale(losses[:8], syndromes.shape[1])
    ratios, is_legal = decoder.propagate(as_ratios(losses, scale), syndromes, most_sweeps)
    bits = ratios < 0
    for word in np.flatnonzero(~is_legal) if can_reprocess(decoder.members) else ():
        if (found := decoder.reprocess(losses[word], syndromes[word], ratios[word])) is not None:
            bits[word], is_legal[word] = found, True
    return bits, is_legal


def can_reprocess(members: Any) -> bool:
    return bool(members.shape[0] ** 2 * members.shape[1] <= MOST_REPROCESSING)


def better_words(decoder: Any, losses: Any, syndrome: Any, word: Any, random: np.random.Generator) -> Iterator[Any]:
    """The best word after each trial, and the trial's own. A trial decodes with noise, and a pull towards the best."""
    checks, sites = decoder.members.shape
    scale = ratio_scale(losses, checks)
    ratios = as_ratios(losses, scale)
    unit = float(np.median(abs(ratios[np.isfinite(losses)]))) or 1.0
    count = int(np.clip(EDGES_IN_A_ROUND // (decoder.members.nnz + sites), 1, TRIALS))
    while True:
        noise, pull = unit * random.random((2, count, 1)) * [[[0.8]], [[1.0]]]
        pull *= random.random((count, 1)) < 0.5
        shaken = ratios * random.uniform(0.7, 2, (count, 1)) + noise * random.normal(size=(count, sites))
        shaken += pull * np.where(word, -1, 1)
        trials, is_legal = decoder.propagate(shaken, np.tile(syndrome, (count, 1)), DECODING_SWEEPS // 2)
        allowance = max(REPROCESSING_IN_A_ROUND // (checks**2 * sites), 1) * can_reprocess(decoder.members)
        for trial, is_done in zip(trials, is_legal, strict=True):
            other = trial < 0 if is_done else word
            if not is_done and (allowance := allowance - 1) >= 0:
                other = decoder.reprocess(losses, syndrome, trial)
            yield (word := crossed(decoder.members, losses, word, other)), other


def crossed(members: Any, losses: Any, word: Any, other: Any) -> Any:
    """Each connected part of the difference between two legal words can be flipped alone. Those that help are."""
    if not (differs := word != other).any():
        return word
    (checks, sites), edges = members.shape, np.flatnonzero(differs[members.indices])
    ends = members.indices[edges], sites - 1 + members.indptr.searchsorted(edges, "right")
    parts = csgraph.connected_components(coo_array((np.ones(len(edges)), ends), (sites + checks,) * 2), False)[1][
        :sites
    ]
    return word ^ differs & (np.bincount(parts, np.where(differs, np.where(word, -losses, losses), 0)) < 0)[parts]


def is_best_word(members: Any, losses: Any, word: Any, should_stop: Callable[[], bool]) -> bool:
    """Looks for a proof: a dual solution of the code's linear programme (Feldman, Wainwright and Karger, 2005).

    It shares the cost of flipping each site among the site's checks, so that any two members of a check cost something.
    Another word flips an even number in each check, and so cannot gain. The shares come from alternating projections.
    """
    costs, lengths = np.where(word, -losses, losses), np.diff(members.indptr)
    if (costs >= 0).all():
        return True
    degrees = np.bincount(members.indices, minlength=len(costs))
    if (costs[degrees == 0] < 0).any():
        return False
    debt = -costs[costs < 0]
    costs = np.minimum(costs, 4 * debt.sum())  # no site needs more, and a lower cost only makes the proof harder
    starts, sites = members.indptr[:-1][lengths > 0], members.indices
    owners, margin = np.repeat(np.arange(len(starts)), lengths[lengths > 0]), 0.01 * debt.min()
    shares = before = np.zeros(len(sites))
    for step in range(PROOF_STEPS):
        shares = shares + ((costs - np.bincount(sites, shares, len(costs))) / np.maximum(degrees, 1))[sites]
        least = np.minimum.reduceat(shares, starts)
        lowest = np.maximum.reduceat(np.where(shares == least[owners], np.arange(len(sites)), 0), starts)
        others = shares.copy()
        others[lowest] = np.inf
        second = np.minimum.reduceat(others, starts)
        if (least + second >= 1e-12 * abs(least)).all():
            return True
        if should_stop():
            break
        least += np.maximum(margin - least - second, 0) / 2
        raised = np.maximum(shares, np.where(second < np.inf, margin - least, -np.inf)[owners])
        raised[lowest] = least
        shares, before = raised + step / (step + 3) * (raised - before), raised
    return False
