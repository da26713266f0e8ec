"""The examples that put a compiled program inside another sampler, against quadrature and enumeration."""

import runpy
from itertools import product

import numpy as np
import pytest
from known import ROOT
from scipy.special import softmax

pytestmark = pytest.mark.usefixtures("unoptimised")


def test_nuts_over_log_z():
    example = runpy.run_path(ROOT / "examples" / "nuts.py")
    draws = example["main"]()
    levels = np.stack(np.meshgrid(*[np.linspace(-4, 4, 161)] * 2), axis=-1).reshape(-1, 2)
    message, logs = np.ones_like(levels), -0.5 * ((levels - [-2, 2]) ** 2).sum(axis=1)
    for reading in example["READINGS"]:
        message = message @ [[0.9, 0.1], [0.1, 0.9]] * np.exp(-0.5 * (reading - levels) ** 2)
    shares = softmax(logs + np.log(message.sum(axis=1)))
    mean = shares @ levels
    sd = np.sqrt(shares @ (levels - mean) ** 2)
    assert (abs(draws.mean(axis=0) - mean) < 4 * sd / np.sqrt(len(draws) / 2)).all()
    assert draws.std(axis=0) == pytest.approx(sd, rel=0.15)


def test_gibbs_steps_that_alternate_with_a_sweep():
    y = np.random.default_rng(1).normal(0.3, 1.3, (3, 4))
    draws = runpy.run_path(ROOT / "examples" / "gibbs_steps.py")["main"](y, steps=20_000)
    s = np.reshape(list(product([-1, 1], repeat=12)), (-1, 3, 4))
    bonds = (s[:, 1:] * s[:, :-1]).sum(axis=(1, 2)) + (s[..., 1:] * s[..., :-1]).sum(axis=(1, 2))
    precision = 4 + 12
    means = (4 + (s * y).sum(axis=(1, 2))) / precision
    shares = softmax(0.4 * bonds + precision * means**2 / 2)  # with the contrast integrated out
    for power, moment in (1, shares @ means), (2, 1 / precision + shares @ means**2):
        batches = (draws**power).reshape(30, -1).mean(axis=1)
        assert batches.mean() == pytest.approx(moment, abs=4 * batches.std() / np.sqrt(30))
