"""All marginals of UAI models, as whole processes from a cold cache, beside pyAgrum. isaxc must be twice as fast
where pyAgrum needs over 5 s, and no slower where pyAgrum needs under 1 s. Errors are the largest absolute
differences from the published log10 Z and marginals. Each side gets 60 s, and pyAgrum 8 GB.
pyAgrum's reader takes the axes of a table in another order, so it errs where tables are not symmetric.
"""

import math
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, Cases, Figure, Process, Row, TimedOut, gigabytes, rounded, side_by_side, verdict

TIME_LIMIT = 60
PEER_MEMORY = 8 * 10**9
SLOW_PEER, FLOOR = 5, 2
FAST_PEER = 1


def published_marginals(model: Path) -> list[np.ndarray]:
    numbers = map(float, Path(f"{model}.MAR").read_text().split()[1:])
    return [np.fromiter(numbers, float, count=int(next(numbers))) for _ in range(int(next(numbers)))]


def marginal_error(model: Path, marginals: list[list[float]]) -> str:
    pairs = zip(marginals, published_marginals(model), strict=True)
    return f"{np.max([np.abs(found[: len(right)] - right).max() for found, right in pairs]):.1e}"


def log_z_error(model: Path, log_z: float) -> str:
    return f"{abs(log_z / math.log(10) - float(Path(f'{model}.PR').read_text().split()[-1])):.1e}"


def whole(name: str, process: Process, marginals: list[list[float]], model: Path) -> Figure:
    cells = {f"{name}'s memory": gigabytes(process.peak_bytes), f"{name}'s MAR error": marginal_error(model, marginals)}
    return Figure(process.seconds, "s", cells)


def compare(bench: Bench, model: Path) -> Row:
    evidence = f"{model}.evid"
    time_limit = 10 if bench.quick else TIME_LIMIT

    def with_isaxc() -> Figure:
        process = bench.infer(model, "--evidence", evidence, "--method", "exact", time_limit=time_limit)
        figure = whole("isaxc", process, process.result["marginals"]["x"], model)
        figure.cells["isaxc's PR error"] = log_z_error(model, process.result["log_z"]["value"])
        return figure

    def with_pyagrum() -> Figure:
        files = {"model": model, "evidence": evidence}
        process = bench.script("pyagrum_uai", files, time_limit=time_limit, memory_limit=PEER_MEMORY)
        return whole("pyAgrum", process, process.answer, model)

    ours, theirs = bench.best(with_isaxc, 2), bench.best(with_pyagrum, 2)
    slow = isinstance(theirs, Figure) and theirs.value > SLOW_PEER
    row = side_by_side(ours, "pyAgrum", theirs, FLOOR if slow else None)
    seconds = ours.value if isinstance(ours, Figure) else math.inf
    if isinstance(theirs, Figure) and theirs.value < FAST_PEER:
        row["Floor"] = verdict("1x", seconds <= theirs.value)
    if isinstance(theirs, TimedOut) and isinstance(ours, Figure):
        least = theirs.seconds / seconds
        row |= {"Ratio": f"over {rounded(least)}x", "Floor": verdict(f"{FLOOR}x", least >= FLOOR)}
    return row


def cases(bench: Bench) -> Cases:
    solved = sorted(bench.data.glob("uai/*.uai.MAR")) if bench.data else []
    if not solved:
        print("uai: skipped; give --data a folder with uai/NAME.uai and its .evid, .PR and .MAR", file=sys.stderr)
    models = [answers.with_suffix("") for answers in solved]
    if bench.quick:
        models = sorted(models, key=lambda model: model.stat().st_size)[:3]
    return {model.stem: partial(compare, bench, model) for model in models}
