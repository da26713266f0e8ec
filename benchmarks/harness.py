"""What the suites share: running a process, keeping the best of several runs, and tables."""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
MODELS = ROOT / "benchmarks" / "models"
TIME_LIMIT = 180
REPEATS = 3
PATIENCE = 15  # seconds; a run this long is steady enough not to be repeated

Row = dict[str, str]
Cases = dict[str, Callable[[], Row]]  # each piece of work, and how to measure it


class Failure(Exception):
    """A run that gave no figure. Its text goes in the table."""


class TimedOut(Failure):
    def __init__(self, seconds: int) -> None:
        super().__init__(f"over {seconds} s")
        self.seconds = seconds


@dataclass(frozen=True)
class Process:
    output: str
    seconds: float
    peak_bytes: int

    @property
    def answer(self) -> Any:
        return json.loads(self.output)

    @property
    def result(self) -> Any:
        """The one scan point of `isaxc --json`."""
        return self.answer["results"][0]


@dataclass(frozen=True)
class Figure:
    """A rate or a time, and the cells that go with it."""

    value: float
    unit: str
    cells: Row = field(default_factory=dict)

    @property
    def speed(self) -> float:
        return 1 / self.value if self.unit == "s" else self.value

    def __str__(self) -> str:
        return f"{rounded(self.value)} {self.unit}"


@dataclass(frozen=True)
class Bench:
    scratch: Path
    quick: bool
    gpu: bool
    data: Path | None
    seed: int

    def near(self, size: int, step: int = 1) -> int:
        """A multiple of `step` within a quarter of `size`, so that no constant can be fitted to one input."""
        factor = 1.25 ** random.Random(f"{self.seed} {size}").uniform(-1, 1)
        return step * max(1, round(size * factor / step))

    @property
    def repeats(self) -> int:
        return 1 if self.quick else REPEATS

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def python(
        self,
        *arguments: object,
        cache: Path | None = None,
        time_limit: int = TIME_LIMIT,
        memory_limit: int = 0,
        interpreter: str = sys.executable,
    ) -> Process:
        """Without `cache`, isaxc's cache of compiled code starts empty."""
        report = self.new_folder() / "report.json"
        environment = os.environ | {"ISAXC_CACHE": str(cache or self.new_folder())}
        for name in ("PYTHONDONTWRITEBYTECODE", "JAX_COMPILATION_CACHE_DIR"):
            environment.pop(name, None)
        launcher = [sys.executable, "-m", "benchmarks.launcher", report, time_limit, memory_limit]
        command = [str(word) for word in (*launcher, interpreter, *arguments)]
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True)
        code, seconds, peak_bytes = json.loads(report.read_text())
        if code == -signal.SIGALRM:
            raise TimedOut(time_limit)
        if code:
            print(done.stderr[-2000:], file=sys.stderr)
            out_of_memory = "MemoryError" in done.stderr or "bad_alloc" in done.stderr
            raise Failure("out of memory" if out_of_memory else f"exit {code}")
        return Process(done.stdout, seconds, peak_bytes)

    def isaxc(self, *arguments: object, **limits: Any) -> Process:
        return self.python("-m", "isaxc", *arguments, **limits)

    def infer(self, model: Path, *arguments: object, **limits: Any) -> Process:
        return self.isaxc("infer", model, *arguments, "--json", "-o", self.new_folder(), **limits)

    def script(self, name: str, keywords: dict[str, Any], **limits: Any) -> Process:
        """One of `peers`. Its name starts with that of the package that it times.

        A package that this Python lacks is run by the one whose path is in PEER_PYTHON.
        """
        if not (python := sys.executable if find_spec(name.split("_")[0]) else os.environ.get("PEER_PYTHON")):
            raise Failure("absent")
        arguments = "-m", f"benchmarks.peers.{name}", json.dumps(keywords, default=str)
        return self.python(*arguments, interpreter=python, **limits)

    def best(self, measure: Callable[[], Figure], repeats: int = REPEATS) -> Figure | Failure:
        figures = []
        try:
            for _ in range(min(repeats, self.repeats)):
                figures.append(measure())
                if figures[-1].unit == "s" and figures[-1].value > PATIENCE:
                    break
        except Failure as failure:
            return failure
        return max(figures, key=lambda figure: figure.speed)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def bindings(**values: object) -> list[str]:
    return [word for name, value in values.items() for word in ("-D", f"{name}={value}")]


def rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"


def gigabytes(count: float) -> str:
    return f"{count / 1e9:.2f} GB"


def verdict(bound: str, met: bool) -> str:
    return f"{bound}: {'met' if met else '**missed**'}"


def side_by_side(ours: Figure | Failure, peer: str, theirs: Figure | Failure, floor: float | None) -> Row:
    """The ratio is how many times faster isaxc is."""
    row = {"isaxc": str(ours), peer: str(theirs), "Ratio": "", "Floor": f"{floor:g}x" if floor else ""}
    if isinstance(ours, Figure) and isinstance(theirs, Figure):
        ratio = ours.speed / theirs.speed
        row["Ratio"] = f"{rounded(ratio)}x"
        if floor:
            row["Floor"] = verdict(row["Floor"], ratio >= floor)
    for side in (ours, theirs):
        if isinstance(side, Figure):
            row |= side.cells
    return row


def alone(ours: Figure | Failure) -> Row:
    return {"isaxc": str(ours)} | (ours.cells if isinstance(ours, Figure) else {})


def within_limits(
    bench: Bench, run: Callable[[], Process], seconds: float | None = None, peak_bytes: float | None = None
) -> Row:
    """A whole process of isaxc that has no peer."""

    def measure() -> Figure:
        process = run()
        limits = []
        if seconds:
            limits.append(verdict(f"{seconds:g} s", process.seconds <= seconds))
        if peak_bytes:
            limits.append(verdict(f"{peak_bytes / 1e9:g} GB", process.peak_bytes <= peak_bytes))
        cells = {"Peak memory": gigabytes(process.peak_bytes), "Limit": "; ".join(limits)}
        return Figure(process.seconds, "s", cells)

    return alone(bench.best(measure))


def markdown(rows: Sequence[Row]) -> str:
    columns = list(dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row))
    lines = [columns, ["---"] * len(columns), *([row.get(name, "") for name in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
