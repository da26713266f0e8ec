"""Generated models against the oracle, under every method: `python tests/campaign.py FIRST_SEED COUNT [RUN ...]`.

It prints a line for each run that is not simply right, and then the counts. A model takes about ten seconds.
"""

import gc
import os
import sys
import time
import traceback
from collections import Counter

import generated
import numpy as np
from oracle import Oracle, RationalOracle

import isaxc
from isaxc.runtime.sampling import sampler

KINDS = [
    getattr(generated, f"{kind}_model") for kind in ("local", "wide", "constrained", "scaled", "big_m", "multimodal")
]
RUNS = {
    "exact": ("infer", {"draws": 4}),
    "exact optimum": ("optimize", {"method": "exact"}),
    "sample": ("infer", {"time_limit": 20}),
    "gibbs": ("infer", {"time_limit": 3}),
    "cluster": ("infer", {"time_limit": 3}),
    "tempering": ("infer", {"sweeps": 1200, "warmup": 20, "log_z": True}),
    "cross": ("infer", {"time_limit": 10}),
    "anneal": ("optimize", {"sweeps": 200, "chains": 16}),
    "auto": ("optimize", {"top": 3, "time_limit": 3}),
    "parity": ("infer", {"draws": 4}),
    "bp": ("infer", {}),
    "mps": ("infer", {"time_limit": 10}),
    **dict.fromkeys(
        ("cut", "expansion", "assignment", "milp", "maxsat", "buckets", "decode"), ("optimize", {"time_limit": 3})
    ),
}
UNSUITED = ("nothing for cluster moves", "does not suit", "cannot answer this", "cannot be decoded", "has no message")


def assert_near(estimate, truth, what):
    value, error, truth = (np.asarray(part, float) for part in (estimate.value, estimate.error, truth))
    is_near = np.abs(value - truth) <= 5 * error + 1e-7 * np.abs(truth) + 1e-9
    assert (is_near | (value == truth) | np.isnan(truth)).all(), f"{what} is {value} ± {error}, not {truth}"


def assert_histogram(estimate, truth, slack, what):
    def share_of(value, shares):
        is_same = (
            (lambda own: own == value) if isinstance(value, str) else (lambda own: np.isclose(own, value, 1e-9, 1e-12))
        )
        return sum(share for own, share in shares if is_same(own))

    for value in (*estimate.support, *truth):
        found, error = (
            share_of(value, zip(estimate.support, part, strict=True)) for part in (estimate.value, estimate.error)
        )
        assert abs(found - share_of(value, truth.items())) <= 5 * error + slack, f"{what} at {value}"


def positions(result, state):
    return {name: result.variables[name].domain.positions_of(values) for name, values in state.items()}


def verdict(result, oracle):
    for group in (result.final, {name: own[0] for name, own in result.draws.items()}):
        for state in (dict(zip(group, own, strict=True)) for own in zip(*group.values(), strict=True)):
            assert oracle.score(positions(result, state)) > -np.inf, "an illegal state was returned"
    if best := result.best:
        is_best = np.isclose(best.objective, float(oracle.best_score), 1e-12, 1e-9)
        assert np.isclose(best.objective, float(oracle.score(positions(result, best.state))), 1e-12, 1e-9), (
            "the objective"
        )
        assert is_best or not best.optimal, "the proof"
        assert best.bound >= oracle.best_score or np.isclose(best.bound, float(oracle.best_score), 1e-12), "the bound"
        return "right" if is_best else "short of the optimum"
    if not result.converged:
        return "not converged"
    is_sampled = any(np.any(each.error) for each in result.reports.values()) or result.method != "exact"
    for name, truth in oracle.reports.items():
        if isinstance(truth, dict):  # a value that is rarer than the draws are many may have been missed
            assert_histogram(result.reports[name], truth, 0.01 if is_sampled else 1e-9, name)
        else:
            assert_near(result.reports[name], truth, name)
    if result.log_z:
        assert_near(result.log_z, float(oracle.log_z), "log Z")
    for name, truth in oracle.marginals.items():  # five errors, with the fewest effective draws that pass
        slack = 1e-9 if result.method == "exact" else 5 * np.sqrt((truth * (1 - truth) + 1 / 400) / 400)
        assert (np.abs(result.marginals[name] - truth) <= slack).all(), f"the marginals of {name}"
    return "right"


def outcome(text, oracle, method, init):
    task, options = RUNS[method]
    starts = {"init": init} if init and method in ("sample", "gibbs", "cluster", "anneal") else {}
    try:
        result = getattr(isaxc.loads(text), task)(**{"method": method} | options | starts)
    except isaxc.InferenceError as error:
        return "does not apply" if any(words in str(error) for words in UNSUITED) else "refused", str(error)
    except isaxc.ModelError as error:
        return "right" if oracle is None and "Z = 0" in str(error) else "WRONG", str(error)
    except Exception:
        return "CRASHED", traceback.format_exc()
    try:
        assert oracle, "Z is 0"
        return verdict(result, oracle), " ".join(result.notes)
    except AssertionError as error:
        return "WRONG", str(error)


def oracle_of(text, is_rational):
    oracle = (RationalOracle if is_rational else Oracle)(text)
    try:
        return oracle if oracle.log_z > -np.inf else None
    except ValueError:
        return None


def main(first, count, runs):
    counts, seconds = Counter(), Counter()
    gc.set_threshold(100_000)
    time.perf_counter = time.process_time  # so that a busy machine causes no refusals
    sampler.FIRST_ROUND_NANOSECONDS /= 20  # unoptimised code is that much slower
    for seed in range(first, first + count):
        kind = KINDS[seed % len(KINDS)]
        oracle = oracle_of(text := kind(seed), kind in (generated.scaled_model, generated.big_m_model))
        init = generated.legal_init(text, seed) if oracle and seed % 5 == 0 else None
        for method in runs:
            began = time.process_time()
            found, detail = outcome(text, oracle, method, init)
            seconds[method] += time.process_time() - began
            counts[method, found] += 1
            if found not in ("right", "does not apply"):
                print(f"{kind.__name__}({seed}), {method}: {found}: {' '.join(detail.split())[-400:]}", flush=True)
        if (seed - first + 1) % 10 == 0 or seed == first + count - 1:
            print(
                f"after {seed - first + 1}:",
                dict(sorted(counts.items())),
                {m: round(s) for m, s in seconds.items()},
                flush=True,
            )


if __name__ == "__main__":
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 --xla_cpu_opt_preset=CPU_OPT_PRESET_FAST_COMPILE"
    main(*map(int, sys.argv[1:3]), sys.argv[3:] or RUNS)
