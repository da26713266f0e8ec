"""Model files of every kind. A foreign one becomes a few lines of the language, with its data bound."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from isaxc import limits
from isaxc.data import read_text
from isaxc.data.files import PACKINGS, kind_of
from isaxc.diagnostics import Diagnostic, ModelError, Source, UsageError, suggestion
from isaxc.frontend.lowering.lower import ModelFile
lazy from isaxc.data.kinds import DIMACS, kind_by_suffix
lazy from isaxc.frontend.importers.alist import read_alist
lazy from isaxc.frontend.importers.bqm import VARTYPE_LINE, read_bqm, read_coo
lazy from isaxc.frontend.importers.dimacs import read_dimacs
lazy from isaxc.frontend.importers.gset import QUBO_ADVICE, read_gset
lazy from isaxc.frontend.importers.networks.bif import read_bif
lazy from isaxc.frontend.importers.networks.hugin import read_net
lazy from isaxc.frontend.importers.networks.xmlbif import read_xmlbif
lazy from isaxc.frontend.importers.qubo import read_qubo
lazy from isaxc.frontend.importers.uai import read_uai

QUADRATIC = ("qubo", "bqm", "coo", "coo-spin", "coo-binary")
FORMATS = ("isx", "uai", "lg", "bif", "xmlbif", "net", "gset", *QUADRATIC, "cnf", "wcnf", "alist")
FORMAT_OF_SUFFIX = {"json": "bqm", "xml": "xmlbif", "bifxml": "xmlbif", "xbif": "xmlbif", "hugin": "net"}
NETWORK_STARTS = {
    "bif": r"(?:\s|//.*+)*+network\b[^{]*\{",
    "net": r"(?:\s|%.*+)*+net\s*\{",
    "xmlbif": r"(?is)\s*<.{,4000}?(?<=<)BIF\b",
}


def open_file(path: Path, format: str | None = None, evidence: Path | None = None, maximize: bool = False) -> ModelFile:
    if format not in (None, *FORMATS):
        hint = suggestion(str(format), FORMATS) or "the formats are " + ", ".join(FORMATS)
        raise UsageError(f"there is no format `{format}`", None, hint)
    kind = format or FORMAT_OF_SUFFIX.get(kind_of(path), kind_of(path))
    if kind == "uai" and kind_of(path) == "lg":
        raise UsageError(f"`{path}` is an LG file, whose tables hold logarithms", None, "leave out `--format`")
    if evidence and kind not in ("uai", "lg"):
        raise UsageError("only a UAI model takes an evidence file", None, "use `--observe NAME=VALUE`")
    if maximize and kind not in QUADRATIC:
        raise UsageError("only a QUBO can be turned round with `maximize`", None, "a score is always maximised")
    match kind:
        case "uai" | "lg":
            file = read_uai(_source(path), _source(evidence) if evidence else None, are_logs=kind == "lg")
            return file if evidence else replace(file, warnings=_unused_evidence(path))
        case "bif" | "xmlbif" | "net":
            return _network(_source(path), kind)
        case "gset":
            return read_gset(_source(path))
        case "qubo":
            return read_qubo(_source(path), maximize)
        case "bqm":
            return read_bqm(path, maximize)
        case "coo" | "coo-spin" | "coo-binary":
            return read_coo(_source(path), kind.partition("-")[2] or None, maximize)
        case "cnf" | "wcnf":
            return read_dimacs(_source(path), weighted=kind == "wcnf", soft=format == "wcnf")
        case "alist":
            return read_alist(_source(path))
    return _in_the_language(path) if kind == "isx" else _of_unknown_format(path)


def _in_the_language(path: Path) -> ModelFile:
    return ModelFile(Source(str(path), read_text(path, 4 * limits.MODEL_CHARACTERS)), path.parent)


def _of_unknown_format(path: Path) -> ModelFile:
    """A model may have any suffix, so that of another format is blamed only if the text is no model."""
    if kind := kind_by_suffix(path):
        with suppress(ModelError):
            if (file := _in_the_language(path)).statements:
                return file
        hint = kind.advice if kind.is_model else 'a model reads its data, as in `data y[n] = "FILE"`'
        raise UsageError(f"`{path}` is {kind.name}, which isaxc does not read as a model", None, hint)
    if advice := _format_hint((file := _in_the_language(path)).source.text):
        raise UsageError(f"the name of `{path}` does not say what kind of file it is", None, advice)
    return file


def _network(source: Source, kind: str) -> ModelFile:
    """Weka and pgmpy give XMLBIF the suffix .bif too."""
    kind = _network_format(source.text) or kind
    return {"bif": read_bif, "xmlbif": read_xmlbif, "net": read_net}[kind](source)


def _network_format(text: str) -> str | None:
    return next((name for name, start in NETWORK_STARTS.items() if re.match(start, text)), None)


def _format_hint(text: str) -> str | None:
    """For a text that is no model in the language. Only a word in it can tell its format: bare numbers fit several."""
    if header := re.search(r"^p[ \t]+(qubo|cnf|wcnf)[ \t]+\w", text, re.MULTILINE):
        return f"give its format, as in `--format {header[1]}`"
    if name := _network_format(text) or (VARTYPE_LINE.search(text) and "coo"):
        return f"give its format, as in `--format {name}`"
    if re.match(DIMACS.start, text):
        return 'it is a DIMACS graph, which a model reads as data: `data E[m, 2]: Node = "FILE"`'
    if not (first := re.match(r"(?:\s|c\b.*+)*+(?:(MARKOV|BAYES)|h\s|\d)", text)):
        return None
    if first[1] or re.search(r"^h[ \t].*\b0[ \t]*$", text, re.MULTILINE):
        return f"give its format, as in `--format {'uai' if first[1] else 'wcnf'}`"
    return (
        "bare numbers fit several formats. Set `--format` to `gset` only for a graph to cut, to `wcnf` only if each "
        "clause starts with its weight, to `alist` for a code, and to `coo-spin` or `coo-binary` for dimod's lists. "
        f"A CNF needs the header `p cnf VARIABLES CLAUSES`; {QUBO_ADVICE}"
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
