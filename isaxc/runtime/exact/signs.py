"""What the signs of a train can spoil, as refusals."""

from collections.abc import Iterator
from contextlib import contextmanager

from isaxc.analysis.terms.simplify import negative_train
from isaxc.diagnostics import InferenceError, Span
from isaxc.kernels.exact.hybrid import Cancellation, NegativeWeight


@contextmanager
def refusing_signs(span: Span | None = None) -> Iterator[None]:
    try:
        yield
    except NegativeWeight as error:
        raise negative_train(str(error), span) from None
    except Cancellation:
        message = (
            "the train's parts cancel so nearly, where the other terms have their mass, that only rounding is left"
        )
        raise InferenceError(message, span, "fit the train where that mass is, as `--method cross` does") from None
