"""Model files of every kind. A foreign one becomes a few lines of the language, with its data bound."""

from __future__ import annotations

from pathlib import Path

from isaxc.diagnostics import Source, UsageError, suggestion
from isaxc.frontend.data import read_text
from isaxc.frontend.formats.gset import read_gset
from isaxc.frontend.lower import ModelFile

READERS = {"gset": read_gset}
FORMATS = ("isx", *READERS)


def open_file(path: Path, format: str | None = None) -> ModelFile:
    if format not in (None, *FORMATS):
        raise UsageError(
            f"there is no format `{format}`",
            None,
            suggestion(str(format), FORMATS) or "the formats are " + ", ".join(FORMATS),
        )
    suffix = path.suffix.lower().removeprefix(".")
    source = Source(str(path), read_text(path))
    if reader := READERS.get(format or suffix):
        return reader(source)
    if not format and suffix != "isx" and source.text.lstrip()[:1].isdigit():
        raise UsageError(
            f"the name of `{path}` does not say what kind of file it is",
            None,
            "give its format, as in `--format gset`",
        )
    return ModelFile(source, path.parent)
