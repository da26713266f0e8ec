"""A foreign file as a few lines of the language, with its data bound."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from isaxc.diagnostics import ModelError, Source, Span
from isaxc.frontend.lowering.lower import ModelFile
from isaxc.frontend.syntax.parser import parse
from isaxc.frontend.syntax.tree import Statement
from isaxc.model import Model
from isaxc.model.objects import Floats


@dataclass(frozen=True)
class ForeignFile(ModelFile):
    """Only its weights are values. The rest is structure, and lints on text that the user never wrote are dropped."""

    objective_sign: int = 1

    @cached_property
    def statements(self) -> tuple[Statement, ...]:
        """Under a name of their own, since their lines are not the file's."""
        return parse(Source(f"{self.source.name} (as a model)", self.source.text))

    def lower(self, bound: Mapping[str, object]) -> Model:
        model = super().lower(bound)
        weights = tuple(item for item in model.tunable if "weight" in item.name)
        return replace(model, tunable=weights, objective_sign=self.objective_sign, warnings=())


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
