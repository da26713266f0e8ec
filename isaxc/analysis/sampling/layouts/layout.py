"""What a sampler needs to know of a layout."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from isaxc.analysis.terms.families import Family, Opaque
from isaxc.model.objects import Variable


class Layout:
    name: ClassVar[str]
    chain_axis: ClassVar[int]  # first, where sites fill the vector unit, or last, where chains do
    skips_observed: ClassVar[bool]  # whether a sweep spends nothing on observed sites
    opaque: tuple[Opaque, ...] = ()

    def neighbourhood(self, variable: Variable) -> list[tuple[Sequence[Family], int]]:
        """Each set of like families that touch a variable, and how many of their terms one site can have."""
        raise NotImplementedError

    def visits(self, variable: Variable) -> list[tuple[Family, int]]:
        """One of each set of like families, and how often a sweep of the variable evaluates such a term."""
        raise NotImplementedError

    def calls(self, variables: int) -> int:
        """Compiled loops in one sweep."""
        raise NotImplementedError

    def launches(self, variables: int) -> int:
        """Of a GPU's kernels, in one sweep."""
        raise NotImplementedError

    @property
    def rounds(self) -> int:
        """How often a sweep tries to move each site."""
        return 1

    @property
    def most_parts(self) -> int:
        """Into how many a slow sweep can be cut."""
        return 1

    def describe(self) -> Iterator[str]:
        """Its blocks, in words."""
        raise NotImplementedError
