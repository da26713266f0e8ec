"""A caller's function, held to its contract: one number for each row."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from isaxc.diagnostics import ModelError, Span

# Compiled code is shared between models, so it finds an extern by a number that it gets as an input.
BY_HANDLE: WeakValueDictionary[int, Extern] = WeakValueDictionary()

_handles = count(1)
_calling = threading.RLock()  # few simulators are safe to call from two threads


@dataclass(eq=False)
class Extern:
    name: str
    function: Callable[..., Any] = field(repr=False)
    span: Span | None = field(default=None, repr=False)
    handle: int = field(default_factory=lambda: next(_handles), repr=False)
    failure: ModelError | None = field(default=None, repr=False)  # met inside compiled code, which cannot raise it

    def __post_init__(self) -> None:
        BY_HANDLE[self.handle] = self

    def __call__(self, rows: int, *arguments: Any) -> NDArray[np.float64]:
        try:
            with _calling:
                returned = self.function(*arguments)
        except Exception as error:
            raise self._error(f"raised {error!r}", f"it was given {rows} rows at once, along the first axis") from error
        try:
            numbers = np.asarray(returned)
        except TypeError, ValueError:
            numbers = np.array(None)
        if numbers.dtype.kind not in "biuf":
            raise self._error(f"returned a {type(returned).__name__} that is not an array of real numbers")
        if numbers.shape != (rows,):
            raise self._error(f"returned shape {list(numbers.shape)} for {rows} rows, and not [{rows}]")
        if np.isnan(numbers).any():
            row = int(np.isnan(numbers).argmax())
            given = next(argument[row] for argument in arguments if np.shape(argument)[:1] == (rows,))
            shown = np.array2string(np.ravel(given), threshold=60, max_line_width=1000)
            raise self._error(f"returned NaN for {shown}", "a score must be finite, or -inf to forbid")
        return numbers.astype(np.float64)

    def or_nan(self, rows: int, *arguments: Any) -> NDArray[np.float64]:
        """After a failure, every answer is NaN, so that the run is sure to notice."""
        if not self.failure:
            try:
                return self(rows, *arguments)
            except ModelError as error:
                self.failure = error
        return np.full(rows, np.nan)

    def raise_failure(self) -> None:
        if self.failure:
            raise self.failure

    def _error(self, what: str, hint: str = "it must return one number for each row of its arguments") -> ModelError:
        return ModelError(f"the extern `{self.name}` {what}", self.span, hint)
