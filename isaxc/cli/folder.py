"""The folder of one run. Every file appears whole or not at all, and nothing that was there is overwritten."""

import csv
import io
import json
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from pathlib import Path
from threading import Event, RLock
from typing import Any

from isaxc.backend.emit import Emitted
from isaxc.diagnostics import UsageError, printable
from isaxc.format_number import FORMAT
from isaxc.output.rows import rows_of
from isaxc.results import Result
from isaxc.stored.files import write_arrays, write_text, write_train
from isaxc.stored.writing import as_json, as_members, write_unfinished
lazy from isaxc.stored import resuming
lazy from isaxc.stored.reading import read

SHORTEST_WAIT, LONGEST_WAIT = 0.5, 20.0  # seconds between two saves of the list of points
LISTED_AT_ONCE = 4  # of the first points, so that a disk that is nearly full still gets a folder that opens
WRITERS = 8  # a disk syncs several files in about the time of one
CARRIED = "this is from the run that was resumed"


def require_unused(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UsageError(f"`{path}` is already in use", None, "give a new or empty folder; isaxc overwrites nothing")


def new_folder(model_name: str, chosen: Path | None) -> Path:
    """Claimed by creating something, so that two runs at once cannot share it."""
    if chosen:
        chosen.mkdir(parents=True, exist_ok=True)
        require_unused(chosen)
        try:
            (chosen / "program.py").touch(exist_ok=False)
        except FileExistsError:
            require_unused(chosen)
        return chosen
    parent = Path(f"{model_name}.out")
    parent.mkdir(exist_ok=True)
    for number in count(1 + max((int(p.name) for p in parent.iterdir() if p.name.isdecimal()), default=0)):
        try:
            (folder := parent / f"{number:03}").mkdir()
            break
        except FileExistsError:
            continue
    return folder


def write_program(folder: Path, emitted: Emitted) -> None:
    folder.mkdir(exist_ok=True)
    write_text(folder / "program.py", emitted.source)
    write_arrays(folder / "arrays.npz", emitted.stored)


class RunFolder:
    """Other threads write it, so that the run does not wait for the disk. `close` raises any error that they met."""

    def __init__(self, path: Path, task: str, points: int) -> None:
        self.path, self.task, self.points = path, task, points
        self.results: list[Result] = []
        self._entries: list[str] = []
        self._logics: set[str] = set()
        self._unfinished: set[int] = set()
        self._writes: deque[tuple[int, Future[None]]] = deque()  # each with how many points came before it
        self._writers, self._closed, self._saving = ThreadPoolExecutor(WRITERS), Event(), RLock()
        self._saver = self._writers.submit(self._keep_saving)

    def write_later(self, write: Callable[..., None], *arguments: Any) -> None:
        if self._saver.done():
            self._saver.result()
        self._writes.append((len(self.results), self._writers.submit(write, *arguments)))

    def add_program(self, point: int, emitted: Emitted) -> None:
        """A later point gets a folder of its own if its program differs by more than its numbers."""
        if emitted.logic not in self._logics:
            self.write_later(write_program, self.path / f"point-{point}" if self._logics else self.path, emitted)
            self._logics.add(emitted.logic)

    def add_unfinished(self, point: int, result: Result) -> None:
        with self._saving:
            write_unfinished(self.path, point, result)
            self._unfinished.add(point)
        self._save()

    def carry_over(self, earlier: Path) -> None:
        """What the resumed run holds for each point, in case this one stops before it gets there."""
        if self.task == "optimize":
            saved = read(earlier)
            for point, result in enumerate((saved if isinstance(saved, list) else [saved])[: self.points]):
                self.write_later(write_unfinished, self.path, point, replace(result, notes=[CARRIED]))
                self._unfinished.add(point)
        else:
            was_complete = resuming.is_complete(earlier)
            for point in (k for k in range(self.points) if resuming.checkpoint_path(earlier, k).exists()):
                self.write_later(_copy_checkpoint, earlier, self.path, point, was_complete)
        self._flush()

    def add_result(self, point: int, result: Result) -> None:
        self.write_later(write_arrays, self.path / f"result-{point}.npz", as_members(result))
        if result.train:
            self.write_later(write_train, self.path / (f"train-{point}.npz" if point else "train.npz"), result.train)
        if result.program:  # the run changed its moves or tuned its ladder
            self._flush()  # its first program must not be written after this one
            self.write_later(write_program, self.path / f"point-{point}" if point else self.path, result.program)
        # Ctrl-C may cut this short, and the point is then added again.
        self._entries[point:] = [json.dumps(as_json(result), allow_nan=False)]
        self.results[point:] = [result]
        if point < min(LISTED_AT_ONCE, self.points - 1):
            self._save()

    def json(self, count: int | None = None) -> str:
        results = self.results[:count]
        complete = len(results) == self.points and not any(r.refusal or r.unfinished for r in results)
        header = json.dumps({"format": FORMAT, "task": self.task, "complete": complete, "points": self.points})
        return header[:-1] + ', "results": [\n' + ",\n".join(self._entries[: len(results)]) + "\n]}\n"

    def close(self) -> None:
        self._closed.set()
        try:
            self._saver.result()
        finally:
            self._writers.shutdown()

    def _keep_saving(self) -> None:
        """Saving after every point would take a long scan quadratic time."""
        saved, cost = None, 0.0
        while not self._closed.wait(min(max(SHORTEST_WAIT, 50 * cost), LONGEST_WAIT)):
            if saved != len(self.results):
                began, saved = time.thread_time(), self._save()
                cost = time.thread_time() - began
        self._save()

    def _flush(self) -> None:
        with self._saving:
            for _ in range(len(self._writes)):
                self._writes[0][1].result()  # one that failed stays, so that no list of points names its file
                self._writes.popleft()

    def _save(self) -> int:
        """The list of the points comes after their own files. Gives how many it lists."""
        with self._saving:
            count = len(self.results)
            try:
                self._flush()
            except OSError:  # the points before the file that failed are still worth listing
                count = self._writes[0][0]
                raise
            finally:
                write_text(self.path / "result.json", self.json(count))
                write_text(self.path / "summary.csv", _summary(self.results[:count]))
            for point in self._unfinished.intersection(range(count)):
                (self.path / f"unfinished-{point}.npz").unlink()
                self._unfinished.remove(point)
        return count


def _copy_checkpoint(source: Path, target: Path, point: int, was_complete: bool) -> None:
    """A complete run has no sweeps left that it was asked for, so the next `sweeps` extends it, and only once."""
    saved = resuming.load(resuming.checkpoint_path(source, point))
    resuming.save(resuming.checkpoint_path(target, point), saved | {"asked": None} if was_complete else saved)


def _summary(results: Sequence[Result]) -> str:
    rows = [
        {_inert(heading): str(cell).lower() if isinstance(cell, bool) else cell for heading, cell in row.items()}
        for result in results
        for row in rows_of(result)
    ]
    text = io.StringIO()
    table = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)), lineterminator="\n")
    table.writeheader()
    table.writerows(rows)
    return text.getvalue()


def _inert(label: object) -> str:
    """Many spreadsheets start a new cell, which might be a formula, at a semicolon, a tab or a line break."""
    return printable(str(label)).replace(";", "\\x3b")
