"""Every update of the emitted sweep, replayed against the oracle's conditional. No Monte Carlo error enters."""

from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import generated
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import Oracle
from transitions import check_native_conditionals

import isaxc
from isaxc.analysis.sampling.layouts.lattice import LatticeLayout
from isaxc.analysis.sampling.plan import plan_gibbs
from isaxc.analysis.terms.gathering import gathered_terms
from isaxc.analysis.terms.simplify import simple_terms
from isaxc.analysis.terms.support import support
from isaxc.backend.sampling.emit import emit_sampler
from isaxc.diagnostics import Source
from isaxc.frontend.lowering.lower import ModelFile
from isaxc.runtime.program import Program

pytestmark = pytest.mark.usefixtures("unoptimised")

CHAINS = 2


def probabilities(conditional, module):
    """[values, ...] for any of the three kinds of conditional."""
    if isinstance(conditional, module.__dict__.get("Bernoulli", ())):
        return jax.nn.sigmoid(jnp.stack([-conditional.log_odds, conditional.log_odds]))
    if isinstance(conditional, module.__dict__.get("Categorical", ())):
        return jax.nn.softmax(conditional.logits, axis=0)
    bonds = list(zip(conditional.couplings, conditional.neighbours, strict=True))
    logits = [sum(j * (other == colour) for j, other in bonds) for colour in range(conditional.colours)]
    return jax.nn.softmax(jnp.stack(logits), axis=0)


def spy_on(program):
    """Makes the program log each block's variable, sites, distribution and new codes, as [chains, sites, ...]."""
    module, log, pending = program.module, [], []
    on_lattice = isinstance(program.plan.layout, LatticeLayout)
    part = module.Block if on_lattice else module.Tile

    def spied_draw(draw):
        return lambda self, words: (pending.append(probabilities(self, module)), draw(self, words))[1]

    def spied_write(self, codes, *observed, write=part.write):
        shares = pending.pop()
        shares = jnp.broadcast_to(shares, (len(shares), *codes.shape))
        if on_lattice:
            sites = np.ravel_multi_index(np.ix_(*self.sites), self.lattice.shape).ravel()
            entry = (sites, jnp.moveaxis(shares.reshape(len(shares), CHAINS, -1), 0, -1), codes.reshape(CHAINS, -1))
        else:
            sites = self.arrays["sites"]
            real = jnp.asarray(module.defaults()[f"{self.name}.rows"]).ravel()[sites] == self.rows
            entry = jnp.where(real, sites.astype(int), -1), shares.T, codes.T
        jax.debug.callback(lambda *arrays: log.append((self.name, *map(np.asarray, arrays))), *entry, ordered=True)
        return write(self, codes, *observed)

    for kind in ("Bernoulli", "Categorical", "Potts"):
        if kind in module.__dict__:
            getattr(module, kind).draw = spied_draw(getattr(module, kind).draw)
    if "Potts" in module.__dict__:
        module.Potts.draw_attractive = spied_draw(module.Potts.draw_attractive)
    part.write = spied_write
    return log


def positions(model, values, chain):
    return {
        v.name: np.argmax(np.asarray(values[v.name])[chain][..., None] == v.domain.numbers, axis=-1)
        for v in model.variables
    }


def at_once(run, params):
    """Compiled as one function, even the check of `params`, whose operations would otherwise be compiled one by one."""
    with jax.enable_x64(True), patch("jax.ensure_compile_time_eval", nullcontext):
        return jax.device_get(jax.jit(run)(params))


def check_sweeps(text, layout=None, most_sites=400, device="cpu"):
    model = ModelFile(Source("model", text), Path()).lower({})
    terms = gathered_terms(simple_terms(model), set(model.tunable))
    plan = plan_gibbs(model, terms, support(model, terms), device, layout=layout)
    if plan.layout.name == "native":
        check_native_conditionals(plan, Oracle(text))
        return plan
    program, oracle = Program(emit_sampler(plan), plan), Oracle(text)
    log = spy_on(program)

    def run(params):
        first = program.init(jax.random.key(0), params, CHAINS)
        last = jax.lax.fori_loop(0, 2, lambda k, state: program.sweep(jax.random.key(k + 1), state, params), first)
        return program.values(first), program.values(last), program.score(program.values(last), params)

    first, last, scores = at_once(run, program.params)
    jax.effects_barrier()
    variables = {variable.name: variable for variable in model.variables}
    share = min(1, most_sites / (2 * CHAINS * model.site_count))
    random = np.random.default_rng(0)
    for chain in range(CHAINS):
        now, updates = positions(model, first, chain), 0
        for name, sites, shares, codes in log:
            observed = plan.support.observed.get(variables[name])
            for site, expected, code in zip(sites, shares[chain], codes[chain], strict=True):
                if site < 0 or (observed is not None and observed[site] >= 0):
                    continue
                at = tuple(map(int, np.unravel_index(site, variables[name].shape)))
                if random.random() < share and not np.isnan(truth := oracle.conditional(now, name, at)).any():
                    np.testing.assert_allclose(expected, truth, atol=2e-5, err_msg=f"{name}{at}\n{text}")
                # One site at a time, so that two sites of a block that did interact would show.
                now[name] = np.array(now[name])
                now[name][at] = max(code, 0)
                updates += 1
        assert updates == 2 * plan.free_sites
        np.testing.assert_equal(now, positions(model, last, chain))
        np.testing.assert_allclose(scores[chain], oracle.score(now), rtol=1e-10, atol=1e-10)
    return plan


@pytest.mark.parametrize("seed", range(24))
def test_local_terms(seed):
    check_sweeps(generated.local_model(seed))


@pytest.mark.parametrize("seed", range(16))
def test_wide_terms(seed):
    check_sweeps(generated.wide_model(seed))


@pytest.mark.parametrize("seed", range(10))
def test_requirements(seed):
    check_sweeps(generated.constrained_model(seed))


@pytest.mark.parametrize(
    "rule",
    [
        "sum(x[i] for i in range(6)) >= 2",
        "sum(C[e, j] * x[j] for j) >= 2 for e",
        "sum(C[e, j] * x[j] for j) >= 1 for e",
    ],
)
def test_a_rule_that_leaves_some_sites_out(rule):
    matrix = "[[1, 2, 0, 0, 0, 0, 0, 0], [1, 1, 0, 1, 1, 3, 0, 0]]"
    check_sweeps(f"data C[2, 8] = {matrix} bit x[8] field -1 on x require {rule}")


@pytest.mark.parametrize("seed", range(14))
def test_lattices(seed):
    check_sweeps(generated.lattice_model(seed), "lattice")


@pytest.mark.parametrize(
    "text",
    [
        "data J[3, 4] = normal(0, 1, 1) spin s[3, 4, 2] periodic field 0.2 on s "
        "score J[i, j] * s[i, j, 1] * (s[i, j, 0] + s[i+1, j, 0] - s[i+1, j+1, 0]) for i, j",
        "var x[4, 3] in range(3) potts 0.8 on x[i, 2], x[i+1, 0] for i score x[i, 0] * x[i, 2] % 3 for i",
    ],
)
def test_cells_of_several_sites(text):
    assert check_sweeps(text, "lattice").layout.reach[-1] == 0


@pytest.mark.parametrize(
    "text",
    [
        "data J[2415] = normal(0, 0.2, 1) spin a[70] edge J on a over complete field 0.1 on a observe a[5] = 1",
        "data J[60, 60] = normal(0, 0.2, 1) bit a[60] spin b[60] score J[i, j] * a[i] * b[j] for i, j "
        "edge 0.05 on a over complete",
    ],
)
def test_dense_couplings(text):
    """With one random number for every site, a site is 1 just where the oracle's odds pass that number's."""
    program, oracle = isaxc.loads(text).compile(method="gibbs"), Oracle(text)
    assert "draw_in_turn(tile" in program.source
    program.module.noise = lambda key, stream, site, chain: (jnp.uint32(0.6 * 2**32) + 0 * site, jnp.uint32(0))
    program.module.Bernoulli.draw = lambda self, words: jnp.where(self.log_odds > np.log(0.3 / 0.7), 1, self.low)
    model, random = program.plan.model, np.random.default_rng(0)
    start = {v.name: random.choice(v.domain.numbers, v.shape) for v in model.variables}

    def run(params):
        first = program.init(jax.random.key(0), params, 1, start)
        last = program.values(program.sweep(jax.random.key(1), first, params))
        return program.values(first), last, program.score(last, params)

    first, last, score = at_once(run, program.params)
    now = positions(model, first, 0)
    for variable in model.variables:
        for site in range(variable.size):
            now[variable.name][site] = oracle.conditional(now, variable.name, (site,))[1] > 0.3
    np.testing.assert_equal(now, positions(model, last, 0))
    assert score[0] == pytest.approx(oracle.score(now))


CLAUSES = """
    data V[9, 6]: int = choice([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11], 1)
    data S[9, 6] = choice([0, 1], 2)
    data w[9] = normal(0, 1, 3)
    data size[9]: int = choice([2, 4, 6], 4)
"""


@pytest.mark.parametrize(
    "terms",
    [
        "bit x[12] score w[c] * all(x[V[c, k]] != S[c, k] for k in range(6) if k < size[c]) for c "
        "require x[V[c, 0]] or not x[V[c, 1]] for c in range(3) require any(x) observe x[4] = 0",
        "spin x[12] score w[c] * any(x[V[c, k]] > S[c, k] - 1 for k in range(6)) for c if c != 2 "
        "require not all(x[V[c, k]] == 1 for k in range(5)) for c score -2 * (not (x[0] < 0 or x[1] > 0)) "
        "edge 0.3 on x over grid score 0.1 * sum(x[i] for i in range(5))**2",
    ],
)
def test_clauses(terms):
    plan = check_sweeps(CLAUSES + terms)
    assert "clause_scores(tile)" in emit_sampler(plan).source


@pytest.mark.parametrize(
    "text",
    [
        "bit x[6, 6] score -3 * (sum(x[i, j] for j) - 1)**2 for i score -(1 - sum(x[i, j] for i))**2 / 2 for j",
        "data w[3, 9] = normal(0, 1, 1) spin s[9] bit y[3] field 0.2 on s "
        "score -0.3 * (sum(w[m, i] * s[i] for i if i != m) + 2 * y[m] - s[m])**2 for m in range(3) if m != 1",
        "spin s[7] bit x[6] score 0.1 * (sum(s) - sum(x[i] * i for i) + 0.5)**2",
        "spin s[3, 4] periodic score -0.2 * sum(s[i, j + k] for i in range(3), k in range(5))**2 for j in range(2)",
    ],
)
def test_squares_of_short_sums_need_no_totals(text):
    assert "running_totals" not in emit_sampler(check_sweeps(text)).source


@pytest.mark.parametrize("model", [generated.local_model(3), generated.wide_model(1), generated.lattice_model(2)])
def test_plans_for_a_gpu(model, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    plan = check_sweeps(model, device="gpu")
    assert plan.device == ("cpu" if plan.layout.name == "native" else "gpu")


@pytest.mark.parametrize("shape", ["[6, 18] periodic", "[5, 17]", "[7, 16] periodic(0)"])
def test_lattices_whose_neighbours_are_rolled(shape):
    text = f"spin s{shape} score cos(i + 2 * j) * s[i, j] * s[i+1, j] for i, j"
    check_sweeps(f"{text} score 0.3 * s[i, j] * s[i, j+1] for i, j", "lattice", device="gpu")
