"""The ldpc package's belief propagation on many words, by the quicker of its two rules, in a process for each core."""

import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import ldpc
import numpy as np
from scipy.sparse import csr_matrix


def decode(checks: csr_matrix, rule: str, noise: float, errors: np.ndarray) -> tuple[float, int]:
    """The seconds that decoding takes, and how many words come out wrong."""
    settings = {"bp_method": rule, "ms_scaling_factor": 0.8, "max_iter": 64, "input_vector_type": "syndrome"}
    decoder, syndromes = ldpc.BpDecoder(checks, error_rate=noise, **settings), errors @ checks.T % 2
    started = time.perf_counter()
    found = [decoder.decode(syndrome) for syndrome in syndromes]
    return time.perf_counter() - started, int((np.array(found) != errors).any(axis=1).sum())


def main(file: str, noise: float, cores: int) -> None:
    members, errors = (np.load(file)[name] for name in ("C", "errors"))
    starts = np.arange(0, members.size + 1, members.shape[1])
    checks = csr_matrix((np.ones(members.size, np.uint8), members.ravel(), starts))
    rule = min(("minimum_sum", "product_sum"), key=lambda rule: decode(checks, rule, noise, errors[:20])[0])
    with ProcessPoolExecutor(cores) as pool:  # it holds the GIL
        seconds, wrong = zip(
            *pool.map(partial(decode, checks, rule, noise), np.array_split(errors, cores)), strict=True
        )
    print(json.dumps({"seconds": max(seconds), "wrong": sum(wrong)}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
