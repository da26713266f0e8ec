"""Finding a file, and turning its bytes into text."""

import importlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

lazy from charset_normalizer import from_bytes

from isaxc import limits
from isaxc.diagnostics import ModelError, suggestion

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
PACKINGS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}


def locate(reference: str, folder: Path) -> tuple[Path, str | None]:
    """Split "file:pick". A file's name may hold colons too, so the longest one that exists wins."""
    first = 2 if re.match(r"[A-Za-z]:[\\/]", reference) else 0
    colons = [colon.start() for colon in re.finditer(":", reference) if colon.start() >= first]
    splits = [(reference, None), *((reference[:at], reference[at + 1 :].strip()) for at in reversed(colons))]
    for name, pick in splits:
        for spelling in (name, name.replace("\\", "/")):
            if os.path.exists(path := folder / os.path.expanduser(spelling)):
                return path, pick or None
    name, pick = splits[1] if colons and not Path(reference[colons[-1] :]).suffix else splits[0]
    return folder / name, pick


def open_file(path: Path, limit: int) -> BinaryIO:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise ModelError(f"{path} is a folder, not a file")
        # A pipe or a device has no size to check, and may never end.
        if not stat.S_ISREG(status.st_mode):
            raise ModelError(f"{path} is not a regular file")
        hint = "save large arrays as .npy" if limit < limits.BINARY_BYTES else None
        limits.check_bytes(status.st_size, limit, path.name, hint)
        return path.open("rb")
    except FileNotFoundError:
        neighbours = os.listdir(path.parent) if os.access(path.parent, os.R_OK) else []
        raise ModelError(f"there is no file {path}", None, suggestion(path.name, neighbours)) from None
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


@contextmanager
def damage(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except ModelError, MemoryError:
        raise
    # The decoders raise a dozen unrelated types on damaged input.
    except Exception as error:
        raise ModelError(f"{path.name} is damaged, or is not {kind}", None, str(error)[:200] or None) from None


def kind_of(path: Path) -> str:
    """Its suffix, or the one before that of a compressed text."""
    return Path(path.stem if path.suffix.lower() in PACKINGS else path.name).suffix.lower().removeprefix(".")


def _unpacked(file: BinaryIO, path: Path, limit: int) -> bytes:
    limit = min(limit, limits.UNPACKED_TEXT_BYTES)
    with (
        damage(path, f"a {path.suffix} file"),
        importlib.import_module(PACKINGS[path.suffix.lower()]).open(file) as text,
    ):
        content: bytes = text.read(limit + 1)
    if len(content) > limit:
        raise ModelError(
            f"unpacked, {path.name} is over the limit of {limit // limits.MIB} MiB", None, "unpack it first"
        )
    return content


def read_text(path: Path, limit: int = limits.TEXT_BYTES) -> str:
    """The text of a file, with `\\n` for every line break and no byte-order mark."""
    with open_file(path, limit) as file:
        content = _unpacked(file, path, limit) if path.suffix.lower() in PACKINGS else file.read()
    text = content.decode() if content.isascii() and b"\0" not in content else _decoded(content)
    if text is None or "\0" in text:
        raise ModelError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252", None, "save it as UTF-8 text")
    # Python's csv writer ends rows in \r\r\n on Windows unless told otherwise.
    return text.lstrip("\ufeff").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _decoded(content: bytes) -> str | None:
    # Formulas and tables look like noise to the library, hence the threshold.
    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False)
    # The library's own ranking can prefer cp1252 for valid UTF-8 that holds Greek or a minus sign.
    match = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    return None if match is None else str(match)
