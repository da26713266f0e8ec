"""Files made of lines of numbers, with errors that point at their line."""

from __future__ import annotations

import math

import numpy as np

from isaxc.diagnostics import ModelError, Source, Span, plural
from isaxc.model.objects import Floats


class Lines:
    """The lines that are neither blank nor comments, counted from 0."""

    def __init__(self, source: Source, comments: tuple[str, ...]) -> None:
        self.source, self.everything = source, source.text.split("\n")
        self.numbers = [
            k for k, line in enumerate(self.everything) if (text := line.strip()) and not text.startswith(comments)
        ]
        if not self.numbers:
            raise ModelError("this file is empty", Span(source, 0, 0), "check that it was saved or downloaded whole")

    def __len__(self) -> int:
        return len(self.numbers)

    def words(self, line: int) -> list[str]:
        return self.everything[self.numbers[line]].split()

    def span(self, line: int) -> Span:
        number = self.numbers[line]
        start = sum(map(len, self.everything[:number])) + number
        return Span(self.source, start, start + len(self.everything[number]))

    def table(self, first: int, form: str, width: int) -> Floats:
        """The lines from `first` on, each of which must be `width` finite numbers."""
        if first == len(self):
            return np.zeros((0, width))
        try:
            rows = np.loadtxt([self.everything[k] for k in self.numbers[first:]], ndmin=2, comments=None)
            if rows.shape[1] == width and np.isfinite(rows).all():
                return rows
        except ValueError:
            pass
        line = next((k for k in range(first, len(self)) if not _are_numbers(self.words(k), width)), first)
        hint = "the file may be cut short" if line == len(self) - 1 else f"give {width} numbers, separated by spaces"
        raise ModelError(f"this line is not {form}", self.span(line), hint)

    def require_count(self, found: int, promised: int, noun: str, header: int) -> None:
        if found != promised:
            message = f"line {self.numbers[header] + 1} promises {plural(promised, noun)}, but the file has {found:,}"
            raise ModelError(
                message, self.span(-1), "the file may be cut short" if found < promised else "correct the header"
            )


def _are_numbers(words: list[str], count: int) -> bool:
    try:
        return len(words) == count and all(math.isfinite(float(word)) for word in words)
    except ValueError:
        return False
