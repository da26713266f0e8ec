"""The sampler for dimod, against dimod's own checks and its exhaustive solvers."""

import unittest
from itertools import combinations

import dimod
import dimod.testing
import numpy as np
import pytest

import isaxc
from isaxc.dimod import IsaxcSampler

LABELS = ["a b", 0, "0", ("x", (1,)), frozenset([2]), 2.5, '"\nscore 1']
SAMPLER = IsaxcSampler()


@dimod.testing.load_sampler_bqm_tests(IsaxcSampler)
class TestSmallModels(unittest.TestCase):
    def test_api(self):
        dimod.testing.assert_sampler_api(SAMPLER)
        self.assertIsInstance(SAMPLER, dimod.PolySampler)


def dense(labels, vartype, seed=0):
    random = np.random.default_rng(seed)
    linear = {label: random.normal() for label in labels}
    return dimod.BQM(linear, {pair: random.normal() for pair in combinations(labels, 2)}, 7.25, vartype)


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_the_optimum_keeps_labels_sign_and_offset(vartype):
    bqm = dense(LABELS, vartype)
    found, expected = SAMPLER.sample(bqm, num_reads=3), dimod.ExactSolver().sample(bqm).first
    assert len(found) == 3 and found.info["optimal"] and found.first.sample == expected.sample
    assert found.record.energy == pytest.approx([expected.energy] * 3)


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_polynomials(vartype):
    random = np.random.default_rng(1)
    terms = {term: random.normal() for degree in range(5) for term in list(combinations(LABELS[:6], degree))[:7]}
    polynomial = dimod.BinaryPolynomial(terms, vartype)
    found, expected = SAMPLER.sample_poly(polynomial).first, dimod.ExactPolySolver().sample_poly(polynomial).first
    assert found.sample == expected.sample and found.energy == pytest.approx(expected.energy)


@pytest.mark.parametrize("options", [{"method": "anneal", "num_reads": 70}, {"num_sweeps": 200, "num_reads": 3}])
def test_an_anneal_gives_a_row_for_each_read_with_the_lowest_first(options):
    bqm = dense(range(12), "BINARY")
    found = SAMPLER.sample(bqm, seed=1, **options)
    dimod.testing.assert_sampleset_energies(found, bqm)
    assert len(found) == options["num_reads"] and found.info["method"] == "anneal"
    assert found.record.energy[0] == pytest.approx(dimod.ExactSolver().sample(bqm).first.energy)


def test_a_problem_too_wide_to_contract_is_annealed_for_a_count_of_sweeps():
    planted = np.random.default_rng(2).choice([-1, 1], 60)
    couplings = {(i, j): -planted[i] * planted[j] for i, j in combinations(range(60), 2)}
    couplings[1, 2] *= -1  # so that no cut suits it
    found = SAMPLER.sample_ising({0: -planted[0]}, couplings, seed=0)
    assert list(found.first.sample.values()) == planted.tolist() and found.info["method"] == "anneal"


def test_the_other_ways_in():
    assert SAMPLER.sample_ising([1, -1], {}).first.sample == {0: -1, 1: 1}
    assert SAMPLER.sample_qubo({("a", "a"): 1, ("a", "b"): -2, ("b", "a"): 0.5}).first.energy == -0.5
    assert SAMPLER.sample_hubo({("a", "b", "c"): -2, ("a",): 1, (): 5}).first.energy == 4
    assert SAMPLER.sample_hising({"a": 1}, {("a", "b", "c"): 2}).first.energy == -3
    assert SAMPLER.sample_ising({"a": 0}, {("a", "b"): 0}).first.energy == 0
    assert dimod.TruncateComposite(SAMPLER, 2).sample_ising({"a": 1}, {}, num_reads=5).record.energy.tolist() == [
        -1,
        -1,
    ]


def test_an_empty_problem_has_its_offset():
    assert SAMPLER.sample(dimod.BQM({}, {}, 1.5, "SPIN"), num_reads=2, beta=1).record.energy.tolist() == [1.5, 1.5]
    assert SAMPLER.sample_hubo({(): -4}).first.energy == -4


@pytest.mark.parametrize("options", [{}, {"method": "gibbs"}, {"num_sweeps": 4000}])
def test_draws_follow_the_boltzmann_distribution(options):
    bqm, reads = dense("abc", "BINARY"), 3001
    found = SAMPLER.sample(bqm, beta=0.7, num_reads=reads, seed=3, **options)
    energies, counts = np.unique(found.record.energy, return_counts=True)
    weights = np.exp(-0.7 * np.sort(dimod.ExactSolver().sample(bqm).record.energy))
    shares = weights / weights.sum()
    assert len(found) == reads and len(energies) == 8 and (found.info["method"] == "exact") == (not options)
    assert (np.abs(counts - reads * shares) < 4.5 * np.sqrt(reads * shares * (1 - shares))).all()


def test_calls_differ_unless_they_share_a_seed():
    def draws(**options):
        return SAMPLER.sample(dense("abcd", "SPIN"), beta=0.1, num_reads=40, **options)

    first = draws()
    assert (first.record != draws().record).any() and (first.record == draws(seed=first.info["seed"]).record).all()


def test_an_unknown_keyword_is_ignored_with_a_warning():
    with pytest.warns(dimod.exceptions.SamplerUnknownArgWarning, match="annealing_time"):
        assert SAMPLER.sample_ising({"a": 1}, {}, annealing_time=20).first.energy == -1


@pytest.mark.parametrize(
    ("bias", "options", "said"),
    [
        (1, {"num_reads": 0}, "num_reads"),
        (1, {"num_reads": 2.5}, "num_reads"),
        (1, {"num_sweeps": 5, "sweeps": 6}, "the same option"),
        (1, {"method": "aneal"}, "anneal"),
        (1, {"beta": -1}, "beta"),
        (np.nan, {}, "NaN"),
    ],
)
def test_bad_arguments(bias, options, said):
    with pytest.raises(isaxc.UsageError, match=said):
        SAMPLER.sample_ising({"a": bias}, {}, **options)


@pytest.mark.parametrize("method", ["cut", "buckets", "bp"])
def test_a_method_without_chains_can_be_named(method):
    bqm = dimod.BQM({0: 0.5, 3: -0.2}, {(k, k + 1): -1 for k in range(5)}, 0, "SPIN")
    found = SAMPLER.sample(bqm, method=method, num_reads=2)
    assert found.info["method"] == method
    assert found.record.energy == pytest.approx([dimod.ExactSolver().sample(bqm).first.energy] * 2)


def test_a_wide_ferromagnet_is_cut():
    random = np.random.default_rng(0)
    couplings = {pair: -random.random() for pair in combinations(range(60), 2)}
    found = SAMPLER.sample(dimod.BQM({0: 0.5}, couplings, 0, "SPIN"))
    assert (found.info["method"], found.info["optimal"]) == ("cut", True)
    assert found.first.energy == pytest.approx(sum(couplings.values()) - 0.5)
