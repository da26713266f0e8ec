"""Files that appear whole or not at all."""

import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from isaxc.format_number import FORMAT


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
