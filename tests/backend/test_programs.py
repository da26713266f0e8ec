"""Compiled programs under JAX's transformations."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import Oracle

import isaxc

pytestmark = pytest.mark.usefixtures("unoptimised")

WEIGHTS = "data W[3, 3] = [[1, 2, 0], [0.5, 1, 3], [0, 1, 2]] param h = 0.2 "
CONTRACTED = {
    "markov": "var x[4] in range(3) chain W on x",
    "diagram": "var x[4] in range(3) chain W on x require count(x[t] == 1 for t) <= 2 and x[2] != 0",
    "elimination": "var x[4] in range(3) factor W[x[0], x[i]] for i in range(1, 4) factor W[x[1], x[2]]",
}
SAMPLED = {
    "lattice": "param J = 0.3 spin s[3, 4] edge J on s over grid observe s[0, 0] = 1",
    "graph": "param J = 0.3 data E[4, 2]: int = [[0, 1], [1, 2], [2, 0], [2, 3]] spin s[4] edge J on s over E",
}
KEY = jax.random.key(0)


def swept(program, params, chains):
    """The values after 40 sweeps. One `jit` around it all saves compiling each operation on its own."""

    def run(params):
        def sweep(k, state):
            return program.sweep(jax.random.fold_in(KEY, k), state, params)

        return program.values(jax.lax.fori_loop(0, 40, sweep, program.init(KEY, params, chains)))

    return jax.device_get(jax.jit(run)(params))


def counting(function):
    def traced(*arguments):
        traces.append(1)
        return function(*arguments)

    traces = []
    return jax.jit(traced), traces


@pytest.mark.parametrize("kind", CONTRACTED)
def test_a_contraction_maps_over_params_and_is_traced_once(kind):
    text = WEIGHTS + CONTRACTED[kind] + " score h * x[0]"
    program = isaxc.loads(text).compile(method="exact")

    def answers(h):
        params = program.params | {"h": h}
        draws, best = program.sample(KEY, params, 2), {"x": program.best(params)["x"][None]}
        slope = jax.grad(lambda params: program.marginals(params)["x"][0] @ jnp.arange(3))(params)
        found = program.log_z(params), program.marginals(params)["x"], program.score(best, params)[0]
        return *found, program.score(draws, params), slope

    with jax.enable_x64(True):
        mapped, traces = counting(jax.vmap(answers))
        mapped(jnp.zeros(2))
        log_z, marginals, best, scores, slopes = jax.tree.map(np.asarray, mapped(jnp.array([-1.0, 0.5])))
    assert len(traces) == 1 and np.isfinite(scores).all() and np.isfinite(slopes["W"]).all()
    for k, oracle in enumerate(Oracle(text, h=h) for h in (-1.0, 0.5)):
        first = oracle.marginals["x"][0]
        assert (log_z[k], best[k]) == pytest.approx((oracle.log_z, oracle.best_score))
        np.testing.assert_allclose(marginals[k], oracle.marginals["x"], atol=1e-12)
        assert slopes["h"][k] == pytest.approx(first @ [0, 1, 4] - (first @ [0, 1, 2]) ** 2)


def test_a_missing_cell_leaves_the_gradient_finite():
    program = isaxc.loads(
        "data y[3] = [1, NA, 3] param m = 0 bit z[3] score -z[t] * (y[t] - m)**2 for t if known(y[t])"
    )
    program = program.compile(method="exact")
    truth = sum(2 * y / (1 + np.exp(y**2)) for y in (1, 3))
    assert jax.grad(program.log_z)(program.params)["m"] == pytest.approx(truth, rel=1e-5)


def test_float32_falls_back_to_logarithms_in_time():
    text = "data h[n, 2] data W[2, 2] var z[n] in range(2) field h on z chain W on z"
    program = isaxc.loads(text, h=[[0, -120], [-300, 0]], W=[[1, 0], [0, 1]]).compile(method="exact")
    assert jax.jit(program.log_z)(program.params) == pytest.approx(-120)


@pytest.mark.parametrize("kind", SAMPLED)
@pytest.mark.parametrize("by_blocks", [False, True])
def test_a_sampler_scans_and_maps_over_params(kind, by_blocks):
    program = isaxc.loads(SAMPLED[kind]).compile(method="gibbs")
    moves = [update for name, update in program.blocks.items() if "." in name] if by_blocks else [program.sweep]

    def mean_score(J):
        params = program.params | {"J": J}

        def sweep(state, key):
            for move, own in zip(moves, jax.random.split(key, len(moves)), strict=True):
                state = move(own, state, params)
            return state, None

        state, _ = jax.lax.scan(sweep, program.init(KEY, params, chains=4000), jax.random.split(KEY, 40))
        slope = jax.grad(lambda params: program.score(program.values(state), params).mean())(params)
        return slope["J"]

    mapped, traces = counting(jax.vmap(mean_score))
    mapped(jnp.zeros(2))
    for J, found in zip((-0.4, 0.2), mapped(jnp.array([-0.4, 0.2])), strict=True):
        truth = (Oracle(SAMPLED[kind], J=J + 1e-5).log_z - Oracle(SAMPLED[kind], J=J).log_z) / 1e-5
        assert found == pytest.approx(truth, abs=0.3)
    assert len(traces) == 1


@pytest.mark.parametrize("side", [4, 256])
def test_a_block_redraws_only_its_own_sites(side):
    program = isaxc.loads(f"spin s[{side}, {side}] periodic edge 0.1 on s over grid").compile(method="gibbs")
    block = program.blocks["s.1"]

    def changed_sites(params):
        state = program.init(KEY, params, chains=32)
        after = block(jax.random.key(1), state, params)
        return (program.values(after)["s"] != program.values(state)["s"]).any(axis=0)

    changed = np.asarray(jax.jit(changed_sites)(program.params))
    assert list(program.blocks) == ["s", "s.0", "s.1"] and block.sites.sum() == side**2 / 2
    assert not changed[~block.sites].any() and changed[block.sites].mean() > 0.99


def test_the_library_prints_nothing_and_changes_no_setting():
    code = """
import jax
before = dict(jax.config.values)
import isaxc
model = isaxc.loads("learn J = 0 spin s[2] edge J on s[0], s[1] data unused = 1")
model.infer(), model.infer(sweeps=5), model.fit(examples={"s": [[1, 1], [1, -1], [1, 1]]})
try:
    model.infer(observe={"s": 0})
except isaxc.ModelError:
    assert dict(jax.config.values) == before
else:
    raise SystemExit(1)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == done.stderr == ""


def test_a_model_may_have_data_called_evidence(tmp_path):
    (tmp_path / "m.isx").write_text("data evidence[2] param maximize spin s[2] field maximize * evidence on s")
    model = isaxc.load(tmp_path / "m.isx", evidence=np.array([0.5, 0]), maximize=2)
    assert model.infer().log_z.value == pytest.approx(np.log(4 * np.cosh(1)))


@pytest.mark.parametrize(("built_for", "beta"), [(1, 0.3), (0, 1.5)])
def test_a_ladder_follows_beta(built_for, beta):
    model = isaxc.loads("spin s[2, 4] periodic(1) edge 0.3 on s over grid report e = energy")
    program = model.bind(beta=built_for).compile(method="tempering")
    params = program.params | {"beta": jnp.float32(beta)}
    scores = np.asarray(jax.jit(program.score)(swept(program, params, 2048), params))
    exact = model.bind(beta=beta).infer().reports["e"].value
    assert abs(scores.mean() + exact) < 4 * scores.std() / len(scores) ** 0.5


@pytest.mark.parametrize(
    ("text", "changed"),
    [
        ("param a = 2 spin s[3] factor (a + s[i])**2 for i", {"a": 0.3}),
        ("param a = 1 spin s[3] factor (a + 0.5 * s[i]) * (a + 0.3 * s[i + 1]) for i", {"a": -1}),
        ("data W[2, 2] = [[1, 2], [2, 1]] bit s[4] chain W on s", {"W": [[1, 2], [2, 0]]}),
        ("data p[3] = 0.5 bit s[3] factor p[i]**s[i] * (1 - p[i])**(1 - s[i]) for i", {"p": [1, 0, 0.2]}),
        ("param p = 0.5 bit s[6] factor p**sum(s[i] for i)", {"p": 0}),
        ("data w[6] = 1 bit s[6] score 0.5 * max(w[i] * s[i] for i)", {"w": [3, 1, 1, 2, 1, 2]}),
        ("param c = 5 var s[3] in range(3) score (-inf if s[i] + s[i + 1] > c else 0.1) for i", {"c": 2}),
    ],
)
def test_a_program_is_right_for_params_unlike_those_it_was_compiled_with(text, changed):
    model, truth = isaxc.loads(text), Oracle(text, **changed).marginals["s"]
    sampler, exact = model.compile(method="gibbs"), model.compile(method="exact")
    changed = {name: np.asarray(value, float) for name, value in changed.items()}
    values = swept(sampler, sampler.params | changed, 4000)["s"]
    assert (values == 1).mean(axis=0) == pytest.approx(truth[:, 1], abs=0.04)
    if changed.keys() <= exact.params.keys():
        assert exact.marginals(exact.params | changed)["s"] == pytest.approx(truth, abs=1e-5)
