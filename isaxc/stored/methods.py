"""How the points in a run's folder were answered, which decides what `resume` can do with it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from isaxc.diagnostics import UsageError


def require_resumable(folder: Path, task: str, is_exact: bool) -> None:
    if task == "optimize" and (was := described(folder).get("task", task)) != task:
        raise UsageError(f"`{folder}` holds a run of `{was}`, which has no best assignment", None, "leave out `resume`")
    if is_exact and _was_all_exact(folder):
        hint = "leave out `resume`: an exact answer is worked out whole, and that folder has it"
        raise UsageError(f"`{folder}` holds a finished exact run, so there is nothing to resume", None, hint)


def _was_all_exact(folder: Path) -> bool:
    """Whether it is a finished run with nothing to go on from."""
    if any(folder.glob("checkpoint-*.npz")):
        return False
    run = described(folder)
    return bool(run.get("complete")) and all(result["method"] == "exact" for result in run["results"])


def sampled_every_point(folder: Path) -> bool:
    if not (folder / "checkpoint-0.npz").exists():
        return False
    run = described(folder)  # an older folder does not count its points
    return len(list(folder.glob("checkpoint-*.npz"))) >= int(run.get("points", len(run.get("results", ()))))


def described(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):  # whatever goes on to read the folder says what is wrong with it
        return dict(json.loads((folder / "result.json").read_bytes()))
    return {}
