"""Many variables and statements make no longer a program than a few, and users see only what they declared."""

import random
from pathlib import Path

import jax
import numpy as np
import pytest
from oracle import Oracle

import isaxc
from isaxc.analysis.terms import gathering
from isaxc.kernels.common.variables import gather_values, scatter_values
from isaxc.runtime.sampling.checkpoints import regrouped
from isaxc.stored import resuming

DECLARATIONS = ("bit {}", "spin {}", "var {} in {{1, 2, 5}}", "bit {}")


def scalars(count, kinds=DECLARATIONS):
    draw = random.Random(0)
    lines = [kinds[k % len(kinds)].format(f"v{k}") for k in range(count)]
    pairs = [(k, draw.randrange(max(k - 8, 0), k)) for k in range(1, count) for _ in range(3)]
    return "\n".join(lines + [f"score {draw.uniform(-0.1, 0.1):.3f} * v{a} * v{b}" for a, b in pairs]) + "\n"


def sums(count, sites=12, longest=8):
    draw = random.Random(0)
    chosen = (draw.sample(range(sites), draw.randint(2, longest)) for _ in range(count))
    rules = (" + ".join(f"{draw.randint(1, 3)} * x[{k}]" for k in own) + f" <= {len(own) + 2}" for own in chosen)
    return f"bit x[{sites}]\nscore 0.5 * sum(x)\n" + "".join(f"require {rule}\n" for rule in rules)


def clauses(count, sites=12, longest=8):
    draw = random.Random(0)
    chosen = (draw.sample(range(sites), draw.randint(2, longest)) for _ in range(count))
    terms = (" or ".join(f"{draw.choice(['', 'not '])}x[{k}]" for k in own) for own in chosen)
    return f"bit x[{sites}]\n" + "".join(f"score {draw.random():.2f} * ({term})\n" for term in terms)


def ranges(count):
    draw = random.Random(0)
    ends = (sorted(draw.sample(range(11), 2)) for _ in range(count))
    return "bit x[10]\n" + "".join(f"score -0.1 * (sum(x[i] for i in range({a}, {b})) - 1) ** 2\n" for a, b in ends)


def lags(count):
    draw = random.Random(0)
    terms = (f"score {draw.uniform(-0.1, 0.1):.3f} * s[i] * s[i + {draw.randint(1, 4)}] for i\n" for _ in range(count))
    return "spin s[9] periodic\n" + "".join(terms)


def tables(count, sites=6):
    draw, lines = np.random.default_rng(0), [f"var x[{sites}] in range(3)"]
    for k in range(count):
        a, b = draw.choice(sites, 2, replace=False)
        lines += [f"data T{k}[3, 3] = {draw.uniform(0.5, 1, (3, 3)).round(2).tolist()}", f"factor T{k}[x[{a}], x[{b}]]"]
    return "\n".join(lines)


def uai(shapes):
    sizes = range(2, 2 + shapes)
    scopes = [(a, b) for a in range(shapes) for b in range(a)]
    entries = [np.random.default_rng(a * b).uniform(0, 1, sizes[a] * sizes[b]).round(1) for a, b in scopes]
    words = ["MARKOV", shapes, *sizes, len(scopes), *(word for scope in scopes for word in (2, *scope))]
    words += [word for table in entries for word in (len(table), *table)]
    Path("model.uai").write_text(" ".join(map(str, words)))
    return isaxc.load("model.uai"), scopes, entries


def compiled(model, task="infer", **options):
    return model.compilations(task, options)[0]("cpu")


def statements_in(compilation):
    """Of the program's functions. Lists of names do not count."""
    functions = compilation.emitted.text.partition("def score(")[2]
    return sum(not line.lstrip().startswith("#") for line in functions.splitlines())


@pytest.mark.parametrize("write", [lambda n: scalars(n, DECLARATIONS[:2]), sums, clauses, ranges, lags, tables])
def test_more_statements_make_no_longer_a_program(write):
    few, many = (compiled(isaxc.loads(write(count)), method="gibbs") for count in (50, 120))
    assert len(many.plan.terms) <= min(len(few.plan.terms) + 2, 16)
    assert statements_in(many) <= 1.1 * statements_in(few)


@pytest.mark.parametrize("write", [sums, clauses])
def test_long_sums_and_clauses_share_a_form_whatever_their_lengths(write, unoptimised):
    text = write(30, sites=40, longest=40)
    program, oracle = isaxc.loads(text).compile(method="gibbs"), Oracle(text)
    assert len(program.plan.terms) <= 13
    x = (np.random.default_rng(0).random((20, 40)) < np.linspace(0, 0.5, 20)[:, None]).astype(int)
    with jax.enable_x64(True):
        found = jax.jit(program.score)({"x": x}, program.params)
    np.testing.assert_allclose(found, [oracle.score({"x": row}) for row in x], rtol=1e-12)


@pytest.mark.parametrize("text", [sums(30, 9), clauses(30, 9), ranges(30), lags(30), tables(30, 5)])
def test_gathered_statements_agree_with_the_oracle(text, unoptimised, monkeypatch):
    monkeypatch.setattr(gathering, "FEWEST_ROLLED_SITES", 6)
    model, oracle = isaxc.loads(text), Oracle(text)
    assert len(compiled(model, method="exact").plan.terms) < 12
    result = model.infer(method="exact")
    assert result.log_z.value == pytest.approx(oracle.log_z, rel=1e-10)
    for name, truth in oracle.marginals.items():
        np.testing.assert_allclose(result.marginals[name], truth, atol=1e-10)


def test_gathered_tables_are_still_params(unoptimised):
    model, other = isaxc.loads(tables(30)), np.arange(1.0, 10).reshape(3, 3)
    program = model.compile(method="exact")
    with jax.enable_x64(True):
        found = program.log_z(program.params | {"T7": other})
    assert found == pytest.approx(Oracle(tables(30), T7=other).log_z, rel=1e-10)


def test_tables_of_many_shapes_are_scored_by_one_line(unoptimised):
    few = statements_in(compiled(uai(8)[0], method="gibbs"))
    model, scopes, entries = uai(12)
    assert statements_in(compiled(model, method="gibbs")) <= few
    program, x = model.compile(method="gibbs"), np.random.default_rng(0).integers(np.arange(2, 14), size=(200, 12))
    with jax.enable_x64(True):
        found = jax.jit(program.score)({"x": x}, program.params)
    weights = [table[x[:, a] * (b + 2) + x[:, b]] for (a, b), table in zip(scopes, entries, strict=True)]
    np.testing.assert_allclose(np.exp(found), np.prod(weights, axis=0), rtol=1e-12)


MIXED = (
    "domain Sky = {sun, rain}\nvar sky in Sky\nbit row[2]\n"
    + scalars(11, ("bit {}", "spin {}"))
    + "score 0.7 * (sky == rain) * v0 + row[1] * v2\nobserve v3 = -1\n"
)


def test_results_have_the_declared_variables(unoptimised):
    text = MIXED.replace("bit row[2]", "bit row[1]").replace("row[1] * v2", "row[0] * v2")
    model, oracle = isaxc.loads(text), Oracle(text + "observe v4 = 1")
    assert len(compiled(model).model.variables) == 3
    result = model.infer(observe={"v4": 1}, draws=5)
    assert list(result.variables) == list(result.marginals) == list(result.draws) == list(oracle.marginals)
    assert result.variables["sky"].domain.members == ("sun", "rain")
    assert result.draws["v3"].tolist() == [[-1] * 5]
    for name, truth in oracle.marginals.items():
        np.testing.assert_allclose(result.marginals[name], truth, atol=1e-10, strict=True)
    best = model.optimize(observe={"v4": 1}).best
    assert oracle.score({name: np.maximum(value, 0) for name, value in best.state.items()}) == oracle.best_score
    assert "sky: 1 site in Sky" in model.check()


def test_reports_read_gathered_variables(unoptimised):
    text = scalars(12, ["bit {}"]).partition("score")[0] + "score v1 * v7\nreport c = expect(v1 * v7) - expect(v1)"
    assert isaxc.loads(text).infer().reports["c"].value == pytest.approx(-1 / (3 + np.e))


def test_programs_take_and_give_the_declared_variables(unoptimised):
    model, oracle, key = isaxc.loads(MIXED), Oracle(MIXED), jax.random.key(0)
    program, exact = model.compile(method="gibbs"), model.compile(method="exact")

    @jax.jit
    def run(params):
        state = program.init(key, params, 8, values={"v1": -1, "v2": np.arange(8) % 2})
        values = program.values(state)
        return values, program.values(program.blocks["v5"](key, state, params)), program.score(values, params)

    with jax.enable_x64(True):
        values, moved, scores = jax.device_get(run(program.params))
        answers = exact.main(draws=2)[0]
        assert exact.best(exact.params)["v3"] == -1
    assert values.keys() == oracle.variables.keys()
    assert (values["v1"].tolist(), values["v2"].tolist()) == ([-1] * 8, [0, 1] * 4)
    assert [name for name in values if (values[name] != moved[name]).any()] == ["v5"]
    assert "v5.0" in program.blocks
    assert "v3.0" not in program.blocks
    for chain, score in enumerate(scores):
        assert score == pytest.approx(oracle.score({name: np.maximum(own[chain], 0) for name, own in values.items()}))
    assert (answers["marginals of v3"].tolist(), answers["draws of v3"].tolist()) == ([1, 0], [-1, -1])


def test_a_checkpoint_holds_the_declared_variables(run_cli, monkeypatch, unoptimised):
    Path("model.isx").write_text(scalars(12, ["bit {}", "var {} in range(3)"]).partition("score")[0] + "score v0 * v1")
    flags = ["model.isx", "--method", "gibbs", "--chains", "2", "--thin", "1", "--draws", "2"]
    run_cli(*flags, "--sweeps", "20", "--warmup", "4", "-o", "first")
    run_cli(*flags, "--sweeps", "20", "--resume", "first", "-o", "more")
    run_cli(*flags, "--sweeps", "40", "--warmup", "4", "-o", "whole")
    more, whole = isaxc.read("more"), isaxc.read("whole")
    np.testing.assert_equal((more.marginals, more.final), (whole.marginals, whole.final))
    shard = resuming.load(Path("first/checkpoint-0.npz"))["shards"][0]
    (record,) = shard["log"]["records"]
    assert shard["codes"].keys() == record["counts"].keys() == record["draws"][0].keys() == whole.variables.keys()
    assert record["counts"]["v1"].shape == (2, len(record["draws"][0]["v1"]))


def test_sightings_of_modes_are_stored_by_declared_variable():

    gathered, shares = {"ab": ("a", "b")}, np.arange(24.0).reshape(3, 2, 4)
    modes = [{"states": {"ab": np.eye(3, 2), "x": np.ones((3, 1, 2))}, "marginals": {"ab": shares, "x": shares}}]
    saved = {"shards": [], "controls": {"missed": [], "modes": modes}}
    stored = regrouped(saved, lambda arrays: scatter_values(gathered, arrays))
    expected = {"a": shares[:, :1], "b": shares[:, 1:], "x": shares}
    np.testing.assert_equal(stored["controls"]["modes"][0]["marginals"], expected)
    np.testing.assert_equal(regrouped(stored, lambda arrays: gather_values(gathered, arrays)), saved)


def test_a_search_starts_and_resumes_from_declared_variables(run_cli, unoptimised):
    Path("model.isx").write_text(scalars(14, ["spin {}"]))
    flags = ["optimize", "model.isx", "--method", "anneal", "--sweeps", "20"]
    assert run_cli(*flags, "--init", "v2=1", "-o", "first")[0] == 0
    assert run_cli(*flags, "--resume", "first", "-o", "more")[0] == 0
    first, more = isaxc.read("first").best, isaxc.read("more").best
    assert more.objective >= first.objective
    positions = {name: np.maximum(value, 0) for name, value in more.state.items()}
    assert Oracle(scalars(14, ["spin {}"])).score(positions) == pytest.approx(more.objective)


def test_an_error_names_the_declared_variable_and_its_statements():
    rules = "".join(f"require v{k} == 1\n" for k in range(14))
    text = "".join(f"bit v{k}\n" for k in range(14)) + rules + "observe v9 = 0\n"
    with pytest.raises(isaxc.ModelError, match="`v9` has no value left") as raised:
        isaxc.loads(text).infer()
    assert [each.span.line for each in raised.value.diagnostics] == [29, 24]
