"""What a run gives back."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from isaxc.diagnostics import Diagnostic, IsaxcError
from isaxc.extras import import_extra
from isaxc.model import Model
from isaxc.model.objects import Bools, Domain, Floats, Ints, Variable
lazy from isaxc.kernels.common.variables import scatter_values
lazy from isaxc.output.datatree import datatree
lazy from isaxc.output.frames import estimates_frame, sites_frame
lazy from isaxc.output.notebook import results_html
lazy from isaxc.output.plots import save_plots
lazy from isaxc.output.summary import results_text

if TYPE_CHECKING:
    import pandas
    import xarray

    from isaxc.backend.emit import Emitted


Axes = tuple[Domain | None, ...]  # for each axis of an array, what names its places, if anything does
Support = list[Any]  # numbers or labels or, for a joint histogram, tuples of those


@dataclass(frozen=True)
class Estimate:
    """A number or an array, with one standard error. For a histogram, `support` holds the values counted."""

    value: Any
    error: Any
    support: Support | None = None
    r_hat: float | None = None  # the worst over the entries, as are the next two
    ess: float | None = None
    tau: float | None = None  # the integrated autocorrelation time, in sweeps

    @staticmethod
    def exactly(value: Floats, support: Support | None = None) -> Estimate:
        return Estimate(value, np.zeros_like(value), support) if value.ndim else Estimate(float(value), 0.0)


@dataclass(frozen=True)
class Best:
    """The best assignment found. In `state`, a label stands as its position."""

    objective: Any  # a number, or one for each example
    optimal: bool  # true only when proved
    state: dict[str, NDArray[Any]]
    bound: Any = None  # an objective that no assignment can beat; None only in a folder that was saved without one

    def __post_init__(self) -> None:
        if self.optimal:
            object.__setattr__(self, "bound", self.objective)

    @property
    def gap(self) -> Any:
        """How much better than `objective` the optimum can be."""
        return None if self.bound is None else abs(self.bound - self.objective)


@dataclass(frozen=True)
class Assignment:
    """One of the best few. Among examples, one that has fewer is padded, with an objective of NaN."""

    objective: Any
    state: dict[str, NDArray[Any]]


@dataclass
class Result:
    """The answers at one point of a scan. With a `refusal` it has none, or none for the examples in `refusals`."""

    params: Mapping[str, float]
    variables: Mapping[str, Variable] = field(repr=False)
    method: str
    exact: bool = False
    converged: bool = False
    approximate: bool = False  # from belief propagation, whose error nothing checks
    log_z: Estimate | None = None
    count: Any = None  # of the solutions of a model with only rules: a decimal string, or a list with one per example
    best: Best | None = None
    top: list[Assignment] = field(default_factory=list, repr=False)  # from the best down
    query: tuple[str, ...] = ()  # as it was given; states then have only these sites, and padding at the others
    energy: Estimate | None = None
    reports: dict[str, Estimate] = field(default_factory=dict)
    report_axes: Mapping[str, Axes] = field(default_factory=dict, repr=False)
    marginals: dict[str, Floats] = field(default_factory=dict, repr=False)
    marginal_errors: dict[str, Floats] = field(default_factory=dict, repr=False)  # of marginals that come from draws
    unconverged_marginals: dict[str, Floats] = field(default_factory=dict, repr=False)  # of a refused run; no answer
    failed_sites: dict[str, Bools] = field(default_factory=dict, repr=False)  # those whose marginals did not converge
    draws: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    final: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    trace: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    traced: dict[str, Floats] = field(default_factory=dict, repr=False)  # each report at the sweeps of `trace`
    sampling: dict[str, int] = field(default_factory=dict)  # chains, sweeps, warmup and thin
    tempering: dict[str, Any] = field(default_factory=dict, repr=False)  # the ladder, swap rates and round trips
    density_of_states: dict[str, Floats] = field(default_factory=dict, repr=False)  # energy, log_count and error
    stages: list[dict[str, Any]] = field(default_factory=list, repr=False)  # of `cross`
    train: tuple[Floats, ...] = field(default=(), repr=False)  # the cores that `cross` ended with
    learned: dict[str, Floats] = field(default_factory=dict, repr=False)  # of `fit`
    examples: int | None = None  # how many there are, if every answer has a leading axis over them
    times: Ints | None = field(default=None, repr=False)  # of `evolve`, whose estimates have a leading axis over them
    schedule: dict[str, Floats] = field(default_factory=dict, repr=False)  # each driven parameter at those times
    average: dict[str, Any] = field(default_factory=dict)  # what it is `over`, and of how many `samples`
    by_sample: dict[str, Floats] = field(default_factory=dict, repr=False)  # that parameter, and each single number
    updates: int = 0
    seconds: dict[str, float] = field(default_factory=lambda: {"compile": 0.0, "run": 0.0})
    notes: list[str] = field(default_factory=list)
    refusal: Diagnostic | None = None
    error: IsaxcError | None = field(default=None, repr=False)  # behind the refusal, if one was raised; not stored
    next_method: str | None = field(default=None, repr=False)  # one that the refusal calls for; not stored
    refusals: dict[int, Diagnostic] = field(default_factory=dict, repr=False)  # of the examples that have no answer
    unfinished: bool = False  # the best so far, of a search or a fit that was cut short
    program: Emitted | None = field(default=None, repr=False)  # if it is not the one that the run began with

    @staticmethod
    def of(model: Model, method: str, **fields: Any) -> Result:
        """With no answers yet."""
        variables, axes = {v.name: v for v in model.variables}, {r.name: r.axis_domains for r in model.reports}
        return Result(model.parameters, variables, method, report_axes=axes, **fields)

    @staticmethod
    def failed(params: Mapping[str, float], error: IsaxcError) -> Result:
        """Its traceback is dropped, since it would keep the point's arrays in memory."""
        return Result(params, {}, "none", refusal=error.diagnostics[0], error=error.with_traceback(None))

    @staticmethod
    def without_solutions(model: Model) -> Result:
        return Result.of(model, "exact", exact=True, converged=True, log_z=Estimate(-np.inf, 0.0), count="0")

    def as_declared(self, model: Model) -> Result:
        """With an array for each declared variable, where the model that was run gathers them."""
        if not (model.gathered and self.variables):
            return self
        variables = {variable.name: variable for variable in model.declared.variables}

        def apart(arrays: Mapping[str, NDArray[Any]], axis: int) -> dict[str, NDArray[Any]]:
            found = scatter_values(model.gathered, arrays, axis)
            return {name: found[name] for name in variables if name in found}

        return replace(
            self,
            variables=variables,
            best=self.best and replace(self.best, state=apart(self.best.state, -1)),
            top=[replace(each, state=apart(each.state, -1)) for each in self.top],
            marginals=apart(self.marginals, 0),
            marginal_errors=apart(self.marginal_errors, 0),
            unconverged_marginals=apart(self.unconverged_marginals, 0),
            failed_sites=apart(self.failed_sites, 0),
            draws=apart(self.draws, -1),
            final=apart(self.final, -1),
        )

    @property
    def has_answers(self) -> bool:
        """At least for some examples."""
        return self.refusal is None or self.examples is not None

    def example(self, number: int) -> Result:
        """The answers for one of the examples."""
        if self.examples is None:
            raise ValueError("this result has no axis over examples")
        number = range(self.examples)[number]
        if number in self.refusals:
            return Result(self.params, self.variables, self.method, refusal=self.refusals[number])

        def own(value: Any) -> Any:
            return value if np.ndim(value) == 0 else value[number].item() if np.ndim(value) == 1 else value[number]

        def estimate(whole: Estimate) -> Estimate:
            return replace(whole, value=own(whole.value), error=own(whole.error))

        def arrays(group: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
            return {name: array[number, ...] for name, array in group.items()}

        def best(whole: Best) -> Best:
            objective, bound = own(whole.objective), own(whole.bound)
            return Best(objective, whole.optimal or objective == bound, arrays(whole.state), bound)

        return replace(
            self,
            examples=None,
            refusal=None,
            error=None,
            refusals={},
            log_z=self.log_z and estimate(self.log_z),
            count=self.count and self.count[number],
            energy=self.energy and estimate(self.energy),
            best=self.best and best(self.best),
            top=[Assignment(own(a.objective), arrays(a.state)) for a in self.top if not np.isnan(a.objective[number])],
            reports={name: estimate(whole) for name, whole in self.reports.items()},
            marginals=arrays(self.marginals),
            marginal_errors=arrays(self.marginal_errors),
            draws=arrays(self.draws),
            final=arrays(self.final),
            trace={name: array[number] if array.ndim > 1 else array for name, array in self.trace.items()},
        )

    def at(self, number: int) -> Result:
        """The answers at `times[number]`, with the parameters of that time."""
        if self.times is None:
            raise ValueError("this result has no axis over times")

        def estimate(whole: Estimate) -> Estimate:
            value, error = (
                part[number] if part.ndim > 1 else float(part[number]) for part in (whole.value, whole.error)
            )
            return replace(whole, value=value, error=error)

        return replace(
            self,
            params={**self.params, **{name: float(values[number]) for name, values in self.schedule.items()}},
            times=None,
            schedule={},
            trace={},
            energy=self.energy and estimate(self.energy),
            reports={name: estimate(whole) for name, whole in self.reports.items()},
        )

    def states(self) -> dict[str, NDArray[Any]]:
        """The best assignment, or else each site's likeliest value, as labels. An absent site is None."""
        found = {}
        for name, variable in self.variables.items():
            if self.best and name in self.best.state:
                positions = variable.domain.positions_of(self.best.state[name])
            elif (shares := self.marginals.get(name)) is not None:
                positions = np.where(np.isnan(shares[..., 0]), -1, shares.argmax(axis=-1))
            else:
                continue
            found[name] = np.array([*members_of(variable.domain), None], object)[positions, ...]
        return found

    def site_axes(self, variable: str) -> Axes:
        """What names the places along each axis of a variable. Examples need not share a coordinate."""
        own = self.variables[variable]
        return (own.coordinate,) if own.coordinate and not self.examples else own.axis_domains

    def axes_of(self, report: str) -> Axes:
        """The axes of a report, apart from one over examples or times, and one over a histogram's values."""
        estimate, leading = self.reports[report], self.examples is not None or self.times is not None
        shape = np.shape(estimate.value)[leading : -1 if estimate.support else None]
        named = self.report_axes.get(report, ())
        # Examples of unequal length have no one set of names.
        fits = len(named) == len(shape) and all(not a or a.size == size for a, size in zip(named, shape, strict=True))
        return named if fits else (None,) * len(shape)

    def to_datatree(self) -> xarray.DataTree:
        """Every array with named axes and labels. The draws are the group `posterior`, where ArviZ looks."""
        import_extra("xarray", "to_datatree")
        return datatree(self)

    def to_dataframe(self, variable: str | None = None) -> pandas.DataFrame:
        """The estimates as a row for each example or time, or a row for each site of a variable."""
        import_extra("pandas", "to_dataframe")
        return estimates_frame([self]) if variable is None else sites_frame(self, variable)

    def save_plots(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Save the pictures that `--plot` would, and give their paths."""
        return Results([self]).save_plots(folder)

    def _repr_html_(self) -> str:
        return Results([self])._repr_html_()

    def __str__(self) -> str:
        return str(Results([self]))


class Results(list[Result]):
    """The points of a scan, in order."""

    complete = True  # false for a saved run in which some point did not finish, or was refused

    @property
    def scanned(self) -> list[str]:
        """The parameters that differ between the points."""
        names = [name for name in (self[0].params if self else ()) if all(name in result.params for result in self)]
        return [name for name in names if len({result.params[name] for result in self}) > 1]

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each point, with its parameters and then each estimate and its error."""
        import_extra("pandas", "to_dataframe")
        return estimates_frame(self)

    def save_plots(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Save the pictures that `--plot` would, and give their paths."""
        import_extra("matplotlib", "save_plots")
        Path(folder).mkdir(parents=True, exist_ok=True)
        return [Path(folder, name) for name in save_plots(Path(folder), self, self.scanned)]

    def _repr_html_(self) -> str:
        return results_html(self, self.scanned)

    def __str__(self) -> str:
        return results_text(self, self.scanned)


def padding_value(variable: Variable) -> Any:
    """What stands for a site that is absent: -1 or, if the domain holds that, a number below the domain."""
    numbers = variable.domain.numbers
    return -1 if -1 not in numbers else int(np.floor(numbers.min())) - 1


def in_decimal(count: int) -> str:
    """For `Result.count`. `str` refuses an integer of more than a few thousand digits."""
    return str(Decimal(count))


def widened(values: NDArray[Any]) -> NDArray[Any]:
    """Bytes overflow in a user's arithmetic, so only very large arrays of values stay that narrow."""
    return values.astype(np.int64) if values.dtype.kind == "i" and values.size <= 2**22 else values


def members_of(domain: Domain) -> Sequence[str | float]:
    """Labels, or numbers, which are integers if they all are whole."""
    whole = not domain.labelled and np.abs(domain.numbers).max() < 2**53 and (domain.numbers % 1 == 0).all()
    return domain.numbers.astype(np.int64).tolist() if whole else list(domain.members)
