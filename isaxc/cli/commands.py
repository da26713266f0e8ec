"""What each command does."""

import math
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
lazy from rich.console import Console

from isaxc import data as data_files
from isaxc import limits
from isaxc.api import LoadedModel
from isaxc.cli import process
from isaxc.cli.cache import cache_compiled_code
from isaxc.cli.folder import new_folder, require_unused, write_program
from isaxc.devices import expected_device
from isaxc.diagnostics import Diagnostic, IsaxcError, UsageError, plural, printable
from isaxc.extras import import_extra
from isaxc.frontend.importers import open_file
from isaxc.frontend.lowering.bindings import Bundled, Typed, extern_function
from isaxc.frontend.lowering.lower import require_bindable
from isaxc.frontend.syntax import tree as ast
from isaxc.options import read_options
from isaxc.output.explain import explanation
from isaxc.results import Result
from isaxc.stored.files import require_known_format
lazy from isaxc.cli.recording import Recording, best_path
lazy from isaxc.cli.workers import run_digests, work_for_the_first
lazy from isaxc.output.plots import save_plan_plot, save_plots
lazy from isaxc.output.summary import show_results
lazy from isaxc.runtime.chains.hosts import joined

COLOURS = {"error": "red", "warning": "yellow", "note": "blue"}


def tell(*diagnostics: Diagnostic) -> None:
    for diagnostic in diagnostics:
        word = f"{diagnostic.severity}:"
        click.echo(
            str(diagnostic).replace(word, click.style(word, COLOURS[diagnostic.severity], bold=True), 1), err=True
        )


def check(output: Path | None, plot: bool, device: str | None, **arguments: Any) -> None:
    if output and not plot:
        raise UsageError("`check` writes nothing without `--plot`", None, "add `--plot`, or use `emit -o FOLDER`")
    if plot:
        import_extra("matplotlib", "--plot")
    model, options = _opened(**arguments)
    points = model.compilations(model.planned_task(options), options)
    click.echo(explanation(compilation := points[0](device or expected_device()), len(points)))
    if plot:
        folder = new_folder(Path(model.file.source.name).stem, output)
        write_program(folder, compilation.emitted)
        click.echo(printable(f"saved in {folder}{os.sep}, with {save_plan_plot(folder, compilation)}"))


def emit(output: Path | None, device: str | None, **arguments: Any) -> None:
    model, options = _opened(**arguments)
    emitted = model.compilations(model.planned_task(options), options)[0](device or expected_device()).emitted
    if output:
        write_program(new_folder("", output), emitted)
        return
    click.echo(emitted.source.encode(), nl=False)  # Python source is UTF-8, whatever the terminal is
    if emitted.stored:
        tell(Diagnostic("this program reads arrays.npz", None, "`-o FOLDER` writes both", "note"))


def run(
    task: str | None, coordinator: str | None, processes: int | None, process_id: int | None, **arguments: Any
) -> None:
    shown = {name: arguments.pop(name) for name in ("output", "json", "plot")}
    _require_cluster(coordinator, processes, process_id)
    if shown["output"] and not process_id:
        require_unused(shown["output"])
    if shown["plot"]:
        import_extra("matplotlib", "--plot")
    cache_compiled_code()  # before an extern's file can import JAX
    model, options = _opened(task=task, **arguments)
    task = task or model.task_for(options)
    if coordinator:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # XLA's warnings about other hosts would bury our own
    if not (coordinator and processes):
        _record(model, task, options, **shown)
        return
    if process_id:  # it calls no extern, and JAX would abort a slow exit once process 0 has gone
        process.externs.clear()
    with joined(coordinator, processes, process_id or 0, run_digests(model, task, options), process.interrupt_once):
        if process_id:
            shards = work_for_the_first(process_id, model.compilations(task, options))
            tell(Diagnostic(f"swept {plural(shards, 'shard')} of chains for process 0", severity="note"))
        else:
            _record(model, task, options, **shown)


def _require_cluster(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    if (coordinator, processes, process_id) == (None, None, None):
        return
    if coordinator is None or processes is None or process_id is None:
        raise UsageError("`--coordinator`, `--processes` and `--process-id` go together", None, "give all three")
    if not re.fullmatch(r".+:\d+", coordinator):
        raise UsageError(f"`{coordinator}` is not an address", None, "write the host of process 0, as in `node1:7531`")
    if process_id >= processes:
        raise UsageError(f"there is no process {process_id}", None, f"they count from 0 to {processes - 1}")


def _record(
    model: LoadedModel, task: str, options: dict[str, Any], output: Path | None, json: bool, plot: bool
) -> None:
    scan = model.scan_of_results(task, options)
    scanned, name = list(scan), Path(model.file.source.name)
    points, drawn = model.compilations(task, options), None
    recording = Recording(model.file, task, output, math.prod(map(len, scan.values())))
    try:
        with recording:
            model.execute(task, options, recording)
    except (IsaxcError, KeyboardInterrupt) as error:
        if recording.folder and (recording.folder.results or isinstance(error, KeyboardInterrupt)):
            _report(recording.folder, name.name, scanned, json, plot)
        raise
    if plot and not scanned and recording.folder:
        drawn = [replace(r, best=r.best or best_path(r, points[0])) for r in recording.folder.results]
    _report(recording.folder, name.name, scanned, json, plot, drawn)


def _report(
    folder: Any, name: str, scanned: Sequence[str], json: bool, plot: bool, drawn: Sequence[Result] | None = None
) -> None:
    if folder is None:
        return
    if json:
        click.echo(folder.json(), nl=False)
    else:
        show_results(
            Console(highlight=False, width=None if sys.stdout.isatty() else 200), name, folder.results, scanned
        )
    pictures = []
    if plot and folder.results:
        pictures = save_plots(folder.path, drawn or folder.results, scanned)
    listed = ", ".join(pictures[:4]) + ", ..." * (len(pictures) > 4)
    click.echo(
        printable(f"saved in {folder.path}{os.sep}" + f", with {listed}" * bool(pictures)),
        err=json or not any(r.has_answers for r in folder.results),
    )


def _opened(
    file: Path,
    definitions: Sequence[str],
    data: Sequence[Path],
    format: str | None,
    evidence: Path | None,
    maximize: bool,
    task: str | None = None,
    **flags: Any,
) -> tuple[LoadedModel, dict[str, Any]]:
    options = {name: value for name, value in flags.items() if value not in (None, ())}
    read_options(options)
    source = open_file(file, format, evidence, maximize)
    bound: dict[str, object] = {}
    for path in data:
        require_known_format(path)
        bound |= {name: Bundled(value, str(path)) for name, value in data_files.read_bundle(path).items()}
    typed = _definitions(definitions)
    require_bindable({**bound, **typed}, source.bindable)
    scanned = {name: values for name in typed if name in source.parameters and (values := _scan(name, typed[name]))}
    bound |= typed
    for node in (node for node in source.statements if isinstance(node, ast.Extern) and node.name.text in typed):
        name = node.name.text  # its file runs once, and not again at each point of a scan
        bound[name] = function = extern_function(name, typed[name], node.span)
        process.externs.append(function)
    model = LoadedModel(source, {name: value for name, value in bound.items() if name not in scanned}, scanned)
    tell(*model.warnings_for(task or model.planned_task(options), options))
    return model, options


def _definitions(definitions: Sequence[str]) -> Mapping[str, Typed]:
    typed: dict[str, Typed] = {}
    for definition in definitions:
        name, _, text = (part.strip() for part in definition.partition("="))
        if not text or name in typed:
            raise UsageError(
                f"`-D {definition}` {'binds a name again' if text else 'has no value'}",
                None,
                "write `-D J=1.5`, or `-D J=1,2` to scan",
            )
        typed[name] = Typed(f"-D {name}", text)
    return typed


def _scan(name: str, value: Typed) -> tuple[object, ...]:
    """The values of `a,b,c` or `first:last:count`, or none if this is a single value."""
    if ":" in value.text:
        try:
            first, last, count = value.text.split(":")
            limits.require_within(int(count), limits.SCAN_POINTS, "scan points", None)
            points = np.linspace(float(first), float(last), int(count))
        except ValueError:
            points = np.zeros(0)
        if not len(points):
            raise UsageError(
                f"`{value.text}` is not a scan of `{name}`", None, "write `first:last:count`, such as `0.3:0.6:16`"
            )
        return tuple(float(f"{point:.14g}") for point in points)
    listed = Typed(value.flag, f"[{value.text}]").expression()
    items = listed.items if isinstance(listed, ast.ListLiteral) else ()
    return tuple(Typed(value.flag, item.span.text) for item in items) if len(items) > 1 else ()
