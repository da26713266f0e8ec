"""Which options each method takes. An option that the method would ignore is refused."""

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from isaxc.compilation import Method
from isaxc.diagnostics import ModelError, Span, UsageError, listed, suggestion
from isaxc.methods import METHODS, ROWS
from isaxc.model import Run
from isaxc.options import Options, read_options
from isaxc.schedules import NamedCurves
lazy from isaxc.stored.resuming import sampled_every_point

BY_EVERY_METHOD = {
    "infer": {"likelihood", "average"},
    "optimize": {"likelihood", "top"},
    "fit": set(),
    "evolve": {"likelihood"},
}
TAKEN = {
    task: {
        name: BY_EVERY_METHOD[task] | method.options[task] for name, method in METHODS.items() if task in method.options
    }
    for task in BY_EVERY_METHOD
}
LISTED = {name for methods in TAKEN.values() for names in methods.values() for name in names}
# These leave `auto` free to be exact. A resumed scan may have exact points, and no start beats a proved optimum.
KEEP_EXACT = {"infer": {"resume"}, "optimize": {"resume", "init", "target"}, "fit": set()}
FIT_HINTS = {"sweeps": "give `steps`", "resume": "go on with `--data FOLDER/fitted.npz`"}


def applicable_options(task: str, given: Mapping[str, Any], run: Run | None) -> Options:
    """As `read_options`, but every option acts. Those of `run` give way to the caller's choice of method."""
    own = read_options(given)
    _require_known(own.method, None)
    if run and "method" in run.options:
        _require_known(run.options["method"], run.spans["method"])
    if run:
        run = replace(run, options=_still_applicable(task, run, own, given.get("method")))
    options = read_options(given, run)
    if options.method not in ("auto", *TAKEN[task]):
        hint = (
            "use `optimize`"
            if options.method in TAKEN["optimize"] and task == "infer"
            else f"use {_any_of(TAKEN[task])}"
        )
        raise UsageError(f"`{task}` cannot be done with the method `{options.method}`", None, hint)
    if task != "evolve" and isinstance(options.schedule, NamedCurves):
        raise UsageError(f"the `schedule` of `{task}` takes no NAME=", None, "leave the name out, or use `evolve`")
    if options.trace and (options.average or options.examples):
        raise UsageError("`trace` follows the chains of one model", None, "leave out `average` or `examples`")
    if task == "evolve" and options.examples:
        raise UsageError("`evolve` takes no `examples`", None, "scan a parameter, or run each example in turn")
    names = stated(options)
    for count, name in enumerate(names, 1):
        if not methods_taking(task, names[:count], options.method):
            error = _refusal(task, name, names[: count - 1], options.method)
            if run and given.get(name) is None and name in run.spans:
                error.place_at(run.spans[name])
            raise error
    must_sample = task == "fit" and options.method == "auto" and rules_out_exact(task, options)
    return replace(options, method="gibbs") if must_sample else options


def candidates(task: str, options: Options) -> tuple[list[Method[Any]], str]:
    """The methods to try in turn, and the reason if the options have settled that `exact` is not the first."""
    if options.method != "auto":
        return [method for method in ROWS if method.name == options.method], "it was asked for"
    if task == "evolve":
        return [METHODS["dynamics"]], "it was asked for" if options.dynamics else "no other `dynamics` was asked for"
    names, reason = methods_taking(task, stated(options)), ""
    if steering := rules_out_exact(task, options):
        reason = f"`{steering}` was given"
    elif options.resume and sampled_every_point(options.resume):
        names, reason = [name for name in names if name != "mps"], "the run that it resumes was sampled"
    else:
        names.append("exact")
    return [method for method in ROWS if method.name in names and method.is_automatic], reason


def unsuited_option(task: str, options: Options) -> UsageError:
    """For when the methods that an option selects all pass a model over."""
    option = rules_out_exact(task, options) or ""
    takers, anneal = methods_taking(task, [option]), "; to anneal, use `optimize`" * (option == "schedule")
    which = "that method does not suit" if len(takers) == 1 else "neither suits"
    message = f"under `{task}` only {_any_of(takers)} takes `{option}`, and {which} this model"
    return UsageError(message, None, f"leave it out, or insist with `--method {takers[0]}`{anneal}")


def stated(options: Options) -> list[str]:
    """The options that not every method takes, and that differ from their defaults."""
    default = vars(Options())
    return [name for name, value in vars(options).items() if name in LISTED and value not in (default[name], {})]


def methods_taking(task: str, names: Iterable[str], method: str = "auto") -> list[str]:
    """Those that take all these options, among the ones that `method` allows."""
    wanted = set(names)
    return [own for own, taken in TAKEN[task].items() if wanted <= taken and method in ("auto", own)]


def rules_out_exact(task: str, options: Options) -> str | None:
    """An option that steers `auto` to another method."""
    if "exact" not in TAKEN[task]:
        return None
    return next((name for name in stated(options) if name not in TAKEN[task]["exact"] | KEEP_EXACT[task]), None)


def asks_only_for_exact(options: Options) -> bool:
    """Whether exact marginals and log Z, or else one best assignment, are all that is wanted."""
    return options.method in ("auto", "exact") and {"likelihood", "log_z", "error"}.issuperset(stated(options))


def _require_known(method: object, written: Span | None) -> None:
    if method not in (names := ("auto", *METHODS)):
        message = f"`method` must be one of {', '.join(names)}, not {reprlib.repr(method)}"
        raise (ModelError if written else UsageError)(message, written, suggestion(str(method), names))


def _still_applicable(task: str, run: Run, own: Options, method: str | None) -> dict[str, Any]:
    written = run.options.get("method", "auto")
    before, after = methods_taking(task, (), written), methods_taking(task, stated(own), method or written)
    if method == "auto" != written:  # or the options of a train would steer straight back to it
        after = [each for each in after if each not in ("cross", "mps")] or after
    if not after or after == before:
        return dict(run.options)
    dropped = LISTED.intersection(*(LISTED - TAKEN[task][each] for each in after))
    return {name: value for name, value in run.options.items() if name not in dropped}


def _refusal(task: str, name: str, earlier: list[str], method: str) -> UsageError:
    if not (takers := methods_taking(task, [name])):
        tasks = _any_of(other for other in TAKEN if methods_taking(other, [name]))
        hint = FIT_HINTS.get(name) if task == "fit" else None
        return UsageError(f"`{task}` takes no `{name}`", None, hint or f"leave it out: it is for {tasks}")
    if method != "auto":
        hint = f"leave it out, or use the method {_any_of(takers)}"
        if name == "schedule" and task == "infer":
            hint += "; to anneal, use `optimize`"
        return UsageError(f"the method `{method}` takes no `{name}`", None, hint)
    other = next(other for other in earlier if not methods_taking(task, [other, name]))
    hint = (
        f"leave one out: `{other}` is for {_any_of(methods_taking(task, [other]))}, and `{name}` for {_any_of(takers)}"
    )
    return UsageError(f"no method of `{task}` takes both `{other}` and `{name}`", None, hint)


def _any_of(names: Iterable[str]) -> str:
    return listed([f"`{name}`" for name in names], "or")
