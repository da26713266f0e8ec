import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from isaxc.runtime.estimates.statistics import MomentRecorder, verdict


def autoregressive(rho, length, chains, series=(), seed=0):
    """Unit variance, and an integrated autocorrelation of (1 + rho) / (1 - rho)."""
    noise = np.random.default_rng(seed).normal(size=(length + 1000, chains, *series))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=0)[1000:]


def batched(values, batches=128, piece=97):
    recorder = MomentRecorder(batches)
    for start in range(0, len(values), piece):
        recorder.add(values[start : start + piece])
    return recorder.result()


def judge(batches):
    return verdict(batches.variance(), batches.between_halves(), batches.error(), batches.means.shape[1], batches.count)


def test_moments_keep_their_digits_beside_a_large_offset():
    values = autoregressive(0.5, 1001, 3)
    batches = batched(values + 1e9)
    np.testing.assert_allclose([batches.mean() - 1e9, batches.variance()], [values.mean(), values.var()], atol=1e-6)


@pytest.mark.parametrize("rho", [0.0, 0.8, 0.98])
def test_errors_allow_for_autocorrelation(rho):
    batches = batched(autoregressive(rho, 4000, 4, (300,)))
    truth = np.sqrt((1 + rho) / (1 - rho) / 16000)
    assert np.mean(batches.error()) == pytest.approx(truth, rel=0.1)


def test_diagnostics_match_arviz():
    values = autoregressive(0.9, 512, 4) + np.array([0, 0, 0.2, 0.5])
    judged = judge(batched(values, batches=512))
    assert judged.r_hat == pytest.approx(array_stats.rhat(values.T, method="split"), rel=1e-4)
    assert judged.ess == pytest.approx(array_stats.ess(values.T, method="mean"), rel=0.05)


def test_leaving_out_a_batch():
    values = autoregressive(0.3, 16, 2)
    batches = batched(values, batches=4)
    rest = np.concatenate([np.delete(values[:, 1], [4, 5, 6, 7]), values[:, 0]])
    assert batches.without_each("expect")[1, 1] == pytest.approx(rest.mean())
    assert batches.without_each("variance")[1, 1] == pytest.approx(rest.var())


def test_chains_frozen_apart_do_not_pass():
    assert not judge(batched(np.tile([1.0, -1.0], (2000, 2)))).converged
    assert judge(batched(np.ones((2000, 4)))).converged


def test_one_stuck_entry_among_many_fails_them_all():
    values = autoregressive(0.0, 512, 4, (2000,))
    assert judge(batched(values)).converged
    values[:, 0, 7] += 2
    assert not judge(batched(values)).converged
