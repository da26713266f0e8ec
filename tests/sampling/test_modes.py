"""Chains in different modes, or all in the wrong one, never count as converged."""

import numpy as np
import pytest
from known import assert_within_errors
from scipy.special import logsumexp
from scipy.stats import binom

import isaxc

NO_HURRY = {"method": "sample", "time_limit": 600}
AGAINST_THE_FIELD = "spin s[8, 8] periodic edge 0.8 on s over grid field -0.03 on s report m = mean(s)"
NEEDLE = """param depth data t[36] = choice([0, 1], 1) bit x[36] let hits = count(x == t)
score 0.1 * hits + depth * (hits == 36) report found = hits"""


def needle_mean(depth):
    hits = np.arange(37)
    logs = binom.logpmf(hits, 36, 0.5) + 0.1 * hits + depth * (hits == 36)
    return hits @ np.exp(logs - logsumexp(logs))


def test_a_report_that_is_alike_in_every_visited_mode():
    """No chain starts or lands in the favoured value, and only their marginals show that they are stuck."""
    model = isaxc.loads("var x[12] in range(60) potts 14 on x over grid score 0.3 * sum(x == 0) report p = x[0] == 0")
    assert not model.infer(method="gibbs", sweeps=2000, chains=4, seed=1).converged
    result = model.infer(chains=4, seed=1, **NO_HURRY)
    assert_within_errors(result.reports["p"], model.infer(method="exact").reports["p"].value)
    assert result.marginals["x"].shape == (12, 60)


def test_a_twin_does_not_start_where_its_chain_does():
    model = isaxc.loads("spin s[8, 8] periodic edge 2 on s over grid report q = mean(s * twin(s))")
    result = model.infer(method="gibbs", sweeps=200, chains=32)
    assert not result.converged and abs(result.reports["q"].value) < 0.4


def test_init_is_tested_against_other_starts():
    model = isaxc.loads(AGAINST_THE_FIELD)
    stuck = model.infer(method="gibbs", sweeps=3000, init={"s": 1})
    assert not stuck.converged and "other starts" in stuck.notes[0]
    assert stuck.reports["m"].value > 0.9 and stuck.final["s"].shape == (32, 8, 8)  # the answer is still theirs alone
    assert model.bind(beta=0.2).infer(method="gibbs", sweeps=3000, init={"s": 1}).converged
    result = model.infer(init={"s": 1}, **NO_HURRY)
    assert_within_errors(result.reports["m"], model.infer(method="exact").reports["m"].value)


@pytest.mark.parametrize("depth", [12, 20, 23, 30])
def test_a_narrow_mode_gets_its_weight(depth):
    """From a share of 10^-5 to nearly all."""
    assert_within_errors(isaxc.loads(NEEDLE, depth=depth).infer(**NO_HURRY).reports["found"], needle_mean(depth))


@pytest.mark.parametrize("seed", range(6))
def test_a_rare_deep_mode_that_chains_soon_leave_is_within_the_error(seed):
    """It has a thousandth of the probability, and nearly all of the mean energy."""
    model = isaxc.loads("data t[48] = choice([-1, 1], 1) spin s[48] score 25.3 * mean(t * s)**7 report e = energy")
    agreeing = np.arange(49)
    scores = 25.3 * (agreeing / 24 - 1) ** 7
    logs = binom.logpmf(agreeing, 48, 0.5) + scores
    assert_within_errors(model.infer(seed=seed, **NO_HURRY).reports["e"], -scores @ np.exp(logs - logsumexp(logs)))


def test_a_narrow_mode_is_seen_with_a_fixed_number_of_sweeps():
    result = isaxc.loads(NEEDLE, depth=30).infer(method="gibbs", sweeps=1000)
    assert not result.converged and "a search found a mode" in result.notes[0]
    assert isaxc.loads(NEEDLE, depth=0).infer(method="gibbs", sweeps=1000).converged


def test_no_room_for_marginals_is_no_proof_of_convergence():
    model = isaxc.loads("var x[30] in range(500) score 1e-3 * x[0] * x[1] / 500 report first = x[0]")
    result = model.infer(method="gibbs", sweeps=400, chains=32, memory_limit="5M")
    assert not result.converged and "site by site" in result.notes[0]
    with pytest.raises(isaxc.InferenceError, match="memory"):
        model.infer(method="gibbs", chains=32, memory_limit="5M")


def test_the_energies_of_the_draws_line_up_with_them():
    model = isaxc.loads("spin s[5] edge 0.3 on s over grid")
    tree = model.infer(method="gibbs", sweeps=90, thin=4, draws=7, chains=3).to_datatree()
    spins = tree["posterior/s"].values
    np.testing.assert_allclose(tree["sample_stats/energy"], -0.3 * (spins[..., 1:] * spins[..., :-1]).sum(axis=-1))
    assert tree["sample_stats/draw"].equals(tree["posterior/draw"])


def test_pair_moves_beside_a_table_that_leaves_their_sites_out():
    text = """var x[4] in range(3) spin y score 0.7 * (x[0] != 0) * y * (x[0] + y > 1)
    require distinct(x[i] for i in {2, 3}) report p = x[0]"""
    model = isaxc.loads(text)
    assert_within_errors(model.infer(**NO_HURRY).reports["p"], model.infer(method="exact").reports["p"].value)
