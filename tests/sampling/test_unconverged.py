"""What a refused run keeps of its marginals."""

from pathlib import Path

import numpy as np
import pytest

import isaxc
from isaxc.runtime.estimates.statistics import verdict
from isaxc.runtime.sampling.sampler import Sampler
from isaxc.runtime.sampling.tempering import round_trip_verdict

# The first two rows are frozen by their bonds, and the rest are free coins.
MODEL = "spin s[6, 8]  score 30 * s[i, j] * s[i, j+1] for i in range(2), j in range(7)"


def expire_in(monkeypatch, step):
    original = getattr(Sampler, step)

    def expiring(self, *arguments):
        self.watch.deadline = 0
        return original(self, *arguments)

    monkeypatch.setattr(Sampler, step, expiring)


def test_a_refused_run_keeps_its_marginals_and_the_sites_that_failed(run_cli, monkeypatch):
    expire_in(monkeypatch, "_next_round")
    Path("m.isx").write_text(MODEL)
    code, _, errors = run_cli("infer", "m.isx", "--method", "gibbs", "--plot", "-o", "run")
    assert code == 3 and "`failed_sites` marks 16 of its 48 sites" in " ".join(errors.split())
    result = isaxc.read("run")
    assert result.refusal and not (result.converged or result.marginals)
    np.testing.assert_array_equal(result.failed_sites["s"], np.broadcast_to(np.c_[:6] < 2, (6, 8)))
    np.testing.assert_allclose(result.unconverged_marginals["s"][2:], 0.5, atol=0.05)
    assert {"unconverged-s-0.png", "failed-s-0.png"} <= {path.name for path in Path("run").iterdir()}
    assert result.to_datatree()["failed_sites"]["s"].sum() == 16


def test_no_site_has_passed_before_a_round_ends(monkeypatch):
    expire_in(monkeypatch, "_finish")
    with pytest.raises(isaxc.InferenceError, match="marks 48 of its 48 sites") as caught:
        isaxc.loads(MODEL).infer(method="gibbs")
    (result,) = caught.value.results
    np.testing.assert_allclose(result.unconverged_marginals["s"][..., 1], (result.final["s"] == 1).mean(axis=0))


@pytest.mark.parametrize("slow", [0, 30])
def test_among_many_sites_only_the_slow_ones_fail(slow):
    """Eight chains of 128 independent draws at each site, of which the slow sites repeat each 64 times."""
    random = np.random.default_rng(0)
    chances, draws = random.beta(0.3, 0.3, 2**16), np.full(2**16, 128)
    chances[:slow], draws[:slow] = 0.5, 2
    means = random.binomial(draws, chances, (8, 2**16)) / draws
    shares = means.mean(axis=0)
    found = verdict(shares * (1 - shares), means.var(axis=0, ddof=1), None, 8, 1024)
    assert found.converged == (not slow)
    assert not found.failed[slow:].any() and found.failed.sum() >= 0.8 * slow


def test_a_ladder_with_two_phases_needs_many_more_round_trips():
    def passes(trips, has_two_phases):
        return all(each.converged for each in round_trip_verdict(trips, 8, has_two_phases).values())

    assert passes(40, False) and passes(800, True)
    assert not (passes(39, False) or passes(799, True))


def test_the_sampler_asks_for_those_round_trips(monkeypatch, unoptimised):
    monkeypatch.setattr("isaxc.runtime.sampling.sampler.shows_two_phases", lambda *_: True)
    result = isaxc.loads("spin s[4] edge 1 on s over grid").infer(method="tempering", sweeps=400, chains=2)
    assert not result.converged and "of the 200 needed" in result.notes[-1]
