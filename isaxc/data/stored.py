"""NumPy's .npy and .npz files. A header is read at once, and its body only when the shape has passed."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from isaxc import limits
from isaxc.data.files import damage, open_file
from isaxc.diagnostics import ModelError


class StoredArray:
    """An .npy file, or one member of an .npz. NumPy takes it as it does an array."""

    def __init__(self, file: IO[bytes], size: int, path: Path, member: zipfile.ZipInfo | None = None) -> None:
        self.path, self.member, self.source = path, member, _source(path, member)
        npy = np.lib.format
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        self.shape, _, dtype = read_header(file)
        self.ndim = len(self.shape)
        if dtype.hasobject:
            hint = "save numbers, or labels with `array.astype(str)`"
            raise ModelError(f"{self.source} holds pickled Python objects, which are never loaded", None, hint)
        if not dtype.itemsize:
            raise ModelError(f"{self.source} has cells of no size")
        limits.check_cells(self.shape, self.source)
        body_bytes = math.prod(self.shape) * dtype.itemsize
        if body_bytes > size - file.tell():
            raise ModelError(f"{self.source} is cut short: it has too few bytes for its shape {list(self.shape)}")
        if body_bytes <= limits.MIB:  # opening an archive again for each small member would be quadratic
            file.seek(0)
            self.values = npy.read_array(file, allow_pickle=False)

    @cached_property
    def values(self) -> NDArray[Any]:
        with _opened(self.path, bool(self.member)) as file:
            if not self.member:
                return np.lib.format.read_array(file, allow_pickle=False)
            with zipfile.ZipFile(file) as archive, archive.open(self.member) as body:
                return np.lib.format.read_array(body, allow_pickle=False)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype, copy=copy)


def open_npy(path: Path) -> StoredArray:
    with _opened(path, is_archive=False) as file:
        return StoredArray(file, path.stat().st_size, path)


def list_npz(path: Path) -> list[str]:
    with _opened(path, is_archive=True) as file:
        return list(_members(zipfile.ZipFile(file)))


def open_npz(path: Path, only: str | None = None) -> dict[str, StoredArray]:
    with _opened(path, is_archive=True) as file, zipfile.ZipFile(file) as archive:
        members = {name: member for name, member in _members(archive).items() if only in (None, name)}
        size = sum(member.file_size for member in members.values())
        limits.check_bytes(size, limits.BINARY_BYTES, f"unpacked, {path.name}")
        return {name: _open_member(archive, member, path) for name, member in members.items()}


@contextmanager
def _opened(path: Path, is_archive: bool) -> Iterator[IO[bytes]]:
    with (
        open_file(path, limits.BINARY_BYTES) as file,
        damage(path, "an .npz archive" if is_archive else "a NumPy array"),
    ):
        yield file


def _members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    return {m.filename.removesuffix(".npy"): m for m in archive.infolist() if m.filename.endswith(".npy")}


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> StoredArray:
    # zipfile bounds what one read unpacks only for the two methods that NumPy writes.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ModelError(f"{_source(path, member)} uses an unsupported compression", None, "save it with `numpy.savez`")
    with archive.open(member) as file:
        return StoredArray(file, member.file_size, path, member)


def _source(path: Path, member: zipfile.ZipInfo | None) -> str:
    return f"{path.name}:{member.filename.removesuffix('.npy')}" if member else path.name
