"""scikit-learn's restricted Boltzmann machine on its digits, trained by persistent chains for a given time."""

import json
import sys
import time
from itertools import product

import numpy as np
from scipy.special import logsumexp
from sklearn.datasets import load_digits
from sklearn.neural_network import BernoulliRBM


def digits() -> np.ndarray:
    return (load_digits().data > 7).astype(int)


def log_likelihood(v: np.ndarray, W: np.ndarray, a: np.ndarray, b: np.ndarray) -> float:
    """The mean over the examples, with Z summed over every hidden state."""
    h = np.array(list(product([0, 1], repeat=len(b))))
    log_z = logsumexp(h @ b + np.logaddexp(0, h @ W.T + a).sum(axis=1))
    return float((v @ a + np.logaddexp(0, v @ W + b).sum(axis=1)).mean() - log_z)


def main(hidden: int, seconds: float) -> None:
    v, machine, random = digits(), BernoulliRBM(hidden, batch_size=64, random_state=0), np.random.default_rng(0)
    started = time.perf_counter()
    while (spent := (time.perf_counter() - started) / seconds) < 1:
        machine.learning_rate = 0.1 * (1 - spent)
        machine.partial_fit(v[random.integers(len(v), size=64)])
    found = log_likelihood(v, machine.components_.T, machine.intercept_visible_, machine.intercept_hidden_)
    print(json.dumps({"log_likelihood": found}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
