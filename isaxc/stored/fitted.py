"""`fitted.npz`. Its arrays are just what was learned, so that they can all be bound; its comment gives its format."""

import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from isaxc.format_number import FORMAT, require_known
from isaxc.stored.files import write_arrays


def write_fitted(path: Path, learned: Mapping[str, np.ndarray]) -> None:
    write_arrays(path, learned, f"isaxc format {FORMAT}")


def require_known_format(path: Path) -> None:
    with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:  # its reader says what else is wrong
        if found := re.fullmatch(rb"isaxc format (\d{1,9})", archive.comment):
            require_known(int(found[1]), path)
