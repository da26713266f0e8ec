"""Redraws of patches: the pair model behind them, their balance, and whole runs on a picture."""

from dataclasses import replace
from threading import Event

import jax
import numpy as np
import pytest
from scipy.linalg import convolution_matrix
from scipy.stats import chisquare
from test_moves import moved, numbers_of, states_of

import isaxc
from isaxc.analysis.native.pairwise import pairs_and_squares
from isaxc.analysis.native.shortening import CORRELATION, shortened
from isaxc.analysis.sampling.moves.patches import PatchRedraws, Shape, cumulative_odds, odds_of_slow_sites
from isaxc.analysis.sampling.policy import stronger
from isaxc.backend.sampling.emit import emit_sampler
from isaxc.compilation import Watch
from isaxc.runtime.program import Program
from isaxc.runtime.sampling.ensemble import Ensemble
from isaxc.runtime.sampling.modes import anneal_trapped

PICTURE = "data U[H, W, K] var x[H, W] in range(K) field U on x potts 1.5 on x over grid"
SMALL_PICTURE = """
data U[2, 3, 3] = normal(0, 0.5, 1)  data T[3, 3] = normal(0, 0.4, 2)  var x[2, 3] in range(3)
field U on x  potts 0.7 on x over grid  score T[x[i, j], x[i+1, j+1]] for i, j
observe x[1, 2] = 1  require x[0, 0] != 2
"""
SECTION = """
param traces = {}  param depth = {}
data y[traces, depth] = normal(0, 0.3, 1)  data w[3] = [0.5, 1, -0.6]  data z[3] = [1.5, 1, 0.6]
var x[traces, depth] in range(3)
potts 0.5 on x over grid
let r[i, t] = {} for i, t
let s[i, t] = sum(w[k] * r[i, t + 1 - k] for k in range(3) if 0 <= t + 1 - k < depth - 1)
    for i in range(traces), t in range(depth)
score -0.4 * (y[i, t] - s[i, t])**2 for i, t
"""
LOG_RATIO = "log(z[x[i, t+1]] / z[x[i, t]])"
CONTRAST = "2 * (z[x[i, t+1]] - z[x[i, t]]) / (z[x[i, t+1]] + z[x[i, t]])"


def plan_of(text, **data):
    return isaxc.loads(text, **data).compilations("infer", {"method": "sample"})[0]("cpu").plan


def scores_under(pairs, states):
    x, links, size = states.reshape(len(states), -1).astype(int), pairs.links, pairs.fields.shape[1]
    tables = links.tables[links.starts + size * x[:, links.own] + x[:, links.other]]
    return pairs.fields[np.arange(x.shape[1]), x].sum(axis=1) + tables @ links.weights / 2


@pytest.mark.parametrize(("item", "is_exact"), [(LOG_RATIO, True), (CONTRAST, False)])
def test_squares_are_multiplied_out(item, is_exact):
    plan = plan_of(text := SECTION.format(1, 5, item))
    (states, shares), (local, squares) = states_of(text), pairs_and_squares(plan.model, plan.terms)
    spread = np.ptp(scores_under(local.with_squares(squares), states) - np.log(shares))
    assert squares.is_exact == is_exact == (spread < 1e-10)
    assert spread < 0.2


def test_a_shortened_model_keeps_the_means_and_the_near_covariances():
    y, z, lags = np.random.default_rng(0).normal(size=12), np.log([1.5, 1, 0.6]), abs(np.c_[:12] - np.r_[:12])
    text = SECTION.format(1, 12, LOG_RATIO).replace(" = normal(0, 0.3, 1)", "").replace("potts 0.5 on x over grid", "")
    plan, z = plan_of(text, y=y[None]), z - z.mean()
    short = shortened(*pairs_and_squares(plan.model, plan.terms), 1, 2)
    slopes, curvatures = np.linalg.lstsq(np.c_[z, z**2 / 2], short.fields.T)[0]
    couplings, links = np.diag(curvatures), short.links
    couplings[links.own, links.other] = links.weights * links.tables[links.starts] / z[0] ** 2
    design = convolution_matrix([0.5, 1, -0.6], 12, "same")[:, :-1] @ np.diff(np.eye(12), axis=0)
    prior = np.linalg.inv(z.var() * CORRELATION**lags)
    wanted, found = np.linalg.inv(prior + 0.8 * design.T @ design), np.linalg.inv(prior - couplings)
    assert not couplings[lags > 2].any()
    np.testing.assert_allclose(found[lags <= 2], wanted[lags <= 2], atol=1e-9)
    np.testing.assert_allclose(found @ slopes, wanted @ (0.8 * y @ design), atol=1e-9)


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        (SMALL_PICTURE, [Shape(1, 3, 0, 2, 3), Shape(0, 2, 1, 2, 2), Shape(0, 2, 1, 3, 1)]),
        (SECTION.format(2, 3, CONTRAST), [Shape(1, 3, 0, 2, 1), Shape(1, 3, 1, 1, 2), Shape(1, 2, 0, 2, 1)]),
    ],
    ids=["whole", "line by line"],
)
def test_exact_samples_stay_exact(text, shapes, monkeypatch, unoptimised):
    """The patches are aimed unevenly, and some have too short a memory for their links."""
    plan, (states, shares), random = plan_of(text), states_of(text), np.random.default_rng(0)
    local, squares = pairs_and_squares(plan.model, plan.terms)
    pairs, guide = (local.with_squares(squares), shortened(local, squares, 1, 1)) if squares else (local, None)
    assert bool(guide) == bool(squares)
    monkeypatch.setattr("isaxc.analysis.sampling.moves.patches.PICTURE_BUDGET", 400)
    monkeypatch.setattr("isaxc.analysis.sampling.moves.patches.SMALL_PICTURE", 0)
    monkeypatch.setattr("isaxc.analysis.sampling.moves.patches.SECTION_BUDGET", 600)
    plan = replace(plan, moves=(PatchRedraws(pairs, tuple(shapes), not squares, guide),))
    emitted = emit_sampler(plan)
    emitted.inputs["patches.aims"] = cumulative_odds(random.exponential(size=pairs.fields.shape))
    program = Program(emitted, plan)
    program.module.step = lambda key, state, tables, temperature: state
    before = random.choice(len(states), 100_000, p=shares)
    after = numbers_of(moved(program, states[before]), states)
    assert (after != before).mean() > 0.3
    is_rare, counts = shares < 1e-4, np.bincount(after, minlength=len(states))
    seen, expected = (np.append(own[~is_rare], own[is_rare].sum()) for own in (counts, shares * len(after)))
    assert chisquare(seen, expected).pvalue > 1e-3


def test_only_models_with_data_get_patches():
    data = np.random.default_rng(0).normal(size=(40, 40, 2))
    patched = stronger(plan_of(PICTURE, U=data), "")
    assert patched.move_names == ["patch redraws"]
    assert stronger(patched, "").move_names == ["cluster moves", "global flips"]
    assert stronger(plan_of(PICTURE, U=data), "", may_patch=False).move_names == ["cluster moves", "global flips"]
    assert "patch redraws" not in stronger(plan_of(PICTURE, U=0 * data + [0, 0.1]), "").move_names
    blurred = SECTION.format(20, 40, LOG_RATIO).replace("w[3] = [0.5, 1, -0.6]", "w[15] = normal(0, 1, 2)")
    assert "patch redraws" in isaxc.loads(blurred.replace("k in range(3)", "k in range(15)")).check()


def test_patches_are_aimed_at_the_slow_sites():
    shares, errors = np.full((100, 3), [0.5, 0.0, 0.5]), np.full((100, 3), [0.01, 0, 0.01])
    errors[7] *= 10
    odds = odds_of_slow_sites(shares, errors, None)
    assert odds.min() > 0 and odds[7, [0, 2]].sum() > 0.8


def test_an_island_that_traps_single_sites_gets_its_exact_marginals():
    """The data lift a block of 7 x 9 by about what its border costs, and single flips seldom cross between the two."""
    lift = np.full((11, 160), -1.5)
    lift[2:9, 15:24] = 0.95
    data = np.stack([0 * lift, lift], axis=-1)
    model = isaxc.loads(PICTURE.replace("1.5", "2"), U=data)
    exact, found = model.infer(method="exact"), model.infer(method="sample", time_limit=600)
    assert 0.1 < exact.marginals["x"][5, 19, 1] < 0.9
    assert found.converged and "patch redraws" in found.notes[0] and len(found.notes) == 1
    assert (abs(found.marginals["x"] - exact.marginals["x"]) < 6 * found.marginal_errors["x"]).all()


def test_only_chains_far_above_the_best_are_annealed(unoptimised):
    """The bonds keep a chain at either value. Only in the first model is one of those far less likely."""
    for field, is_trapped in ((0.25, True), (0.001, False)):
        model = isaxc.loads("param h spin s[12, 12] periodic edge 1.5 on s over grid field h on s", h=field)
        compilation = model.compilations("infer", {"method": "gibbs", "chains": 4})[0]("cpu")
        with jax.enable_x64(True):
            ensemble = Ensemble(compilation, [1.0], (0, 0), Watch(Event(), lambda *_: None))
            ensemble.start()
            ensemble.place({"s": np.reshape([1, -1, 1, -1], (4, 1, 1)) * np.ones((12, 12), np.int8)})
            ensemble.run(this := ensemble.new_round(0, 320, 1), np.inf)
            assert anneal_trapped(ensemble, this) == is_trapped
            signs = np.sign(ensemble.states()["s"].mean(axis=(1, 2)))
        assert signs.tolist() == ([1, 1, 1, 1] if is_trapped else [1, -1, 1, -1])
