"""Samplers that keep 32 sites or chains in a word."""

from dataclasses import replace
from itertools import repeat

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from known import onsager_magnetisation
from scipy import ndimage, special

import isaxc
from isaxc.analysis.sampling.layouts.multispin_plans import by_chains, by_sites
from isaxc.analysis.sampling.plan import plan_gibbs
from isaxc.backend.sampling.emit import emit_sampler
from isaxc.kernels.sampling.conditionals import Temperature
from isaxc.kernels.sampling.moves.wolff import wolff
from isaxc.kernels.sampling.multispin.words import LEADING_DIGITS, draw_words, from_words, odds_of, random_words
from isaxc.runtime.program import Program

EDGES = np.array(nx.gnm_random_graph(40, 70, 1).edges)
LATTICES = {
    "torus": "spin s[64, 6] periodic edge 0.5 on s over grid",
    "odd, in a field": "spin s[71, 5] periodic edge 0.5 on s over grid field 0.3 on s",
    "open glass": "data J[37, 4, 2] = choice([-1, 1], 1) spin s[37, 4] edge 0.5 * J on s over grid",
    "observed bits": "data h[99] = choice([0, 1], 2) bit s[99] periodic field h / 8 on s observe s[7] = 1 "
    "score 0.75 * (s[i] != s[i + 2]) for i",
    "diluted honeycomb": "data o[33, 3, 2] = bernoulli(0.8, 1) spin s[33, 3, 2] periodic "
    "edge 0.5 on s over honeycomb if o",
    "far neighbours": "data J[64] = choice([-1, 1], 1) spin s[64] periodic score J[i] * s[i] * s[i + 5] for i",
    "no terms": "spin s[40] observe s[3] = -1",
    "plaquettes": "param K = 0.3 spin s[35, 4] periodic(1) score K * s[i, j] * s[i+1, j] * s[i, j+1] for i, j",
}
GRAPHS = {
    "cubic glass": "data J[4, 4, 4, 3] = choice([-1, 1], 1) spin s[4, 4, 4] periodic edge J / 4 on s over grid",
    "irregular": "data E[70, 2]: int spin s[40] edge -0.5 on s over E field 0.3 on s observe s[3] = 1",
    "triples of bits": "bit s[30] periodic score 0.75 * s[i] * s[i+1] * s[i+3] for i field -0.3 on s",
}


def one_number_for_all(key, stream, site, chain):
    return (jnp.broadcast_to(key[0], jnp.broadcast_shapes(jnp.shape(site), jnp.shape(chain))),) * 2


def digits_of_one_number(first, _):
    yield from ((first[0] >> 31 - k & 1) - 1 for k in range(LEADING_DIGITS))
    yield from repeat(first[0] << LEADING_DIGITS)


def programs(text, pack, device):
    """The packed program, and the one with a byte a site that the oracle vouches for, on one layout."""
    bound = {"E": EDGES} if "data E" in text else {}
    model = isaxc.loads(f"{text} report m = mean(s) report first = max(s)", **bound)
    plain = model.compilations("infer", {"method": "gibbs"})[0]("cpu").plan
    plan = pack(
        plan_gibbs(plain.model, plain.terms, plain.support, "cpu", layout="lattice" * (pack is by_sites) or None)
    )
    return (Program(emit_sampler(each), each) for each in (replace(plan, device=device), replace(plan, packing=None)))


@pytest.mark.usefixtures("unoptimised")
@pytest.mark.parametrize(
    ("name", "pack", "device"),
    [
        *((name, by_sites, "cpu") for name in LATTICES),
        *((name, by_sites, "gpu") for name in ("torus", "open glass", "observed bits", "far neighbours")),
        *((name, by_chains, "cpu") for name in GRAPHS),
    ],
)
def test_one_random_number_for_all_sites_gives_the_same_sweep_as_bytes(name, pack, device):
    packed, plain = programs((LATTICES | GRAPHS)[name], pack, device)
    packed.module.noise = plain.module.noise = one_number_for_all
    packed.module.sweep_key = plain.module.sweep_key = lambda key, sweep: key
    packed.module.random_words = digits_of_one_number
    chains = 2 if pack is by_sites else 37

    def run(program):
        def sweeps(values, key, beta):
            params = program.params | {"beta": beta}
            state, tables = program.init(key, params, chains, {"s": values}), program.prepare(params)
            state = jax.lax.fori_loop(0, 2, lambda k, state: program.cycle(key >> k, k, state, tables), state)
            values = program.values(state)
            is_packed = program.plan.measures_words
            return values, program.measure_state(state, tables) if is_packed else program.measure(values, params)

        return jax.jit(sweeps)

    random, variable = np.random.default_rng(0), packed.plan.model.variables[0]
    with jax.enable_x64(True):
        runs = run(packed), run(plain)
        for beta, number in zip([0.0, 1e6, *[1.0] * 20], random.integers(2**31, size=22), strict=True):
            start = random.choice(variable.domain.numbers, (chains, *variable.shape))
            found, expected = (each(start, np.uint32([number, 0]), beta) for each in runs)
            np.testing.assert_array_equal(found[0]["s"], expected[0]["s"])
            for report in expected[1]:
                np.testing.assert_allclose(found[1][report], expected[1][report], atol=1e-9)


def test_xoshiro_gives_the_published_words():
    words = random_words(*jnp.uint32([[1, 2], [3, 4]]))
    assert [int(next(words)) for _ in range(4)] == [641, 1573767, 3222811527, 3517856514]


@pytest.mark.parametrize(
    ("chance", "leading"), [*((chance, LEADING_DIGITS) for chance in (0.5, 0.1, 0.999, 2e-4, 1e-5)), (2**-8, 7)]
)
def test_bits_that_share_a_word_are_independent(chance, leading, monkeypatch):
    """With 7 leading digits, ties within a word are common, and every 1 comes from breaking one."""
    monkeypatch.setattr("isaxc.kernels.sampling.multispin.words.LEADING_DIGITS", leading)
    odds, sites = odds_of(jnp.array([special.logit(chance)])), jnp.arange(2**18, dtype=jnp.uint32)
    words = jax.jit(lambda: draw_words(jnp.uint32([1, 2]), 0, sites, jnp.uint32(5), [], odds))()
    bits = np.asarray(from_words(words, -1), np.float32)
    assert abs(bits.mean(dtype=float) - chance) < 4 * np.sqrt(chance * (1 - chance) / bits.size)
    if 0.01 < chance < 0.99:
        neighbours = np.corrcoef(np.c_[bits[1:], bits[:-1]].T) - np.eye(64)
        assert np.abs(neighbours).max() < 4.5 / np.sqrt(len(bits))
    else:
        rare = np.abs(bits - round(chance)).sum(axis=1)
        pairs = len(bits) * 496 * min(chance, 1 - chance) ** 2
        assert abs((rare * (rare - 1) / 2).sum() - pairs) < 4 * np.sqrt(pairs)


@pytest.mark.parametrize(("side", "chains"), [(370, 2), (32, 70)])
def test_onsager_and_resuming(side, chains, run_cli, tmp_path):
    text = f"param beta = 0.5 spin s[{side}, {side}] periodic edge 1 on s over grid report m = mean(s)"
    (tmp_path / "m.isx").write_text(text)
    options = ["m.isx", "--chains", chains, "--init", "s=1", "--warmup", 100, "--thin", 2]
    assert "in a word" in run_cli("check", *options, "--sweeps", 9)[1]
    run_cli(*options, "--sweeps", 1000, "-o", "whole")
    run_cli(*options, "--sweeps", 400, "-o", "first")
    run_cli(*options, "--sweeps", 600, "--resume", "first", "-o", "second")
    whole, resumed = isaxc.read("whole"), isaxc.read("second")
    np.testing.assert_equal(whole.final, resumed.final)
    np.testing.assert_equal(whole.marginals, resumed.marginals)
    m = whole.reports["m"]
    assert abs(m.value - onsager_magnetisation(0.5)) < 4 * m.error
    assert whole.marginals["s"][..., 1].mean() == pytest.approx((1 + m.value) / 2)
    correlations = np.corrcoef(whole.trace["energy"]) - np.eye(chains)
    assert np.abs(correlations).max() < 0.35  # about 5 standard errors of 500 correlated measurements


@pytest.mark.parametrize("shape", [(9, 31), (5, 32), (6, 70), (4, 5, 33)])
@pytest.mark.parametrize("wraps", [False, True])
def test_a_flood_flips_whole_clusters(shape, wraps):
    """When it is cold, every bond between equal spins holds."""
    spins = np.random.default_rng(0).choice(np.int8([-1, 1]), (6, *shape), p=[0.42, 0.58])
    temperature, periodic = Temperature(jnp.full(6, 30.0), jnp.zeros(6)), (wraps,) * len(shape)
    flip = jax.jit(
        lambda s: wolff(jnp.uint32([3, 4]), 0, s, jnp.arange(6), temperature, periodic, jnp.ones(len(shape)))
    )
    flipped = np.asarray(flip(spins)) != spins
    for axis in range(1, spins.ndim):
        torn = (np.roll(spins, 1, axis) == spins) & (np.roll(flipped, 1, axis) != flipped)
        assert not (torn if wraps else np.delete(torn, 0, axis)).any()
    for own, turned in zip(spins, flipped, strict=True):
        assert turned.any()
        assert wraps or sum(ndimage.label(turned & (own == value))[1] for value in (-1, 1)) <= 10


def test_floods_alone_sample_a_frustrated_torus():
    couplings, chains = np.array([0.4, -0.3]), 40_000
    states = (np.arange(512)[:, None] >> np.arange(9) & 1).reshape(-1, 3, 3) * 2 - 1
    weights = np.exp(sum(j * (states * np.roll(states, 1, 1 + k)).sum(axis=(1, 2)) for k, j in enumerate(couplings)))
    temperature = Temperature(jnp.ones(chains), jnp.zeros(chains))

    def flip(k, spins):
        return wolff(jnp.uint32([k, 0]), 0, spins, jnp.arange(chains), temperature, (True, True), jnp.array(couplings))

    last = np.asarray(jax.lax.fori_loop(0, 40, flip, jnp.ones((chains, 3, 3), jnp.int8)))
    seen, expected = np.bincount((last.reshape(-1, 9) > 0) @ 2 ** np.arange(9), minlength=512), weights / weights.sum()
    assert ((seen - chains * expected) ** 2 / (chains * expected)).sum() < 511 + 4 * np.sqrt(2 * 511)
