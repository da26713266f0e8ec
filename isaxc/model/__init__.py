"""The central form. Front ends make a `Model`, and analysis reads nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from isaxc.diagnostics import Diagnostic, Span
from isaxc.model.expr import Expr, ExternCall, Index, walk
from isaxc.model.externs import Extern
from isaxc.model.objects import Domain, Floats, Input, Ints, Variable


@dataclass(frozen=True)
class Term:
    """A family of terms: `body` at each point of `axes` where `mask` holds.

    A hard term's body is a formula that must be true. Any other body adds to the score.
    """

    axes: tuple[Index, ...]
    mask: Expr
    body: Expr
    span: Span
    hard: bool = False


@dataclass(frozen=True)
class Observation:
    """Sites, by row-major number, fixed to positions in their domain."""

    variable: Variable
    sites: Ints
    positions: Ints
    span: Span


@dataclass(frozen=True)
class Report:
    """A fixed expression of moments or, for a histogram, the random expression to count."""

    name: str
    axes: tuple[Index, ...]
    mask: Expr
    value: Expr
    span: Span
    histogram: bool = False
    labels: tuple[Domain | None, ...] = ()  # of each thing that a histogram counts
    axis_domains: tuple[Domain | None, ...] = ()  # the values that each index takes, unless they count from 0


@dataclass(frozen=True)
class Learning:
    """How `fit` treats one learned array."""

    constraint: str = "real"  # or positive, probability, simplex or covariance
    has_value: bool = True  # whether the user gave it one to start from
    prior: Term | None = None  # its log density
    l1: float = 0.0
    l2: float = 0.0


@dataclass(frozen=True)
class Run:
    task: str = "infer"
    options: Mapping[str, Any] = field(default_factory=dict)
    spans: Mapping[str, Span] = field(default_factory=dict)


@dataclass(frozen=True)
class Model:
    name: str
    variables: tuple[Variable, ...]
    terms: tuple[Term, ...]
    parameters: Mapping[str, float]  # every `param`, and beta
    tunable: tuple[Input, ...] = ()  # the inputs that are used only as values
    learned: tuple[Input, ...] = ()
    observations: tuple[Observation, ...] = ()
    reports: tuple[Report, ...] = ()
    names: Mapping[Expr, str] = field(default_factory=dict)  # of random lets, for the emitted code
    run: Run = field(default_factory=Run)
    warnings: tuple[Diagnostic, ...] = ()
    definitions: tuple[Span, ...] = ()  # of lets and automata, which the terms' own spans leave out
    statements: tuple[Span, ...] = ()  # all but the run and those that declare `inputs`
    inputs: tuple[Input, ...] = ()  # every parameter and array, also those that lowering has used up
    objective_sign: int = 1  # -1 for an imported file whose own objective is minimised
    schedule: Mapping[str, Floats] = field(default_factory=dict)  # of `evolve`: a parameter's value at each time
    ungathered: Model | None = None  # if some variables have been gathered into arrays
    learning: Mapping[str, Learning] = field(default_factory=dict)  # for each of `learned`, by name
    padding: Expr | None = None  # if it serves many lengths: how much shorter than its arrays the line in use is
    ragged: Mapping[Variable, Sequence[int]] = field(default_factory=dict)  # the axes that are then padded

    @property
    def declared(self) -> Model:
        """With the variables that users know."""
        return self.ungathered or self

    @cached_property
    def gathered(self) -> dict[str, tuple[str, ...]]:
        """The names of the variables in each array that gathers some."""
        return {v.name: tuple(part.name for part in v.parts) for v in self.variables if v.parts}

    @property
    def beta(self) -> float:
        return self.parameters["beta"]

    @cached_property
    def externs(self) -> tuple[Extern, ...]:
        parts = walk(*(term.body for term in self.terms), *(report.value for report in self.reports), into_arrays=True)
        return tuple(dict.fromkeys(part.extern for part in parts if isinstance(part, ExternCall)))

    def raise_extern_failure(self) -> None:
        """Compiled code can only note an extern's error."""
        for extern in self.externs:
            extern.raise_failure()

    @property
    def site_count(self) -> int:
        return sum(variable.size for variable in self.variables)
