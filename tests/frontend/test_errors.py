"""Bad models beside their messages, and the lints.

To add a case to bad_models/, write the model with nothing under its dashes, run this file as a script,
and read what it filled in.
"""

import re
from pathlib import Path

import pytest

import isaxc
from isaxc.diagnostics import MOST_ERRORS
from isaxc.frontend.syntax.errors import STATEMENT_FORMS

FILES = sorted(Path(__file__).with_name("bad_models").glob("*.txt"))
BETWEEN_CASES, BEFORE_MESSAGE = "\n" + "=" * 40 + "\n", "-" * 10 + "\n"


def cases(path):
    return [case.split(BEFORE_MESSAGE) for case in path.read_text("utf-8").split(BETWEEN_CASES)]


def diagnostics(text):
    """What `isaxc check` would say: the errors or, if there are none, the lints."""
    try:
        model = isaxc.loads(text)
        model.compilations(model.file.task, {})[0]("cpu")
    except isaxc.ModelError as error:
        return error.diagnostics
    return model.warnings


def rendered(found):
    return "".join(f"{diagnostic}\n" for diagnostic in found)


@pytest.mark.parametrize(
    ("text", "message", "severity"),
    [
        pytest.param(*case, "warning" if path.stem == "lints" else "error", id=f"{path.stem}-{k}")
        for path in FILES
        for k, case in enumerate(cases(path), 1)
    ],
)
def test_message(text, message, severity):
    found = diagnostics(text)
    assert rendered(found) == message
    assert found[0].severity == severity
    assert all(each.span and (each.hint or each.severity == "note") for each in found)


@pytest.mark.parametrize(
    "before",
    [
        *STATEMENT_FORMS.values(),
        "param n",
        "spin s",
        "data y[n]: int",
        "automaton A(start=0, accept=ok, table=delta)",
        "edge 1 on s[0], s[1],",
        "score s[i] for i if w[i]",
        "require f matches A",
    ],
)
@pytest.mark.parametrize(
    ("line", "meant"), [("feild 0.1 on s", "field"), ("Score -s[0]", "score"), ("rnu infer()", "run")]
)
def test_a_misspelt_keyword_is_blamed_on_its_own_line(before, line, meant):
    if before.endswith(",") and meant == "score":
        line = "Score s[0]"  # `Score - s[0]` would be a well-formed site
    (found,) = diagnostics(f"{before}\n{line}\nspin t\n")
    assert (found.span.line, found.span.column, found.hint) == (2, 1, f"did you mean `{meant}`?")


@pytest.mark.parametrize("line", ["score missing\n", "score (\n"])
def test_a_run_reports_several_errors_but_not_endless_ones(line):
    assert [found.span.line for found in diagnostics(line * 30)] == list(range(1, MOST_ERRORS + 1))


@pytest.mark.parametrize(
    "text",
    [
        "data p[2] = [0.5, 0.5]\nspin s[2]\nfield p on s",
        "data p[2] = [0.5, 0.5]\nvar f in range(2)\nfield log(p) on f",
        "data a[2] = normal(0, 1, 1)\ndata b[2] = normal(0, 1, 2)\nspin s[2]\nfield a * b on s",
        "spin s[3]\nedge 1 on s over [[0, 1], [2, 1]]",
        "spin s[3]\nobserve s[0] = 1",
        "spin s[1, 3]\nedge 1 on s over grid",
    ],
)
def test_what_resembles_a_lint_is_left_alone(text):
    assert diagnostics(text) == ()


def test_a_message_is_short_and_printable_whatever_the_model_holds():
    message = rendered(diagnostics("spin a # \x1b[2J\nscore " + "x" * 10**5 + " # \x1b[2J\nscore '\x1b[2J'"))
    assert len(message) < 2000
    assert not re.search(r"[\x00-\x09\x0b-\x1f]", message)


if __name__ == "__main__":
    for file in FILES:
        renewed = (text + BEFORE_MESSAGE + rendered(diagnostics(text)) for text, _ in cases(file))
        file.write_text(BETWEEN_CASES.join(renewed), "utf-8")
