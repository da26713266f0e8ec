"""Foreign files made of lines of numbers. Each becomes a few lines of the language, with its data bound."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from isaxc import limits
from isaxc.diagnostics import Diagnostic, ModelError, Source, Span, plural
from isaxc.frontend.lowering.lower import ModelFile
from isaxc.frontend.syntax.tree import Statement
from isaxc.model import Model
from isaxc.model.objects import Floats, Ints
lazy from isaxc.frontend.syntax.parser import parse


@dataclass(frozen=True)
class ForeignFile(ModelFile):
    """Only its weights are values. The rest is structure, and lints on text that the user never wrote are dropped."""

    objective_sign: int = 1
    is_counted: bool = False  # whether `infer` asks for its number of solutions, so that 0 is an answer
    warnings: tuple[Diagnostic, ...] = ()

    @cached_property
    def statements(self) -> tuple[Statement, ...]:
        """Under a name of their own, since their lines are not the file's."""
        return parse(Source(f"{self.source.name} (as a model)", self.source.text))

    def lower(self, bound: Mapping[str, object]) -> Model:
        model = super().lower(bound)
        weights = tuple(item for item in model.tunable if "weight" in item.name)
        return replace(model, tunable=weights, objective_sign=self.objective_sign, warnings=self.warnings)


def require_exact_sums(weights: Floats, span_of: Callable[[int], Span]) -> None:
    """Past 2^53, float64 would round an objective that is made of whole numbers."""
    sizes = np.abs(weights)
    with np.errstate(over="ignore"):
        total = sizes.sum()
    if total >= 2**53 and (weights % 1 == 0).all():
        raise ModelError(
            "the weights add up to 2^53 or more, so the objective would not be exact",
            span_of(int(sizes.argmax())),
            "this is the largest: scale the weights down, or state a huge one as a hard constraint",
        )


class Lines:
    """The lines that are neither blank nor comments, counted from 0."""

    def __init__(self, source: Source, comment_marks: str) -> None:
        self.source, self.pattern = source, re.compile(rf"^[^\S\n]*+([^\s{comment_marks}].*+)", re.MULTILINE)
        if not self.pattern.search(source.text):
            raise ModelError("this file is empty", Span(source, 0, 0), "check that it was saved or downloaded whole")
        self.header = self.span(0).text.split()

    @cached_property
    def texts(self) -> list[str]:
        """Listed only after the header has passed its limits."""
        return list(map(str.rstrip, self.pattern.findall(self.source.text)))

    def __len__(self) -> int:
        return len(self.texts)

    def span(self, line: int) -> Span:
        found = next(islice(self.pattern.finditer(self.source.text), line, None))
        return Span(self.source, *found.span(1))

    def table(self, first: int, form: str, width: int) -> Floats:
        """The lines from `first` on, each of which must be `width` finite numbers."""
        if first == len(self):
            return np.zeros((0, width))
        try:
            rows = np.loadtxt(self.texts[first:], ndmin=2, comments=None)
            if rows.shape[1] == width and np.isfinite(rows).all():
                return rows
        except ValueError:
            pass
        line = next((k for k in range(first, len(self)) if not _are_numbers(self.texts[k].split(), width)), first)
        hint = "the file may be cut short" if line == len(self) - 1 else f"give {width} numbers, separated by spaces"
        raise ModelError(f"this line is not {form}", self.span(line), hint)

    def header_counts(self, words: Sequence[str]) -> list[int]:
        """The first of them counts the variables."""
        if odd := [word for word in words if not word.isdecimal() or len(word) > 18]:
            raise ModelError(f"`{odd[0]}` is not a count", self.span(0), "correct the header")
        self.require_variables(int(words[0]))
        return list(map(int, words))

    def require_variables(self, count: int) -> None:
        if not count:
            raise ModelError("this file has no variables", self.span(0), "a model needs at least one")
        limits.require_within(count, limits.LISTED_SITES, "variables", self.span(0), "check the file's numbering")

    def site_numbers(self, cells: Floats, noun: str, first: int, count: int, line: int = 1) -> Ints:
        """The rows from `line` on, counted from 0 where the file counts from `first`."""
        if (strays := (cells < first) | (cells >= first + count) | (cells % 1 != 0)).any():
            line += int(strays.any(axis=1).argmax())
            hint = f"they count from {first} to {first + count - 1:,}"
            raise ModelError(f"there is no {noun} {cells[strays][0]:.15g}", self.span(line), hint)
        return cells.astype(np.int64) - first

    def require_count(self, found: int, promised: int, noun: str) -> None:
        if found != promised:
            message = f"line {self.span(0).line} promises {plural(promised, noun)}, but the file has {found:,}"
            raise ModelError(
                message,
                self.span(len(self) - 1),
                "the file may be cut short" if found < promised else "correct the header",
            )


def number_or_nan(word: str) -> float:
    try:
        return math.nan if "_" in word else float(word)
    except ValueError:
        return math.nan


def _are_numbers(words: list[str], count: int) -> bool:
    return len(words) == count and all(math.isfinite(number_or_nan(word)) for word in words)
