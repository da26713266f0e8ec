"""Tensor trains, from files and from Python values."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isaxc.data.declared import Expected, listing
from isaxc.data.files import locate
from isaxc.data.formats import read_bundle
from isaxc.data.values import as_array
from isaxc.diagnostics import ModelError
from isaxc.format_number import require_known

Train = tuple[NDArray[np.float64], ...]


def read_train(reference: str | Path, folder: Path) -> Train:
    path, pick = locate(str(reference), folder)
    if pick:
        raise ModelError(f"a train takes all the cores of {path.name}", None, f"remove `:{pick}`")
    named = read_bundle(path)
    if isinstance(number := named.get("format"), np.ndarray) and number.dtype.kind == "i":
        require_known(int(number), path)
    return _checked(_in_order(named, path.name), path.name)


def as_train(value: object) -> Train:
    cores: Any = getattr(value, "cores", value)
    if isinstance(cores, Mapping):
        cores = _in_order(cores, "the train")
    if isinstance(cores, str | bytes) or not (isinstance(cores, Sequence) or getattr(cores, "shape", None)):
        raise ModelError(f"a train is a sequence of cores, or an object with `.cores`, not a {type(value).__name__}")
    return _checked(list(cores), "the train")


def _in_order(named: Mapping[str, object], source: str) -> list[object]:
    count = sum(bool(re.fullmatch(r"core\d+", str(name))) for name in named)
    names = [f"core{number}" for number in range(max(count, 1))]
    for name in names:
        if name not in named:
            hint = f"cores are named core0, core1, ...; it has {listing(list(map(str, named))) or 'nothing'}"
            raise ModelError(f"{source} has no `{name}`", None, hint)
    return [named[name] for name in names]


def _checked(given: Sequence[object], source: str) -> Train:
    if not given:
        raise ModelError(f"{source} has no cores")
    cores: list[NDArray[np.float64]] = []
    for number, value in enumerate(given):
        name = f"core{number} of {source}"
        core = as_array(value, Expected("tt", None), name).values
        if core.ndim != 3 or not core.size:
            hint = "each core is shaped (r, n, r'), the first and last too"
            raise ModelError(f"{name} has shape {list(core.shape)}", None, hint)
        if core.shape[0] != (rank := cores[-1].shape[2] if cores else 1):
            reason = f"core{number - 1} ends with rank {rank}" if cores else "a train starts with rank 1"
            raise ModelError(f"{name} has shape {list(core.shape)}, but {reason}")
        if not (finite := np.isfinite(core)).all():
            raise ModelError(f"entry {np.argwhere(~finite)[0].tolist()} of {name} is not a finite number")
        cores.append(core)
    if cores[-1].shape[2] != 1:
        shape = list(cores[-1].shape)
        raise ModelError(f"core{len(cores) - 1} of {source} has shape {shape}, but a train ends with rank 1")
    return tuple(cores)
