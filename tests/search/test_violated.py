"""A run that finds no legal assignment names the statements that its nearest one violates."""

import numpy as np
import pytest

import isaxc
from isaxc.runtime.violated import no_legal_assignment, violated_statements


def model_of(text, **bindings):
    return isaxc.loads(text, **bindings)._first[1]


def violated(text, x, **bindings):
    found = violated_statements(model_of(text, **bindings), {"x": x})
    return [(each.span.line, each.count, each.terms) for each in found]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("require x[i] != x[i + 1] for i", (2, 6)),
        ("require x[i] < 2 and x[i + 1] < 2 for i", (3, 6)),
        ("factor x[i] + x[i + 1] for i if i < 5", (1, 5)),
        ("require distinct(x)", (1, 1)),
        ("require sum(x) <= 5", (1, 1)),
        ("require sum(x) <= 6", None),
        ('require x matches "0* 1* 2*"', (1, 1)),
        ('require x matches "0* 1* 2* 1"', None),
        ("require sum(0.1 * x[i] for i) <= 0.6", None),
    ],
)
def test_each_kind_of_rule_is_counted(statement, expected):
    found = violated(f"var x[6] in range(3) periodic\n{statement}", [0, 0, 1, 2, 2, 1])
    assert found == ([(2, *expected)] if expected else [])


def test_rows_trains_and_externs_are_counted():
    x = [[0, 0, 1], [1, 0, 1], [1, 1, 0]]
    assert violated('bit x[3, 3]\nrequire x[i, :] matches "0* 1*" for i', x) == [(2, 2, 3)]
    train = isaxc.tt.counting_tt([0, 1], 3, 1)
    assert violated("bit x[3] data A: tt\nfactor A(x)", x[0], A=train) == []
    assert violated("bit x[3] data A: tt\nfactor A(x)", x[1], A=train) == [(2, 1, 1)]
    assert violated("bit x[3] extern f\nscore f(x)", x[1], f=lambda x: np.where(x[:, 0], -np.inf, 0)) == [(2, 1, 1)]


def test_the_error_points_at_the_first_violated_statement():
    model = model_of("bit x[4]\nrequire x[0] == 1\nrequire x[i] != x[i + 1] for i\nrequire sum(x) == 2")
    (found,) = no_legal_assignment(model, {"x": [1, 1, 1, 0]}, 40).diagnostics
    assert found.message.endswith("in 40 sweeps; the nearest still violates line 3 (2 of its 3 terms) and line 4")
    assert found.span.line == 3
    assert "time ran out" in str(no_legal_assignment(model, {"x": [1, 1, 1, 0]}, 0))


def test_an_anneal_names_what_it_could_not_satisfy():
    model = isaxc.loads("bit x[5] periodic\nrequire x[0] == 1\nrequire x[i] != x[i + 1] for i")
    with pytest.raises(isaxc.InferenceError, match=r"violates line 3 \(1 of its 5 terms\)"):
        model.optimize(sweeps=50)
