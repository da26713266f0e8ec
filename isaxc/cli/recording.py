"""A run from the command line: its progress bar, and its folder filled as the points finish."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from isaxc.cli.folder import RunFolder, new_folder
from isaxc.compilation import Compilation, Listener
from isaxc.frontend.importers.uai import UaiFile
from isaxc.frontend.lowering.lower import ModelFile
from isaxc.output.competition import uai_answers
from isaxc.results import Result
from isaxc.stored.files import write_text
from isaxc.stored.fitted import write_fitted


class Recording(Listener):
    """The folder is made only once the model has compiled, so that a mistake leaves nothing behind."""

    def __init__(self, file: ModelFile, task: str, chosen: Path | None, points: int) -> None:
        self.file, self.task, self.chosen, self.points = file, task, chosen, points
        self.folder: RunFolder | None = None
        console = Console(stderr=True)
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
        )
        self.bar = Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False
        )
        self._line = self.bar.add_task("compiling", total=None)
        self._shares: dict[int, float] = {}
        self._failed: dict[int, Result] = {}  # the points before the first that compiled
        self._improving = Lock()  # a search reports from each of its threads

    def __enter__(self) -> Recording:
        self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self.bar.disable:
            self.bar.stop()
        if self.folder:
            self.folder.close()

    def compiled(self, point: int, compilation: Compilation) -> None:
        if not self.folder:
            self.folder = RunFolder(new_folder(Path(self.file.source.name).stem, self.chosen), self.task, self.points)
            if compilation.options.resume:
                self.folder.carry_over(compilation.options.resume)
            for failed in self._failed.items():
                self.finished(*failed)
        self.folder.add_program(point, compilation.emitted)

    def progressed(self, point: int, share: float, doing: str) -> None:
        self._shares[point] = share
        done = len(self.folder.results if self.folder else ())
        under_way = sum(self._shares.get(k, 0) for k in range(done, point + 2))
        where = f"point {done + 1} of {self.points}: " * (self.points > 1)
        self.bar.update(
            self._line,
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
        if not self.folder:
            self._failed[point] = result
            return
        for write, *arguments in self._other_files(point, result):
            self.folder.write_later(write, *arguments)
        self.folder.add_result(point, _as_answer(result))

    def _other_files(self, point: int, result: Result) -> Iterator[tuple[Any, ...]]:
        """For each, a function that writes it and its arguments."""
        assert self.folder
        if result.learned:
            yield write_fitted, self.folder.path / (f"fitted-{point}.npz" if point else "fitted.npz"), result.learned
        for kind, text in uai_answers(result, self.file.sizes).items() if isinstance(self.file, UaiFile) else ():
            name = Path(self.file.source.name).name + f"-{point}" * (self.points > 1)
            yield write_text, self.folder.path / f"{name}.{kind}", text


def _as_answer(result: Result) -> Result:
    """Values that have not converged are there to go on from, and are no answer."""
    return replace(result, learned={}) if result.refusal else result
