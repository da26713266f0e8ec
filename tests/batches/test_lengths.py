"""Lines of unequal length under patterns and counts, in batches and in embedded programs, against the oracle."""

import jax
import numpy as np
import pytest
from oracle import Oracle
from scipy.stats import chisquare

import isaxc

pytestmark = pytest.mark.usefixtures("unoptimised")

RANDOM = np.random.default_rng(0)
TAGGER = """
domain Tag = {O, B, I}
data em[T, Tag]
data tr[Tag, Tag] = [[0.3, -0.2, 0.1], [-0.5, 0.2, 0.9], [0.4, 0.1, -0.3]]
var y[T] in Tag
score em[t, y[t]] for t
score tr[y[t], y[t+1]] for t
"""
RULES = {
    'require y matches "(O | B I*)*"': "Markov",
    'require not y matches ".* B I I" require count(y[t] != y[t+1] for t) <= 1': "Markov",
    'require y matches "(O | B I I?)*" require count(y[t] == O for t) >= T / 2': "Diagram",
}
SENTENCES = [RANDOM.normal(size=(n, 3)).round(2) for n in (6, 3, 1, 4, 2, 2, 4, 3)]


def oracles(rules, **bound):
    return [Oracle(TAGGER + rules, em=em, **bound) for em in SENTENCES]


@pytest.mark.parametrize("rules", RULES)
def test_rules_share_one_contraction(rules):
    model, examples = isaxc.loads(TAGGER + rules), {"em": SENTENCES}
    ((_, stack),) = model.compilations("infer", {"examples": examples})[0]("cpu").jobs
    assert stack.plan.schedule.kernel == RULES[rules]
    found, best = model.infer(examples=examples, draws=2000), model.optimize(examples=examples).best
    for k, (oracle, length) in enumerate(zip(oracles(rules), map(len, SENTENCES), strict=True)):
        assert (found.log_z.value[k], best.objective[k]) == pytest.approx((oracle.log_z, oracle.best_score))
        assert oracle.score({"y": best.state["y"][k, :length]}) == pytest.approx(oracle.best_score)
        np.testing.assert_allclose(found.marginals["y"][k, :length], oracle.marginals["y"], atol=1e-12)
        draws, (states, shares) = found.draws["y"][k, 0], zip(*oracle.assignments(), strict=True)
        seen = [(draws[:, :length] == state["y"]).all(axis=1).sum() for state in states]
        assert sum(seen) == 2000 and (draws[:, length:] == -1).all()
        assert len(seen) == 1 or chisquare(seen, 2000 * np.array(shares)).pvalue > 1e-5


@pytest.mark.parametrize("rules", list(RULES)[1:])
def test_an_embedded_program_takes_lengths(rules):
    program = isaxc.loads(TAGGER + rules, em=np.zeros((6, 3))).compile(length="T")
    lengths, truths = np.array([*map(len, SENTENCES), 7]), oracles(rules)
    padded, tags = np.full((9, 6, 3), 7.0), np.full((9, 6), -1)
    for k, (em, oracle) in enumerate(zip(SENTENCES, truths, strict=False)):
        padded[k, : len(em)], tags[k, : len(em)] = em, next(iter(oracle.assignments()))[0]["y"]

    def answers(em, length, y):
        params = program.params | {"em": em, "T": length}
        log_z, slopes = jax.value_and_grad(lambda own: jax.jit(program.log_z)(params | own))(
            {"em": em, "tr": params["tr"]}
        )
        return log_z, slopes, program.score({"y": y[None]}, params)[0]

    with jax.enable_x64(True):
        log_z, slopes, scores = jax.tree.map(np.asarray, jax.jit(jax.vmap(answers))(padded, lengths, tags))
    nudged = oracles(rules, tr=program.params["tr"] + 1e-6 * (np.arange(9).reshape(3, 3) == 5))
    for k, (oracle, length) in enumerate(zip(truths, lengths, strict=False)):
        assert (log_z[k], scores[k]) == pytest.approx((oracle.log_z, oracle.score({"y": tags[k, :length]})))
        np.testing.assert_allclose(
            slopes["em"][k], np.pad(oracle.marginals["y"], ((0, 6 - length), (0, 0))), atol=1e-12
        )
        assert slopes["tr"][k, 1, 2] == pytest.approx((nudged[k].log_z - oracle.log_z) / 1e-6, abs=1e-5)
    assert np.isnan(log_z[-1])


def test_a_parameter_can_be_the_length():
    program = isaxc.loads("param n = 9 spin s[n] edge 0.7 on s over grid").compile(length="n")
    with jax.enable_x64(True):
        assert jax.jit(program.log_z)({"n": 4}) == pytest.approx(np.log(2) + 3 * np.log(2 * np.cosh(0.7)))


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [("score s[t] for t in range(n // 2)", "n", "cannot serve every value"), ("field 1 on s", "m", "not an axis")],
)
def test_a_length_that_cannot_vary_is_refused(text, name, message):
    with pytest.raises(isaxc.UsageError, match=message):
        isaxc.loads(f"param n = 9 spin s[n] {text}").compile(length=name)


def test_a_fit_under_a_pattern_matches_the_expected_counts():
    rules = 'require y matches "(O | B I I?)*"'
    tags = [list(oracle.assignments())[-1][0]["y"] for oracle in oracles(rules)]
    model = isaxc.loads(TAGGER.replace("data tr", "learn tr") + rules)
    learned = model.fit(examples={"em": SENTENCES, "y": tags}, l2=0.1).learned["tr"]

    def objective(tr):
        logs = [oracle.score({"y": y}) - oracle.log_z for oracle, y in zip(oracles(rules, tr=tr), tags, strict=True)]
        return np.mean(logs) - 0.05 * (tr**2).sum()

    step = 1e-4 * RANDOM.normal(size=(3, 3))
    assert abs(objective(learned + step) - objective(learned - step)) < 1e-9


def test_a_sampler_sees_each_pattern_at_its_own_length():
    model = isaxc.loads(TAGGER + next(iter(RULES)))
    ((batch, _),) = model.compilations("infer", {"examples": {"em": SENTENCES}, "method": "gibbs"})[0]("cpu").jobs
    assert "1 automaton line" in str(model.check(examples={"em": SENTENCES[1:]}, method="gibbs"))
    assert sorted(map(len, batch.by_length())) == [1, 1, 2, 2, 2]
