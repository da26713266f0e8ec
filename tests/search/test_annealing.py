"""`method=anneal` against enumeration, planted answers and closed forms."""

import itertools
import subprocess
import sys
from pathlib import Path
from threading import Event

import generated
import networkx as nx
import numpy as np
import pytest
from oracle import Oracle
from scipy.sparse import csr_array

import isaxc
from isaxc.analysis.search.plan import QuadraticPlan
from isaxc.compilation import Listener
from isaxc.diagnostics import UsageError
from isaxc.runtime.search.crossover import Crossover
from isaxc.runtime.search.native import MOST_COMPILING
from isaxc.runtime.search.search import Search

SHARED = Path(__file__).parents[3] / "shared"
GLASS = (
    "param scale = 1 data E[m, 2]: int data J[m] data h[n] spin s[n] edge scale * J on s over E field scale * h on s"
)


def glass(sites, edges, seed, **more):
    random = np.random.default_rng(seed)
    data = {"E": np.array(nx.gnm_random_graph(sites, edges, seed).edges), "J": random.normal(size=edges)}
    return isaxc.loads(GLASS, **(data | {"h": random.normal(size=sites) * (random.random(sites) < 0.3)} | more))


def compilation(model, **options):
    return model.compilations("optimize", {"method": "anneal"} | options)[0]("cpu")


@pytest.mark.usefixtures("unoptimised")
@pytest.mark.parametrize(
    ("kind", "seed"),
    list(itertools.product([generated.local_model, generated.wide_model, generated.constrained_model], range(3))),
)
def test_generated_models_reach_the_optimum(kind, seed):
    model = isaxc.loads(text := kind(seed))
    found, oracle = model.optimize(method="anneal", sweeps=200, chains=16), Oracle(text)
    positions = {
        n: np.argmax(a[..., None] == found.variables[n].domain.numbers, -1) for n, a in found.best.state.items()
    }
    assert found.best.objective == pytest.approx(oracle.score(positions), abs=1e-9)
    assert found.best.objective == pytest.approx(model.optimize(method="exact").best.objective, abs=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_removing_sites_keeps_the_best_score_of_every_core(seed):
    random, edges = np.random.default_rng(seed), np.array(nx.gnm_random_graph(15, 30 + 3 * seed, seed).edges)
    couplings, fields = random.integers(-3, 4, len(edges)), random.normal(size=15) * (random.random(15) < 0.4)
    text = "data E[m, 2]: int data J[m] data h[15] bit x[15] edge J on x over E field h on x observe x[3] = 0"
    form = compilation(isaxc.loads(text, E=edges, J=couplings, h=fields)).plan.sweeps.form
    bits = np.array([row for row in itertools.product((0, 1), repeat=15) if not row[3]])
    scores = bits[:, edges].prod(axis=2) @ couplings + bits @ fields
    cores, kinds = np.unique(np.c_[2 * bits - 1, np.ones(len(bits))][:, form.core], axis=0, return_inverse=True)
    best = np.full(len(cores), -np.inf)
    np.maximum.at(best, kinds, scores)
    assert form.removed
    assert np.ptp(best - ((cores @ form.couplings) * cores).sum(axis=1) / 2) < 1e-12


def test_a_graph_that_reduces_to_nothing_is_proved():
    found = glass(60, 50, 0).optimize(method="anneal")
    assert found.best.optimal
    assert found.best.objective == pytest.approx(glass(60, 50, 0).optimize(method="exact").best.objective)


def test_crossover_takes_each_region_from_the_better_side():
    ring = csr_array(nx.to_numpy_array(nx.cycle_graph(12)))
    first, second = np.ones((2, 12), np.int8)
    first[1:4], second[6:9] = -1, -1
    assert (Crossover(ring)(first, second) == 1).all()


@pytest.mark.parametrize("more", ["", "score scale * s[0] * s[1] * s[2]"])
def test_scale_changes_nothing_and_the_answer_is_a_local_optimum(more):
    data = glass(300, 1200, 1).bindings
    models = [isaxc.loads(f"{GLASS} {more}", **data, scale=scale) for scale in (1, 2**20)]
    small, large = (model.optimize(sweeps=12, chains=4) for model in models)
    assert isinstance(compilation(models[0]).plan.sweeps, QuadraticPlan) != bool(more)
    np.testing.assert_equal(small.best.state, large.best.state)

    def score(s):
        return s[..., data["E"]].prod(axis=-1) @ data["J"] + s @ data["h"] + bool(more) * s[..., :3].prod(axis=-1)

    spins = small.best.state["s"]
    assert small.best.objective == pytest.approx(score(spins), abs=1e-9)
    assert score(spins * (1 - 2 * np.eye(300))).max() <= small.best.objective
    assert score(small.final["s"]).max() == pytest.approx(small.best.objective)
    assert small.trace["objective"][-1] == small.best.objective
    assert small.sampling["sweeps"] == 12


def test_a_small_field_counts_beside_a_large_penalty():
    worth = np.random.default_rng(0).permutation(12) * 1e-3
    text = "data w[12] bit x[12] field w + 1e7 on x edge -2e7 on x over complete"
    assert isaxc.loads(text, w=worth).optimize(sweeps=300).best.state["x"].tolist() == (worth == worth.max()).tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"schedule": "linear(0, 4)", "sweeps": 300},
        {"schedule": "geometric(0.2, 5)", "sweeps": 300},
        {"schedule": np.linspace(0.1, 4, 300)},
        {"schedule": lambda sweep: sweep / 75, "sweeps": 300},
    ],
)
def test_every_form_of_schedule(options):
    found = glass(20, 90, 2).optimize(**options)
    assert (found.method, found.sampling["sweeps"]) == ("anneal", 300)
    assert found.best.objective == pytest.approx(glass(20, 90, 2).optimize(method="exact").best.objective)


def test_a_function_hears_each_sweep_and_a_bad_schedule_is_refused():
    heard = []
    glass(20, 90, 2).optimize(schedule=lambda sweep: heard.append(sweep) or 1, sweeps=9)
    assert sorted(set(heard)) == list(range(9))
    for options in ({"schedule": lambda sweep: -1, "sweeps": 5}, {"schedule": [1, 2], "sweeps": 3}):
        with pytest.raises(UsageError, match="schedule"):
            glass(20, 90, 2).optimize(**options)


def test_a_given_start_is_never_lost():
    text = "data g[40] = choice([0, 1], 1) bit x[40] score 5 * all(x[i] == g[i] for i) field -0.1 on x"
    needle = np.random.default_rng(1).choice([0, 1], 40)
    assert isaxc.loads(text).optimize(sweeps=20, init={"x": needle}).best.state["x"].tolist() == needle.tolist()


def test_rules_hold_and_a_satisfied_puzzle_is_proved():
    queens = """var q[12] in range(12)
        require distinct(q[i] for i)
        require abs(q[i] - q[j]) != j - i for i in range(12), j in range(i + 1, 12)"""
    best = isaxc.loads(queens).optimize(method="anneal", time_limit=200).best
    rows = best.state["q"]
    assert best.optimal
    assert [len(set(rows + slope * np.arange(12))) for slope in (-1, 0, 1)] == [12] * 3


def test_no_legal_assignment_is_a_refusal():
    with pytest.raises(isaxc.InferenceError, match="no legal assignment"):
        isaxc.loads("bit x[5] periodic require x[i] != x[i + 1] for i").optimize(sweeps=20)


def test_an_extern_and_a_pattern():
    target = np.array([2, 0, 1, 1, 2, 0])
    text = 'extern fit var f[6] in range(3) score fit(f) require f matches "[^0] .* [^0]"'
    model = isaxc.loads(text, fit=lambda f: -np.abs(f - target).sum(axis=1))
    assert model.optimize(sweeps=20, chains=4).best.state["f"].tolist() == [2, 0, 1, 1, 2, 1]


def test_an_undefined_score_is_an_error():
    with pytest.raises(isaxc.ModelError, match="NaN"):
        isaxc.loads("extern f bit x[4] score f(x)", f=lambda x: np.where(x[:, 0], np.nan, 0)).optimize(sweeps=5)


def test_an_interrupt_keeps_the_best_that_was_shown():
    stop, shown, listener = Event(), [], Listener()

    def progressed(point, share, text):
        shown.append(text)
        if len(shown) > 20:
            stop.set()

    listener.progressed = progressed
    (result,) = Search([compilation(glass(300, 1200, 1), time_limit=1000)], 0, listener, stop).run()
    assert "interrupted" in result.notes[0]
    assert result.best.objective >= float(shown[20].removeprefix("best ")) - 1e-5


@pytest.mark.parametrize("more", ["", "require s[0, 0] != s[0, 1]"])
def test_the_program_runs_alone(more, tmp_path):
    (tmp_path / "m.isx").write_text(f"spin s[6, 6] periodic edge -1 on s over grid {more} run optimize(method=anneal)")
    subprocess.run([sys.executable, "-m", "isaxc", "emit", tmp_path / "m.isx", "-o", tmp_path / "out"], check=True)
    printed = subprocess.check_output([sys.executable, tmp_path / "out" / "program.py"], text=True)
    assert printed.startswith("score = 72.0\n")


@pytest.mark.skipif(not (SHARED / "data").is_dir(), reason="needs the public files")
@pytest.mark.parametrize(
    ("name", "keywords", "published"),
    [
        ("gset/G1.txt", {"format": "gset"}, 11624),
        ("qubo/bqp250_1.qubo", {"maximize": True}, 45607),
        ("cnf/uf250-01.cnf", {}, 0),
    ],
)
def test_published_optima(name, keywords, published):
    assert isaxc.load(SHARED / "data" / name, **keywords).optimize(sweeps=3000).best.objective == published


def test_a_tour_of_a_circle_follows_it():
    angles = 2 * np.pi * np.random.default_rng(0).permutation(24) / 24
    text = "data D[n, n] var x[n] in range(n) periodic require distinct(x) score -D[x[t], x[t + 1]] for t"
    model = isaxc.loads(text, D=np.abs(np.exp(1j * angles)[:, None] - np.exp(1j * angles)))
    assert model.optimize(sweeps=30, chains=8).best.objective == pytest.approx(-48 * np.sin(np.pi / 24))


@pytest.mark.parametrize(("warmup", "most"), [(None, 10), (0, 0), (7, 7)])
def test_the_probe_is_the_warmup(warmup, most):
    model = isaxc.loads("data J[12, 12, 2] = normal(0, 1, 1) spin s[12, 12] periodic edge J on s over grid")
    result = model.optimize(method="anneal", chains=3, sweeps=40, warmup=warmup)
    assert result.sampling == {"chains": 3, "sweeps": 40, "warmup": most}
    assert result.updates == 3 * (40 + most) * 144
    energy, sweep = result.trace["energy"], result.trace["sweep"]
    assert energy.shape == (3, len(sweep)) and sweep[-1] == 40 + most
    assert -result.best.objective - 1e-6 <= energy.min() <= energy[:, -1].max() < energy[:, 0].min()


def test_a_schedule_from_a_file(tmp_path):
    np.save(file := tmp_path / "betas.npy", betas := np.linspace(0.1, 3, 25))
    model = isaxc.loads("data J[8, 8, 2] = normal(0, 1, 1) spin s[8, 8] periodic edge J on s over grid")
    listed, read = (model.optimize(method="anneal", schedule=each, chains=2) for each in (betas, str(file)))
    np.testing.assert_array_equal(read.trace["energy"][:, -1], listed.trace["energy"][:, -1])
    assert read.sampling["sweeps"] == 25


def test_rounded_couplings_do_not_end_a_search_early():
    """Only the ceiling of 0 would be a proof, and no split of these numbers reaches it."""
    model = isaxc.loads("data a[100] = uniform(0, 1, 0) spin s[100] score -sum(a[i] * s[i] for i)**2")
    result = model.optimize(time_limit=0.5)
    assert not result.best.optimal and result.seconds["run"] >= 0.5 * (1 - MOST_COMPILING)
