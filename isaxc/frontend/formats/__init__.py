"""Model files of every kind. A foreign one becomes a few lines of the language, with its data bound."""

import re
from pathlib import Path

from isaxc import limits
from isaxc.diagnostics import Source, UsageError, suggestion
from isaxc.frontend.data import read_text
from isaxc.frontend.data.files import kind_of
from isaxc.frontend.formats.dimacs import read_dimacs
from isaxc.frontend.formats.gset import read_gset
from isaxc.frontend.formats.qubo import read_qubo
from isaxc.frontend.formats.uai import read_uai
from isaxc.frontend.lower import ModelFile

FORMATS = ("isx", "uai", "gset", "qubo", "cnf", "wcnf")


def open_file(path: Path, format: str | None = None, evidence: Path | None = None, maximize: bool = False) -> ModelFile:
    if format not in (None, *FORMATS):
        hint = suggestion(str(format), FORMATS) or "the formats are " + ", ".join(FORMATS)
        raise UsageError(f"there is no format `{format}`", None, hint)
    kind = format or kind_of(path)
    source = _source(path) if kind in FORMATS[1:] else Source(str(path), read_text(path, 4 * limits.MODEL_CHARACTERS))
    if evidence and kind != "uai":
        raise UsageError("only a UAI model takes an evidence file", None, "use `--observe NAME=VALUE`")
    if maximize and kind != "qubo":
        raise UsageError("only a QUBO can be turned round with `maximize`", None, "a score is always maximised")
    if kind == "uai":
        return read_uai(source, _source(evidence) if evidence else None)
    if kind == "gset":
        return read_gset(source)
    if kind == "qubo":
        return read_qubo(source, maximize)
    if kind in ("cnf", "wcnf"):
        return read_dimacs(source, weighted=kind == "wcnf")
    if kind != "isx" and (likely := _likely_format(source.text)):
        hint = f"give its format, as in `--format {likely}`"
        raise UsageError(f"the name of `{path}` does not say what kind of file it is", None, hint)
    return ModelFile(source, path.parent)


def _likely_format(text: str) -> str | None:
    """Of a text that is no model in the language."""
    if header := re.search(r"^p[ \t]+(qubo|cnf|wcnf)[ \t]+\w", text, re.MULTILINE):
        return header[1]
    first = re.match(
        r"(?:\s|c\b.*+)*+(?:(?P<uai>MARKOV|BAYES)|(?P<wcnf>h\s|\d.* -?[1-9]\d* 0$)|(?P<gset>\d))", text, re.M
    )
    return first.lastgroup if first else None


def _source(path: Path) -> Source:
    return Source(str(path), read_text(path))
