"""A run from the command line: its progress bar, and its folder filled as the points finish."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Event, Lock
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from isaxc.analysis.exact.plan import CHEAP_SECONDS
from isaxc.cli.folder import RunFolder, new_folder
from isaxc.compilation import Compilation, Listener
from isaxc.compiler import compile_model
from isaxc.diagnostics import InferenceError
from isaxc.frontend.importers.uai import UaiFile
from isaxc.frontend.lowering.lower import ModelFile
from isaxc.model import Run
from isaxc.results import Best, Result
from isaxc.stored.files import write_fitted, write_text
lazy from isaxc.frontend.importers.networks.bif import bif_text
lazy from isaxc.frontend.importers.networks.network import NetworkFile


class Recording(Listener):
    """The folder is made only once the model has compiled, so that a mistake leaves nothing behind."""

    def __init__(self, file: ModelFile, task: str, chosen: Path | None, points: int) -> None:
        self.file, self.task, self.chosen, self.points = file, task, chosen, points
        self.folder: RunFolder | None = None
        self.bar = _progress_bar() if sys.stderr.isatty() else None
        self._shares: dict[int, float] = {}
        self._failed: dict[int, Result] = {}  # the points before the first that compiled
        self._improving = Lock()  # a search reports from each of its threads

    def __enter__(self) -> Recording:
        if self.bar:
            self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar:
            self.bar.stop()
        if self.folder:
            self.folder.close()

    def compiled(self, point: int, compilation: Compilation) -> None:
        self._opened(compilation.options.resume).add_program(point, compilation.emitted)

    def _opened(self, resumed: Path | None = None) -> RunFolder:
        if not self.folder:
            self.folder = RunFolder(new_folder(Path(self.file.source.name).stem, self.chosen), self.task, self.points)
            if resumed:
                self.folder.carry_over(resumed)
            for failed in self._failed.items():
                self.finished(*failed)
        return self.folder

    def progressed(self, point: int, share: float, doing: str) -> None:
        if not self.bar:
            return
        self._shares[point] = share
        done = len(self.folder.results if self.folder else ())
        under_way = sum(self._shares.get(k, 0) for k in range(done, point + 2))
        where = f"point {done + 1} of {self.points}: " * (self.points > 1)
        self.bar.update(
            self.bar.task_ids[0],
            description=where + doing,
            total=self.points,
            completed=min(done + under_way, self.points - 1e-6),
        )

    def checkpoint_folder(self) -> Path | None:
        return self.folder.path if self.folder else None

    def improved(self, point: int, result: Result) -> None:
        assert self.folder
        with self._improving, suppress(OSError):  # the run goes on, since the disk may have room by its end
            for write, *arguments in self._other_files(point, result):
                write(*arguments)
            self.folder.add_unfinished(point, _as_answer(result))

    def finished(self, point: int, result: Result) -> None:
        if result.refusal and not self.folder:
            self._failed[point] = result
            return
        folder = self._opened()  # a count of 0 may need no program
        for write, *arguments in self._other_files(point, result):
            folder.write_later(write, *arguments)
        folder.add_result(point, _as_answer(result))

    def _other_files(self, point: int, result: Result) -> Iterator[tuple[Any, ...]]:
        """For each, a function that writes it and its arguments."""
        assert self.folder
        if result.learned:
            yield write_fitted, self.folder.path / (f"fitted-{point}.npz" if point else "fitted.npz"), result.learned
        if result.learned and isinstance(self.file, NetworkFile):
            yield write_text, self.folder.path / "fitted.bif", bif_text(self.file.tables_at(result.learned))
        for kind, text in uai_answers(result, self.file.sizes).items() if isinstance(self.file, UaiFile) else ():
            name = Path(self.file.source.name).name + f"-{point}" * (self.points > 1)
            yield write_text, self.folder.path / f"{name}.{kind}", text


def _progress_bar() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("compiling", total=None)
    return bar


def _as_answer(result: Result) -> Result:
    """Values that have not converged are there to go on from, and are no answer."""
    return replace(result, learned={}) if result.refusal else result


def best_path(result: Result, compiled: Callable[[str], Compilation]) -> Best | None:
    """To draw under a track of exact marginals. It is None unless it is wanted and cheap."""
    has_line = any(len(variable.shape) == 1 for variable in result.variables.values())
    if not (has_line and result.exact and result.marginals) or result.examples or result.average:
        return None
    compilation = compiled("cpu")
    model = replace(compilation.model.declared, run=Run(), reports=())  # it holds the run's observations already
    options = {"method": "exact", "time_limit": CHEAP_SECONDS, "memory_limit": compilation.options.memory_limit}
    try:
        search = compile_model(model, "optimize", options)
        return search.method.runner()([search], 0, Listener(), Event()).run()[0].as_declared(search.model).best
    except InferenceError:
        return None


def uai_answers(result: Result, sizes: Sequence[int]) -> dict[str, str]:
    """The text of each file in the formats of the UAI competition, by its suffix."""
    if result.examples:  # the formats have no place for them
        return {}
    found: dict[str, list[object]] = {}
    if result.log_z:
        found["PR"] = [f"{result.log_z.value / math.log(10):.12g}"]
    if result.marginals:
        rows = zip(sizes, result.marginals["x"].tolist(), strict=True)
        found["MAR"] = [len(sizes), *(f"{number:.12g}" for size, row in rows for number in (size, *row[:size]))]
    if result.best and result.query:
        pairs = [(site, value) for site, value in enumerate(result.best.state["x"].tolist()) if value >= 0]
        found["MMAP"] = [len(pairs), *(number for pair in pairs for number in pair)]
    elif result.best:
        found["MAP"] = [len(sizes), *result.best.state["x"].tolist()]
    return {kind: f"{kind}\n{' '.join(map(str, words))}\n" for kind, words in found.items()}
