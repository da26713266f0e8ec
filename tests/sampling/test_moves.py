"""Each move that JAX makes leaves the exact distribution as it is."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import Oracle
from scipy.stats import chisquare

import isaxc
from isaxc.analysis.sampling.moves.jumps import MODES, mixture
from isaxc.analysis.sampling.policy import stronger
from isaxc.backend.sampling.emit import emit_sampler
from isaxc.kernels.common.variables import LADDERS
from isaxc.runtime.program import Program

FIELDS = "data h[6] = normal(0, 0.6, 1) "
TABLE = "data h[5, 3] = normal(0, 0.6, 1) var x[5] in range(3) field h on x "
GLASS = FIELDS + "data J[15] = normal(0, 0.6, 2) "
MODELS = {
    "ising": ("cluster moves", GLASS + "spin x[6] edge J on x over complete field h on x observe x[2] = 1"),
    "bits": ("cluster moves", GLASS + "bit x[6] edge 2 * J on x over complete field h on x"),
    "free ising": ("cluster moves", "spin x[2, 3] periodic edge 0.3 on x over grid"),
    "triangles": ("cluster moves", GLASS.replace("15", "6") + "spin x[4] edge J / 2 - 0.3 on x over complete"),
    "potts": ("cluster moves", TABLE + "potts 0.9 on x over grid observe x[4] = 2"),
    "clock": ("cluster moves", "var x[4] in range(4) periodic score 0.6 * cos(pi * (x[i] - x[i+1]) / 2) for i"),
    "flips": ("global flips", TABLE + "score 0.3 * x[t] * x[t+1] for t observe x[0] = 1 require x[2] != 0"),
    "jumps": ("mode jumps", TABLE + "score 0.3 * x[t] * x[t+1] for t observe x[0] = 1 require x[2] != 0"),
}


def program_with(move, text):
    """A program whose only move is this one."""
    plan = (
        isaxc.loads(text).compilations("infer", {"method": "cluster" if "cluster" in move else "sample"})[0]("cpu").plan
    )
    plan = stronger(plan, "") if move in ("global flips", "mode jumps") else plan
    plan = replace(plan, moves=tuple(each for each in plan.moves if each.name == move), tempering=False)
    emitted = emit_sampler(plan)
    if move == "mode jumps":  # between modes that are made up
        emitted.inputs.update(mixture(plan, {"x": np.random.default_rng(0).dirichlet([2] * 3, (MODES, 5))}))
    assert plan.move_names == [move]
    program = Program(emitted, plan)
    program.module.step = lambda key, state, tables, temperature: state
    return program


def states_of(text):
    """Every legal assignment's values, and its probability."""
    oracle = Oracle(text)
    states, shares = zip(*oracle.assignments(), strict=True)
    return np.array(oracle.variables["x"].values)[np.array([state["x"] for state in states])], np.array(shares)


def moved(program, start):
    def run(params, start):
        state = program.init(jax.random.key(0), params, len(start), {"x": start})
        return program.values(program.sweep(jax.random.key(1), state, params))["x"]

    with jax.enable_x64(True):
        return np.asarray(jax.jit(run)(program.params, start))


def numbers_of(values, states):
    rows = {state.tobytes(): k for k, state in enumerate(states.astype(np.int8))}
    return np.array([rows[row.tobytes()] for row in values.astype(np.int8)])


@pytest.mark.parametrize("name", MODELS)
def test_exact_samples_stay_exact(name):
    move, text = MODELS[name]
    states, shares = states_of(text)
    before = np.random.default_rng(0).choice(len(states), 40_000, p=shares)
    after = numbers_of(moved(program_with(move, text), states[before]), states)
    assert (after != before).mean() > 0.1
    assert chisquare(np.bincount(after, minlength=len(states)), shares * len(after)).pvalue > 1e-4


def log_ratios(program, start, force):
    """The log acceptance ratio of each proposal, when every one that is legal is taken."""
    ratios, module = [], program.module

    def accepted(word, gain, penalty, violations):
        ratio = gain - module.penalise(penalty, violations)
        taken = force & (ratio > -jnp.inf)
        jax.debug.callback(lambda ratio: ratios.append(np.ravel(ratio)), jnp.where(taken, ratio, 0), ordered=True)
        return taken

    module.accepted = accepted
    end = moved(program, start)
    jax.effects_barrier()
    return end, np.array(ratios)


def test_the_acceptance_ratios_of_flips_are_those_of_the_oracle():
    """Their proposals are symmetric, so this is detailed balance, with no noise."""
    move, text = MODELS["flips"]
    (states, shares), program = states_of(text), program_with(move, text)
    end, ratios = log_ratios(program, states, True)
    assert np.abs(ratios).max() > 0.1
    np.testing.assert_allclose(ratios.sum(axis=0), np.log(shares[numbers_of(end, states)] / shares), atol=1e-5)


def test_every_rung_samples_its_own_softened_model():
    """Single-site moves and swaps together, on a rule that is broken by degrees."""
    text = FIELDS + "bit x[6] field h on x edge 0.8 on x over grid require sum(x) == 2 require x[0] == x[5]"
    program = isaxc.loads(text).compile(method="tempering")
    betas, penalty = (program.defaults()[f"ladder.{part}"] for part in ("betas", "penalty"))

    def run(params):
        first = program.init(jax.random.key(0), params, 4000)
        state = jax.lax.fori_loop(0, 60, lambda k, state: program.sweep(jax.random.key(k + 1), state, params), first)
        return state[LADDERS]["temperature"].ravel(), program.unpack(state, program.inputs_for(params))["x"]

    temperatures, values = map(np.asarray, jax.jit(run)(program.params))
    states, shares = states_of(text.partition("require")[0])
    violations = np.abs(states.sum(axis=1) - 2) + (states[:, 0] != states[:, 5])
    for temperature, (beta, strict) in enumerate(zip(betas, penalty, strict=True)):
        weights = shares**beta * np.exp(-np.minimum(strict, 1e9) * violations)
        expected, seen = (
            4000 * weights / weights.sum(),
            np.bincount(numbers_of(values[temperatures == temperature], states), minlength=64),
        )
        assert (np.abs(seen - expected) <= 5 * np.sqrt(expected) + 2 * (expected > 0)).all()
