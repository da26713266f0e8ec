"""The one table of options. Each is a flag, an option of `run`, and a Python keyword."""

import math
import numbers
import re
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from isaxc import memory
from isaxc.data import Expected, read_text
from isaxc.devices import gpu_memory
from isaxc.diagnostics import InferenceError, ModelError, UsageError, in_bytes, suggestion
from isaxc.frontend.lowering.bindings import TABLE, Typed, named_texts, read_value
from isaxc.model import Run
from isaxc.schedules import LogTimes, Schedule, read_schedule, read_times

DEFAULT_SECONDS = {"infer": 60.0, "optimize": 10.0, "evolve": math.inf}
REFINING_SECONDS = 3600.0  # the default limit, once a run has an answer and only `error` keeps it going
DYNAMICS = ("gibbs", "glauber", "metropolis", "kawasaki")


def _whole(least: int, most: int = 2**53) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        number = float(value)
        if not (number.is_integer() and least <= number <= most):
            raise ValueError(
                f"a whole number from {least} to {most:,}" if number > most else f"a whole number of at least {least}"
            )
        return int(number)

    return read


def _positive(value: Any) -> float:
    if not float(value) > 0:
        raise ValueError("a number above 0")
    return float(value)


def _finite(read: Callable[[Any], float]) -> Callable[[Any], float]:
    def checked(value: Any) -> float:
        if not math.isfinite(number := read(value)):
            raise ValueError("a finite number")
        return number

    return checked


def _not_negative(value: Any) -> float:
    if not float(value) >= 0:
        raise ValueError("a number of at least 0")
    return float(value)


def _bytes(value: Any) -> int:
    size = re.fullmatch(r"(?i)\s*([0-9.e+]+)\s*([kmgt]?)(i?b)?\s*", str(value))
    if not size or not math.isfinite(float(size[1])):
        raise ValueError('a number of bytes, such as "4G" or "500M"')
    return int(_positive(size[1]) * 1024 ** " kmgt".index(size[2].lower() or " "))


def _by_name(value: Any, takes_table: bool = False) -> Mapping[str, object]:
    """A dictionary, or text such as `s=1`, alone or in a list."""
    if isinstance(value, Mapping) or hasattr(value, "keys"):  # a data frame's columns, or an .npz file's arrays
        return {str(name): each for name, each in dict(value).items()}
    pairs = named_texts(map(str, [value] if isinstance(value, str | numbers.Number) else value), takes_table)
    if pairs is None:
        raise ValueError("NAME=VALUE, once for each name")
    return {name: Typed(name, text) for name, text in pairs}


def _examples(value: Any) -> Mapping[str, object]:
    """As `_by_name`, or a table whose header gives the names."""
    return (
        {TABLE: value} if isinstance(value, Path) else _by_name(value, takes_table=not isinstance(value, int | float))
    )


def _query(value: Any) -> tuple[str, ...]:
    """Names or the numbers of sites: in a list, between commas, or in a UAI file, where their count comes first."""
    if isinstance(value, Path) or (isinstance(value, str) and value.endswith(".query")):
        count, *items = (read_text(Path(value)).split() if Path(value).is_file() else ()) or [""]
        if not (all(map(str.isdecimal, [count, *items])) and count == str(len(items))):
            raise ValueError("a file with a count, and then that many variables")
    else:
        items = [str(each) for each in ([value] if isinstance(value, str | numbers.Number) else value)]
        items = [part.strip() for item in items for part in re.split(r",(?![^\[]*\])", item)]
    if not (items and all(items)):
        raise ValueError("a list of variables or sites")
    return tuple(items)


def _weights(value: Any) -> tuple[float, ...]:
    weights = read_value(value, Expected("weights", ("examples",))).values
    if not ((weights >= 0).all() and 0 < weights.sum() < math.inf):
        raise ValueError("a finite number of at least 0 for each example, and not 0 for all")
    return tuple(weights.tolist())


def _folder(value: Any) -> Path:
    if not Path(value).is_dir():
        raise ValueError("a folder that exists")
    return Path(value)


def _switch(value: Any) -> bool:
    if value not in (0, 1):
        raise ValueError("one of true and false")
    return bool(value)


def _dynamics(value: Any) -> str:
    if value not in DYNAMICS:
        raise ValueError(f"one of {', '.join(DYNAMICS)}")
    return str(value)


def _option(default: Any, read: Callable[[Any], Any], metavar: str, text: str) -> Any:
    return field(default=default, metadata={"read": read, "metavar": metavar, "help": text})


@dataclass(frozen=True)
class Options:
    method: str = _option("auto", str, "NAME", "Default: auto.")
    sweeps: int | None = _option(None, _whole(1), "N", "Sweeps per chain. Default: until converged.")
    error: float | None = _option(None, _finite(_positive), "X", "Run until no report has a larger standard error.")
    warmup: int | None = _option(None, _whole(0), "N", "Sweeps before those. Default: a quarter as many.")
    chains: int | None = _option(None, _whole(1, 2**24), "N", "Chains. Default: chosen for the model.")
    thin: int | None = _option(None, _whole(1), "N", "Sweeps between measurements. Default: chosen for the model.")
    seed: int = _option(0, _whole(0), "N", "Seed. Default: 0.")
    draws: int = _option(0, _whole(0), "N", "Joint samples to keep per chain. Default: 0.")
    time_limit: float | None = _option(
        None, _positive, "SECONDS", "Per scan point. Default: 60, 10 for optimize, none with --sweeps or --steps."
    )
    memory_limit: int | None = _option(None, _bytes, "BYTES", "Such as 4G. Default: half of what the process may use.")
    init: Mapping[str, object] | None = _option(
        None, _by_name, "NAME=VALUE", "Start from a value, a list, a file or `random`."
    )
    observe: Mapping[str, object] | None = _option(None, _by_name, "NAME=VALUE", "Observe a value, a list or a file.")
    likelihood: Mapping[str, object] | None = _option(
        None, _by_name, "NAME=WEIGHTS", "Soft evidence: a weight for each value of a variable, as in wet=[0.8,0.1]."
    )
    examples: Mapping[str, object] | None = _option(
        None, _examples, "[NAME=]FILE", "A name's values for each example, or a table with a column for each name."
    )
    log_z: bool = _option(False, _switch, "", "Estimate log Z when sampling too.")
    average: str | None = _option(None, str, "NAME", "Average over the scan of this parameter, as over disorder.")
    beta_min: float | None = _option(
        None, _finite(_not_negative), "X", "The hot end of parallel tempering. Default: chosen for the model."
    )
    trace: bool | None = _option(None, lambda value: _switch(value) or None, "", "Keep each chain's reports in order.")
    resume: Path | None = _option(None, _folder, "FOLDER", "Go on from a run's folder.")  # noqa: RUF009
    schedule: Schedule | None = _option(  # noqa: RUF009
        None,
        read_schedule,
        "[NAME=]VALUES",
        "Beta, or a parameter of evolve: linear(a,b), geometric(a,b), a,b,c or a file. For cross, exponents.",
    )
    dynamics: str | None = _option(None, _dynamics, "NAME", f"For evolve: {', '.join(DYNAMICS)}. Default: gibbs.")
    times: LogTimes | tuple[int, ...] | None = _option(  # noqa: RUF009
        None, read_times, "TIMES", "When evolve measures: log, log(N) or a,b,c. Default: evenly."
    )
    target: float | None = _option(None, _finite(float), "X", "Stop a search once its objective is this good.")
    top: int | None = _option(None, _whole(1, 10**6), "K", "List the K best assignments too.")
    query: tuple[str, ...] | None = _option(
        None, _query, "NAMES", "Optimize only these, as in a,x[3] or a UAI .query file, and sum over the rest."
    )
    rank: int | None = _option(None, _whole(1, 4096), "N", "The largest rank for cross and mps.")
    tolerance: float | None = _option(None, _positive, "X", "The relative error at which cross stops.")
    steps: int | None = _option(None, _whole(1), "N", "Steps of fit. Default: until converged.")
    rate: float | None = _option(None, _finite(_positive), "X", "The first learning rate of fit, which then uses Adam.")
    batch: int | None = _option(None, _whole(1), "N", "Examples in each step of fit. Default: all, or 256.")
    l2: float = _option(0.0, _finite(_not_negative), "X", "Fit subtracts l2 / 2 times the sum of the squared values.")
    weights: tuple[float, ...] | None = _option(None, _weights, "FILE", "For fit, a weight for each example.")
    prior: float = _option(0.0, _finite(_not_negative), "X", "For fit of a network file, a pseudo-count for each cell.")
    starts: int | None = _option(None, _whole(1, 10**4), "N", "Starts that fit tries. Default: chosen for the model.")

    @property
    def memory(self) -> int:
        cap = memory.enforced()
        if self.memory_limit:
            return int(min(self.memory_limit, cap))
        return int(min(memory.installed(), cap, gpu_memory() or math.inf) / 2)

    @property
    def refining_seconds(self) -> float:
        return self.time_limit or REFINING_SECONDS

    def require_memory(self, needed: float, what: str) -> None:
        if needed > self.memory:
            message = f"this needs {in_bytes(needed)} of memory, over the limit of {in_bytes(self.memory)}"
            raise InferenceError(message, None, f"use fewer {what}, or raise `memory_limit`")


OPTIONS = {option.name: option.metadata for option in fields(Options)}


def read_options(given: Mapping[str, Any], run: Run | None = None) -> Options:
    """The caller's options, over those of the file's `run`."""
    values = {}
    for name, value in run.options.items() if run else ():
        try:
            values[name] = _read(name, value)
        except UsageError as error:
            (found,) = error.diagnostics
            raise ModelError(found.message, run.spans[name] if run else None, found.hint) from None
    for name, rival in (("sweeps", "error"), ("error", "sweeps")):
        if given.get(name) is not None:
            values.pop(rival, None)
    for name, value in given.items():
        if value is not None or name not in OPTIONS:
            value = _read(name, value)
            values[name] = values.get(name, {}) | value if isinstance(value, dict) else value
    options = Options(**values)
    if options.sweeps and options.error:
        raise UsageError("both `sweeps` and `error` say how long to run", None, "leave one out")
    for name in ("draws", "thin"):
        if options.sweeps and values.get(name, 0) > options.sweeps:
            raise UsageError(
                f"`{name}` is {values[name]}, which is more than the {options.sweeps} sweeps", None, "raise `sweeps`"
            )
    return options


def _read(name: str, value: Any) -> Any:
    if name not in OPTIONS:
        raise UsageError(
            f"there is no option `{name}`", None, suggestion(name, OPTIONS) or "the options are " + ", ".join(OPTIONS)
        )
    try:
        return OPTIONS[name]["read"](value)
    except (TypeError, ValueError) as error:
        wanted = str(error) if str(error).startswith(("a ", "one ", "NAME")) else "a number"
        wanted = "NAME=VALUE, or a dictionary" if "=" in OPTIONS[name]["metavar"] and wanted == "a number" else wanted
        raise UsageError(f"`{name}` must be {wanted}, not {reprlib.repr(value)}", None, OPTIONS[name]["help"]) from None
