"""The number of the format that every stored file carries."""

from pathlib import Path

from isaxc.diagnostics import ModelError

FORMAT = 1


def require_known(number: int, path: Path, error: type[ModelError] = ModelError) -> None:
    if number > FORMAT:
        raise error(f"`{path}` has format {number}, and this isaxc reads {FORMAT}", None, "upgrade isaxc")
