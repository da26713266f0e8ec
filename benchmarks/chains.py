"""The log-likelihood and all marginals of a Gaussian hidden Markov model, beside hmmlearn's `scaling` mode.
Both times are the wall clock of a repeated call in Python, emission likelihoods included. Each answer is the
log-likelihood per site and the mean posterior state. Chains with a count are whole processes, from a cold cache.
"""

import math
from functools import cache, partial

import numpy as np

from benchmarks.harness import (
    MODELS,
    Bench,
    Cases,
    Failure,
    Figure,
    Row,
    alone,
    bindings,
    cores,
    gigabytes,
    rounded,
    side_by_side,
    verdict,
)

MOST_GIGABYTES = 2
SHORT = 10**6  # states times sites; both sides repeat a call of a few milliseconds more often
MOST_GROWTH = 12  # for ten times the length


def hidden_markov_model(states: int, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    return {
        "y": random.normal(0, 2, shape),
        "level": np.linspace(-3, 3, states),
        "start": random.dirichlet(np.ones(states)),
        "W": (np.eye(states) + random.dirichlet(np.ones(states), states)) / 2,
    }


def compare(bench: Bench, states: int, shape: tuple[int, ...]) -> Row:
    file = bench.new_folder() / "hmm.npz"
    np.savez(file, **hidden_markov_model(states, shape))

    def measure(name: str, **keywords: object) -> Figure:
        repeats = bench.repeats * (10 if states * math.prod(shape) < SHORT else 1)
        answer = bench.script(f"{name}_hmm", {"file": file, "repeats": repeats} | keywords).answer
        per_site = answer["log_likelihood"] / math.prod(shape)
        cells = {f"{name}'s answer": f"{per_site:.6f}, {answer['mean_state']:.6f}"}
        if "run" in answer:
            cells = {"isaxc's `seconds.run`": str(Figure(answer["run"], "s"))} | cells
        return Figure(answer["seconds"], "s", cells)

    model = MODELS / ("hmm.isx" if len(shape) == 1 else "hmm_batch.isx")
    ours = bench.best(partial(measure, "isaxc", model=model), 1)
    theirs = bench.best(partial(measure, "hmmlearn", cores=cores()), 1)
    return side_by_side(ours, "hmmlearn", theirs, floor=2 if states >= 16 else 1)


@cache
def counted_chain(bench: Bench, sites: int) -> Figure | Failure:
    def measure() -> Figure:
        process = bench.infer(MODELS / "counted_chain.isx", "--method", "exact", *bindings(T=sites))
        cells = {
            "isaxc's `seconds.run`": str(Figure(process.result["seconds"]["run"], "s")),
            "Peak memory": gigabytes(process.peak_bytes),
            "Limit": verdict(f"{MOST_GIGABYTES} GB", process.peak_bytes <= MOST_GIGABYTES * 1e9),
        }
        return Figure(process.seconds, "s", cells)

    return bench.best(measure, 2)


def counted_growth(bench: Bench, sites: int) -> Row:
    short, long = counted_chain(bench, sites), counted_chain(bench, 10 * sites)
    if isinstance(short, Failure) or isinstance(long, Failure):
        return {"isaxc": "no figure"}
    growth = long.value / short.value
    return {"isaxc": f"{rounded(growth)}x", "Limit": verdict(f"{MOST_GROWTH}x", growth <= MOST_GROWTH)}


def cases(bench: Bench) -> Cases:
    lengths, sequences, counted = ([1000], 10, 1000) if bench.quick else ([10**4, 10**5, 10**6], 1000, 10**5)
    lengths, sequences = list(map(bench.near, lengths)), bench.near(sequences)
    found: Cases = {}
    for states in (4, 16, 128):
        for sites in lengths[:2] if states == 128 else lengths:
            found[f"{states} states, {sites:,} sites"] = partial(compare, bench, states, (sites,))
    for states in (4, 16):
        found[f"{states} states, batch of {sequences:,} x 200"] = partial(compare, bench, states, (sequences, 200))
    for sites in (counted, 10 * counted):
        found[f"Count of at most 40, 6 states, {sites:,} sites"] = lambda sites=sites: alone(
            counted_chain(bench, sites)
        )
    found["Count of at most 40, growth of the time"] = partial(counted_growth, bench, counted)
    return found
