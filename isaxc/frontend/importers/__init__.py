"""Model files of every kind. A foreign one becomes a few lines of the language, with its data bound."""

import os
import re
from dataclasses import replace
from pathlib import Path

from isaxc import limits
from isaxc.data import read_text
from isaxc.data.files import PACKINGS, kind_of
from isaxc.diagnostics import Diagnostic, Source, UsageError, suggestion
from isaxc.frontend.importers.dimacs import read_dimacs
from isaxc.frontend.importers.gset import QUBO_ADVICE, read_gset
from isaxc.frontend.importers.qubo import read_qubo
from isaxc.frontend.importers.uai import read_uai
from isaxc.frontend.lowering.lower import ModelFile

FORMATS = ("isx", "uai", "gset", "qubo", "cnf", "wcnf")


def open_file(path: Path, format: str | None = None, evidence: Path | None = None, maximize: bool = False) -> ModelFile:
    if format not in (None, *FORMATS):
        hint = suggestion(str(format), FORMATS) or "the formats are " + ", ".join(FORMATS)
        raise UsageError(f"there is no format `{format}`", None, hint)
    kind = format or kind_of(path)
    source = _source(path) if kind in FORMATS[1:] else Source(str(path), read_text(path, 4 * limits.MODEL_CHARACTERS))
    if kind_of(path) == "lg":
        hint = "a UAI model lists the weights themselves: convert each entry, and save it as .uai"
        raise UsageError(f"`{path}` is an LG file, whose tables hold logarithms, and those are not read", None, hint)
    if evidence and kind != "uai":
        raise UsageError("only a UAI model takes an evidence file", None, "use `--observe NAME=VALUE`")
    if maximize and kind != "qubo":
        raise UsageError("only a QUBO can be turned round with `maximize`", None, "a score is always maximised")
    if kind == "uai":
        return (
            read_uai(source, _source(evidence))
            if evidence
            else replace(read_uai(source), warnings=_unused_evidence(path))
        )
    if kind == "gset":
        return read_gset(source)
    if kind == "qubo":
        return read_qubo(source, maximize)
    if kind in ("cnf", "wcnf"):
        return read_dimacs(source, weighted=kind == "wcnf", soft=format == "wcnf")
    if kind != "isx" and (advice := _format_hint(source.text)):
        raise UsageError(f"the name of `{path}` does not say what kind of file it is", None, advice)
    return ModelFile(source, path.parent)


def _format_hint(text: str) -> str | None:
    """For a text that is no model in the language. Only a word in it can tell its format: bare numbers fit several."""
    if header := re.search(r"^p[ \t]+(qubo|cnf|wcnf)[ \t]+\w", text, re.MULTILINE):
        return f"give its format, as in `--format {header[1]}`"
    if not (first := re.match(r"(?:\s|c\b.*+)*+(?:(MARKOV|BAYES)|h\s|\d)", text)):
        return None
    if first[1] or re.search(r"^h[ \t].*\b0[ \t]*$", text, re.MULTILINE):
        return f"give its format, as in `--format {'uai' if first[1] else 'wcnf'}`"
    return (
        "bare numbers fit several formats. Set `--format` to `gset` only for a graph to cut, and to `wcnf` only if "
        f"each clause starts with its weight. A CNF needs the header `p cnf VARIABLES CLAUSES`; {QUBO_ADVICE}"
    )


def _unused_evidence(path: Path) -> tuple[Diagnostic, ...]:
    plain = path.with_suffix("") if path.suffix.lower() in PACKINGS else path
    return tuple(
        Diagnostic(f"{beside} lies beside the model, but is not used", None, f"add `--evidence {beside}`", "warning")
        for beside in dict.fromkeys([Path(f"{plain}.evid"), plain.with_suffix(".evid")])
        if beside.is_file() and os.access(beside, os.R_OK) and len(beside.read_bytes().split()) > 2  # or it is empty
    )


def _source(path: Path) -> Source:
    return Source(str(path), read_text(path))
