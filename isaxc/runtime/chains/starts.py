"""Values that the caller gives the chains to start from. NaN leaves a site to chance."""

from pathlib import Path

from isaxc.diagnostics import UsageError
from isaxc.model import Model
from isaxc.model.objects import Floats
from isaxc.stored.reading import read


def stored_best(folder: Path, point: int, model: Model) -> dict[str, Floats]:
    """The best assignment of an earlier run, if that got as far as this point."""
    saved = read(folder)
    results = saved if isinstance(saved, list) else [saved]
    if point >= len(results) or (best := results[point].best) is None:
        return {}
    if {name: array.shape for name, array in best.state.items()} != {v.name: v.shape for v in model.variables}:
        raise UsageError(f"`{folder}` holds a run with other variables", None, "resume with the model of that run")
    return {name: array.astype(float) for name, array in best.state.items()}
