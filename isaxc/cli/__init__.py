"""The command line: arguments and exit codes."""

import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from isaxc.cli import commands, process
from isaxc.devices import DEVICES
from isaxc.diagnostics import Diagnostic, IsaxcError, refusing_out_of_memory
from isaxc.extras import import_extra
from isaxc.frontend.importers import FORMATS
from isaxc.methods import METHODS
from isaxc.options import OPTIONS
lazy from isaxc.editors.server import serve

INTERRUPTED, BUG = 130, 70
TASKS = {
    "run": "Do what the file's `run` statement says (the default).",
    "infer": "Answer the reports, or else the marginals.",
    "optimize": "Find the assignment with the highest score.",
    "evolve": "Follow chains from their starts, and give each report at each time.",
    "fit": "Adjust what the model declares with `learn`, to fit the examples.",
}

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class _FileFirst(click.Group):
    """`isaxc FILE` is `isaxc run FILE`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, "-h", "--help", "--version"):
            args = ["run", *args]
        return super().parse_args(ctx, args)


def _takes(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _flag(name: str) -> Decorator:
    flag, metavar, text = f"--{name.replace('_', '-')}", OPTIONS[name]["metavar"], OPTIONS[name]["help"]
    text = f"auto, {', '.join(METHODS)}. {text}" if name == "method" else text
    if not metavar:
        return click.option(f"{flag}/--no-{flag[2:]}", default=None, help=text)
    return click.option(flag, metavar=metavar, help=text, multiple="=" in metavar)


existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)
model_arguments = _takes(
    click.argument("file", type=existing_file),
    click.option(
        "-D", "definitions", metavar="NAME=VALUE", multiple=True, help="Bind a name. J=1,2 and beta=0.3:0.6:16 scan."
    ),
    click.option("--data", multiple=True, type=existing_file, help="Bind every name in an .npz or JSON file."),
    click.option("--format", type=click.Choice(FORMATS), help="The kind of FILE, where its suffix does not say."),
    click.option("--evidence", type=existing_file, help="The evidence file of a UAI model."),
    click.option("--maximize", is_flag=True, help="Maximise a QUBO, which is otherwise minimised."),
    *map(_flag, OPTIONS),
)
output_argument = click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="A new or empty folder to write to."
)
device_argument = click.option(
    "--device", type=click.Choice(DEVICES), help="Plan for a machine with this device. Default: as a run would here."
)
run_arguments = _takes(
    model_arguments,
    output_argument,
    click.option("--json", is_flag=True, help="Print result.json in place of the summary."),
    click.option("--plot", is_flag=True, help="Save pictures too."),
    click.option("--coordinator", metavar="HOST:PORT", help="For several hosts: where process 0 listens."),
    click.option("--processes", type=click.IntRange(1), metavar="N", help="For several hosts: how many."),
    click.option("--process-id", type=click.IntRange(0), metavar="K", help="For several hosts: this one, from 0."),
)


@click.group(cls=_FileFirst, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="isaxc")
def isaxc() -> None:
    """Compile a discrete probabilistic model to JAX, and run it.

    `isaxc FILE` does what the file's `run` statement says. `isaxc run --help` lists the options.
    """


for name, text in TASKS.items():
    task = None if name == "run" else name
    isaxc.command(name, help=text)(run_arguments(partial(commands.run, task)))


@isaxc.command()
@model_arguments
@output_argument
@device_argument
@click.option("--plot", is_flag=True, help="Save a picture of the plan.")
def check(**arguments: Any) -> None:
    """Show errors, then the plan. Nothing runs."""
    commands.check(**arguments)


@isaxc.command()
@model_arguments
@output_argument
@device_argument
def emit(**arguments: Any) -> None:
    """Write the program, to standard output without -o."""
    commands.emit(**arguments)


@isaxc.command()
@click.option("--stdio", is_flag=True, hidden=True)  # some editors always pass it
def lsp(stdio: bool) -> None:
    """Serve errors and shapes to an editor, over standard input and output."""
    import_extra("pygls", "isaxc lsp")
    serve()


def exit_code(arguments: Sequence[str] | None = None) -> int:
    try:
        with refusing_out_of_memory():
            return int(isaxc.main(arguments, "isaxc", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except IsaxcError as error:
        commands.tell(*error.diagnostics)
        return error.exit_code
    except KeyboardInterrupt, click.Abort:
        commands.tell(Diagnostic("interrupted"))
        return INTERRUPTED
    except OSError as error:
        where = f"`{error.filename}`: " if error.filename else ""
        commands.tell(
            Diagnostic(f"{where}{error.strerror or error}", None, "give `-o` a folder that can be written, with room")
        )
        return 2
    except Exception:
        traceback.print_exc()
        commands.tell(Diagnostic("this is a bug in isaxc", None, "please report it, with the model and the text above"))
        return BUG


def main() -> None:
    process.prepare()
    process.leave(exit_code())
