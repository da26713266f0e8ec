"""The folder of one run. Every file appears whole or not at all, and nothing that was there is overwritten."""

import csv
import io
import json
import time
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from isaxc.backend.emit import Emitted
from isaxc.diagnostics import UsageError, printable
from isaxc.output.rows import rows_of
from isaxc.results import Result
from isaxc.stored import FORMAT
from isaxc.stored.files import write_arrays, write_text, write_train
from isaxc.stored.writing import as_json, as_members, write_unfinished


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
    write_text(folder / "program.py", emitted.source)
    write_arrays(folder / "arrays.npz", emitted.stored)


class RunFolder:
    def __init__(self, path: Path, task: str, points: int) -> None:
        self.path, self.task, self.points = path, task, points
        self.results: list[Result] = []
        self._entries: list[str] = []
        self._logics: set[str] = set()
        self._unfinished: set[int] = set()
        self._saved_at = 0.0

    def add_program(self, point: int, emitted: Emitted) -> None:
        """A later point gets a folder of its own if its program differs by more than its numbers."""
        if emitted.logic not in self._logics:
            folder = self.path / f"point-{point}" if self._logics else self.path
            folder.mkdir(exist_ok=True)
            write_program(folder, emitted)
            self._logics.add(emitted.logic)

    def add_unfinished(self, point: int, result: Result) -> None:
        write_unfinished(self.path, point, result)
        self._unfinished.add(point)
        self.save()

    def add_result(self, point: int, result: Result) -> None:
        write_arrays(self.path / f"result-{point}.npz", as_members(result))
        if result.train:
            write_train(self.path / (f"train-{point}.npz" if point else "train.npz"), result.train)
        if result.program:  # the run changed its moves or tuned its ladder
            folder = self.path / f"point-{point}" if point else self.path
            folder.mkdir(exist_ok=True)
            write_program(folder, result.program)
        self.results.append(result)
        self._entries.append(json.dumps(as_json(result), allow_nan=False))
        if len(self.results) < 100 or time.monotonic() > self._saved_at + 1:  # or a long scan would take quadratic time
            self.save()

    def json(self) -> str:
        complete = len(self.results) == self.points and not any(r.refusal or r.unfinished for r in self.results)
        header = json.dumps({"format": FORMAT, "task": self.task, "complete": complete, "points": self.points})
        return header[:-1] + ', "results": [\n' + ",\n".join(self._entries) + "\n]}\n"

    def save(self) -> None:
        write_text(self.path / "result.json", self.json())
        write_text(self.path / "summary.csv", _summary(self.results))
        for point in [point for point in self._unfinished if point < len(self.results)]:
            (self.path / f"unfinished-{point}.npz").unlink()
            self._unfinished.remove(point)
        self._saved_at = time.monotonic()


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
