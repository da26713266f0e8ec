"""What the signs of a train can spoil, as refusals."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from isaxc.diagnostics import InferenceError, Span
from isaxc.kernels.hybrid import Cancellation, NegativeWeight


@contextmanager
def refusing_signs(span: Span | None = None) -> Iterator[None]:
    try:
        yield
    except NegativeWeight as error:
        hint = "fit a train to the root of the weights, and use its square: `factor A(f)**2`"
        raise InferenceError(f"the train has negative entries, which {error}", span, hint) from None
    except Cancellation:
        message = (
            "the train's parts cancel so nearly, where the other terms have their mass, that only rounding is left"
        )
        raise InferenceError(message, span, "fit the train where that mass is, as `--method cross` does") from None
