"""A checkpoint as a file, and whether a run may go on from it or from the rest of a run's folder."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from isaxc.diagnostics import UsageError
from isaxc.format_number import FORMAT, require_known
from isaxc.model import Model
from isaxc.model.expr import Match, TrainEntry, inputs_of, walk
from isaxc.stored.files import as_arrays, from_arrays, write_arrays

KEPT_OPTIONS = ("seed", "method", "chains", "log_z", "beta_min", "trace")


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
    run = _first_run(folder)
    return {name: run.get(name) for name in KEPT_OPTIONS} if run else {}


def identity(model: Model, betas: Sequence[float], options: Mapping[str, Any]) -> dict[str, object]:
    """It rests on the source and its data, so that a later compiler finds the same."""
    statements = ["".join(span.text.split()) for span in model.statements]
    domains = [[own and own.members for own in (v.domain, *v.axis_domains)] for v in model.variables]
    inputs = sorted((item for item in model.inputs if item.name != "beta"), key=lambda item: item.name)
    arrays = [betas, *(item.values for item in inputs), *_observed(model)]
    parts = walk(*(term.body for term in model.terms), *(report.value for report in model.reports), into_arrays=True)
    trains = sorted({part.train for part in parts if isinstance(part, TrainEntry)}, key=lambda train: train.name)
    return {
        "statements": _digest(repr(statements), []),
        "values": _digest(
            repr([domains, [(item.name, item.shape) for item in inputs]]),
            arrays + [core for train in trains for core in train.cores],
        ),
        **{name: options.get(name) for name in KEPT_OPTIONS},
    }


def saved_run(
    folder: Path, point: int, model: Model, betas: Sequence[float], options: Mapping[str, Any]
) -> dict[str, Any] | None:
    """A point's checkpoint, which must be of this run, or None if the point starts afresh."""
    if not (path := checkpoint_path(folder, point)).exists():
        _require_later_point(folder, model, options)
        return None
    _require_same(folder, saved := load(path), model, betas, options)
    return saved


def _require_same(
    folder: Path, saved: Mapping[str, Any], model: Model, betas: Sequence[float], options: Mapping[str, Any]
) -> None:
    run, wanted = saved["run"], identity(model, betas, options)
    if "statements" in run:
        is_same = all(run[part] == wanted[part] for part in ("statements", "values"))
    else:
        is_same = run["model"] == _first_fingerprint(model, betas) and _has_same_borders(folder, model)
    if not is_same:
        raise another_model(folder)
    for name in KEPT_OPTIONS:
        if wanted[name] != run.get(name) and (name, wanted[name]) != ("chains", saved["schedule"]["chains"]):
            was = "its default" if run.get(name) is None else run[name]
            raise UsageError(f"in the run in `{folder}`, `{name}` was {was}", None, f"leave out `{name}`")


def _require_later_point(folder: Path, model: Model, options: Mapping[str, Any]) -> None:
    """A point with no checkpoint starts afresh, but only in a scan of this model that has others."""
    if not (run := _first_run(folder)):
        raise UsageError(f"`{folder}` holds no chains to go on from", None, "leave out `resume`")
    if run.get("statements") not in (None, identity(model, [], options)["statements"]):
        raise another_model(folder)


def another_model(folder: Path) -> UsageError:
    hint = "its statements, parameters, data, observations and externs must be those of that run"
    return UsageError(f"`{folder}` holds a run of another model", None, hint)


def _first_run(folder: Path) -> dict[str, Any] | None:
    if not (path := min(folder.glob("checkpoint-*.npz"), default=None)):
        return None
    with _opened(path) as file:
        return dict(json.loads(file["contents"].tobytes())["run"])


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


def _observed(model: Model) -> list[Any]:
    return [part for seen in model.observations for part in (seen.sites, seen.positions)]


def _digest(text: str, arrays: Sequence[Any]) -> str:
    digest = hashlib.sha256(text.encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array, float).ravel().data)
    return digest.hexdigest()


def _first_fingerprint(model: Model, betas: Sequence[float]) -> str:
    """The identity that the first release stored. It leaves out borders, and data that lowering uses up."""
    spans = (*model.definitions, *(term.span for term in model.terms), *(report.span for report in model.reports))
    text = repr([*((v.name, v.shape, v.domain.members) for v in model.variables), *betas])
    expressions = [term.body for term in model.terms] + [report.value for report in model.reports]
    expressions += [term.mask for term in model.terms] + [report.mask for report in model.reports]
    arrays: list[Any] = [*(item.values for item in inputs_of(*expressions)), list(model.parameters.values())]
    for part in walk(*expressions, into_arrays=True):
        arrays += part.train.cores if isinstance(part, TrainEntry) else ()
        arrays += [part.automaton.moves, part.automaton.accepting] if isinstance(part, Match) else ()
    return _digest(text + "".join("".join(span.text.split()) for span in spans), arrays + _observed(model))


def _has_same_borders(folder: Path, model: Model) -> bool:
    """As far as the folder's first result tells."""
    stored = (described(folder).get("results") or [{}])[0].get("variables", {})
    return all(
        stored[v.name].get("periodic", [False] * len(v.shape)) == list(v.periodic)
        for v in model.variables
        if v.name in stored
    )


def require_resumable(folder: Path, task: str, is_exact: bool) -> None:
    if task == "optimize" and (was := described(folder).get("task", task)) != task:
        raise UsageError(f"`{folder}` holds a run of `{was}`, which has no best assignment", None, "leave out `resume`")
    run = described(folder) if is_exact and not any(folder.glob("checkpoint-*.npz")) else {}
    if run.get("complete") and all(result["method"] == "exact" for result in run["results"]):
        hint = "leave out `resume`: an exact answer is worked out whole, and that folder has it"
        raise UsageError(f"`{folder}` holds a finished exact run, so there is nothing to resume", None, hint)


def sampled_every_point(folder: Path) -> bool:
    if not (folder / "checkpoint-0.npz").exists():
        return False
    run = described(folder)  # an older folder does not count its points
    return len(list(folder.glob("checkpoint-*.npz"))) >= int(run.get("points", len(run.get("results", ()))))


def described(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):  # whatever goes on to read the folder says what is wrong with it
        return dict(json.loads((folder / "result.json").read_bytes()))
    return {}
