"""A checkpoint as a file: whose it is, and whether a run may go on from it."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from isaxc.diagnostics import UsageError
from isaxc.model import Model
from isaxc.model.expr import Match, TrainEntry, inputs_of, walk
from isaxc.options import Options
from isaxc.stored import FORMAT, require_known
from isaxc.stored.files import write_arrays
from isaxc.stored.trees import as_arrays, from_arrays

KEPT_OPTIONS = ("seed", "method", "chains", "log_z")


def checkpoint_path(folder: Path, point: int) -> Path:
    return folder / f"checkpoint-{point}.npz"


def require_run(folder: Path) -> None:
    if not any(folder.glob("checkpoint-*.npz")) and not (folder / "result.json").exists():
        raise UsageError(f"`{folder}` holds no run to resume", None, "name a run's own folder, such as `model.out/001`")


def is_complete(folder: Path) -> bool:
    """Whether a run went to its end, with an answer at every point."""
    path = folder / "result.json"
    return path.exists() and b'"complete": true' in path.read_bytes().partition(b"\n")[0]


def kept_options(folder: Path) -> dict[str, Any]:
    """Those that a run must share with the one in the folder."""
    if not (path := checkpoint_path(folder, 0)).exists():
        return {}
    with _opened(path) as file:
        run = json.loads(file["contents"].tobytes())["run"]
        return {name: run[name] for name in KEPT_OPTIONS}


def identity(model: Model, betas: Sequence[float], options: Options) -> dict[str, object]:
    return {"model": _fingerprint(model, betas), **{name: getattr(options, name) for name in KEPT_OPTIONS}}


def require_same(folder: Path, saved: Mapping[str, object], wanted: Mapping[str, object]) -> None:
    if saved["model"] != wanted["model"]:
        hint = "its statements, parameters, data and observations must be those of that run"
        raise UsageError(f"`{folder}` holds a run of another model", None, hint)
    for name in (name for name in KEPT_OPTIONS if saved[name] != wanted[name]):
        was = "its default" if saved[name] is None else saved[name]
        raise UsageError(f"in the run in `{folder}`, `{name}` was {was}", None, f"leave out `{name}`")


def save(path: Path, contents: Mapping[str, Any]) -> None:
    write_arrays(path, {"format": FORMAT, **as_arrays(contents)})


def load(path: Path) -> dict[str, Any]:
    with _opened(path) as file:
        if file.zip.testzip():  # NumPy stops at the end of an array, perhaps before the checksum
            raise ValueError("a checksum is wrong")
        saved: dict[str, Any] = from_arrays(file)
        return saved


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with np.load(path) as file:
            require_known(int(file["format"]), path, UsageError)
            yield file
    except UsageError, MemoryError:
        raise
    except Exception as error:  # the decoders raise a dozen unrelated types
        hint = "resume from an earlier folder, or start again"
        raise UsageError(f"`{path}` is damaged: {error}", None, hint) from None


def _fingerprint(model: Model, betas: Sequence[float]) -> str:
    """Of all that makes two runs the same model: its statements, its values and its observations."""
    digest = hashlib.sha256(repr([*((v.name, v.shape, v.domain.members) for v in model.variables), *betas]).encode())
    for span in (*model.definitions, *(term.span for term in model.terms), *(r.span for r in model.reports)):
        digest.update("".join(span.text.split()).encode())
    expressions = [term.body for term in model.terms] + [report.value for report in model.reports]
    expressions += [term.mask for term in model.terms] + [report.mask for report in model.reports]
    arrays: list[Any] = [*(item.values for item in inputs_of(*expressions)), list(model.parameters.values())]
    for part in walk(*expressions, into_arrays=True):
        arrays += part.train.cores if isinstance(part, TrainEntry) else ()
        arrays += [part.automaton.moves, part.automaton.accepting] if isinstance(part, Match) else ()
    for array in arrays + [part for seen in model.observations for part in (seen.sites, seen.positions)]:
        digest.update(np.ascontiguousarray(array, float).ravel().data)
    return digest.hexdigest()
