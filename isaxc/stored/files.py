"""Files that appear whole or not at all, and the archives among them."""

import json
import os
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from isaxc.format_number import FORMAT, require_known


@contextmanager
def atomically(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_name(f".{path.name}.part")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        os.replace(partial, path)
    except OSError as error:  # a full disk names no file, and the partial one means nothing to the user
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as file:
        file.write(text.encode())


def write_arrays(path: Path, arrays: Mapping[str, Any], comment: str = "") -> None:
    # `numpy.savez` takes names as keywords, so it cannot store an array called `file`.
    with atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.comment = comment.encode()
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def write_train(path: Path, cores: Sequence[Any]) -> None:
    write_arrays(path, {"format": FORMAT} | {f"core{k}": core for k, core in enumerate(cores)})


def as_arrays(tree: Any) -> dict[str, Any]:
    """Nested lists and dictionaries of arrays as the members of one `.npz`, with no pickle."""
    arrays: dict[str, Any] = {}

    def stored(array: Any) -> dict[str, str]:
        arrays[name := f"array{len(arrays)}"] = array
        return {"stored as": name}

    return {"contents": np.frombuffer(json.dumps(tree, default=stored).encode(), np.uint8), **arrays}


def from_arrays(arrays: Mapping[str, Any]) -> Any:
    def restored(part: dict[str, Any]) -> Any:
        return arrays[part["stored as"]][()] if "stored as" in part else part

    return json.loads(arrays["contents"].tobytes(), object_hook=restored)


def write_fitted(path: Path, learned: Mapping[str, np.ndarray]) -> None:
    """Its arrays are just what was learned, so that they can all be bound. Its comment gives its format."""
    write_arrays(path, learned, f"isaxc format {FORMAT}")


def require_known_format(path: Path) -> None:
    with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:  # its reader says what else is wrong
        if found := re.fullmatch(rb"isaxc format (\d{1,9})", archive.comment):
            require_known(int(found[1]), path)
