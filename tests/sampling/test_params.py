"""A compiled program is right for a caller's `params` and keys, or refuses them."""

import jax
import numpy as np
import pytest
from known import ROOT, onsager_energy
from oracle import Oracle

import isaxc

KEY = jax.random.key(0)


def swept(program, params, chains=4000, sweeps=30):
    def run(key):
        state = program.init(key, program.params, chains)
        return jax.lax.fori_loop(0, sweeps, lambda t, own: program.sweep(jax.random.key(t), own, params), state)

    return jax.device_get(jax.jit(lambda key: program.values(run(key)))(KEY))


@pytest.mark.parametrize(("key", "value"), [("most_clay", 3), ("levels", 1), ("level", np.zeros(2))])
def test_unknown_and_structural_keys_and_wrong_shapes_are_refused(key, value):
    model = isaxc.load(ROOT / "examples/borehole.isx")
    exact, sampler = model.compile(method="exact"), model.compile(method="gibbs")
    values = {"f": np.zeros((1, 120), int)}
    for call in (
        exact.log_z,
        exact.best,
        lambda params: exact.score(values, params),
        lambda params: sampler.init(KEY, params),
    ):
        with pytest.raises(isaxc.UsageError, match=key):
            call(exact.params | {key: value})


def test_a_program_with_no_data_still_refuses_a_key():
    program = isaxc.loads("param n = 3 bit x[n] score x[i] for i").compile(method="exact")
    for call in (program.log_z, program.best, lambda params: program.score({"x": np.zeros((1, 3))}, params)):
        with pytest.raises(isaxc.UsageError, match="`n`"):
            call({"n": 5})


@pytest.mark.parametrize(
    ("text", "changed", "said"),
    [
        ("data W[2, 2] = 1 bit s[6] chain W on s", {"W": np.eye(2)}, "wall"),
        ("param J = 1 spin s[3, 3] periodic edge J on s over grid field 0.3 on s", {"J": 1e8}, "float32"),
        ("data w[7] = 1 bit s[6] factor w[sum(s)]", {"w": np.array([1, 1, 1, 0, 1, 1, 1.0])}, "become 0"),
        ("spin s[3] edge 1 on s over grid", {"beta": -1.0}, "negative"),
    ],
)
def test_values_that_a_sampler_cannot_handle_fail_loudly(text, changed, said):
    program = isaxc.loads(text).compile(method="gibbs")
    state, bad = jax.jit(program.init, static_argnums=2)(KEY, program.params, 2), program.params | changed
    for update in (program.sweep, program.blocks["s"]):
        with pytest.raises(isaxc.UsageError, match=said):
            update(KEY, state, bad)
    mapped = jax.jit(jax.vmap(lambda params: program.values(program.sweep(KEY, state, params))["s"]))
    assert mapped(jax.tree.map(lambda own: np.stack([own, own]), program.params)).shape[:2] == (2, 2)
    with pytest.raises(Exception, match=said):
        jax.block_until_ready(mapped(jax.tree.map(lambda a, b: np.stack([a, b]), program.params, bad)))


def test_a_quench_is_no_fault():
    program = isaxc.loads("spin s[2] edge 1 on s over grid").compile(method="gibbs")
    spins = swept(program, {"beta": 1e9}, 64, 2)["s"]
    assert (spins[:, 0] == spins[:, 1]).all()


def test_wide_terms_keep_their_digits_without_x64():
    text = "data w[5] = [1e9 + 1, 1e9 + 2, 1e9, 1e9 + 3, 1] bit s[5] score -abs(sum(w[i] * s[i] for i) % 1e9 - 3)"
    program = isaxc.loads(text).compile(method="gibbs")
    assert not jax.config.jax_enable_x64
    found = swept(program, program.params)["s"].mean(axis=0)
    np.testing.assert_allclose(found, Oracle(text).marginals["s"][:, 1], atol=5 * 0.5 / 4000**0.5)


def test_consecutive_keys_give_independent_sweeps():
    program = isaxc.loads("spin s[512, 512] periodic edge 0.3 on s over grid").compile(method="gibbs")
    spins = swept(program, program.params, 1, 100)["s"]
    assert abs(np.mean(spins * np.roll(spins, 1, 1)) + onsager_energy(0.3) / 2) < 0.008


def test_draws_do_not_reuse_the_numbers_that_made_the_data():
    model = isaxc.loads("data p[2000] = uniform(0, 1, 0) bit x[2000] factor p[i] if x[i] == 1 else 1 - p[i] for i")
    likely = np.random.default_rng(0).random(2000) > 0.5
    assert abs((model.infer(draws=1).draws["x"][0, 0] == likely).mean() - 0.75) < 0.05
    program, p = model.compile(method="exact"), jax.random.uniform(KEY, (2000,))
    assert abs((jax.jit(program.sample)(KEY, program.params | {"p": p})["x"][0] == (p > 0.5)).mean() - 0.75) < 0.05
