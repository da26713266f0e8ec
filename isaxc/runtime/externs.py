"""Errors of externs, which compiled code can only note."""

from __future__ import annotations

from isaxc.model import Model


def raise_failure(model: Model) -> None:
    """Raises the error of any extern that has failed in this run. It costs nothing if none has."""
    for extern in model.externs:
        extern.raise_failure()
