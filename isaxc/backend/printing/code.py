"""Python expressions as text, with enough about each to place brackets and broadcast axes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal

from isaxc.model.expr import Index

CHAIN = Index("the chain", -1)

Kind = Literal["bool", "int", "float"]


class Level(IntEnum):
    """Python's precedence."""

    COMPARISON = 1
    OR = 2
    AND = 3
    SUM = 4
    PRODUCT = 5
    UNARY = 6
    POWER = 7
    ATOM = 8


@dataclass(frozen=True)
class Code:
    text: str
    axes: tuple[Index, ...] = ()
    kind: Kind = "float"
    level: Level = Level.ATOM
    literal: bool = False  # a Python number, which takes the type of whatever it meets

    def within(self, level: Level) -> str:
        return self.text if self.level >= level else f"({self.text})"

    def then(self, suffix: str) -> Code:
        return replace(self, text=self.within(Level.ATOM) + suffix, level=Level.ATOM)

    def cast(self, kind: Kind) -> Code:
        if self.kind == kind or self.literal:
            return self
        if kind == "bool":
            return replace(self, text=f"{self.within(Level.OR)} != 0", kind=kind, level=Level.COMPARISON)
        plain = replace(self, text=self.text.removesuffix(".astype(float)")) if self.level == Level.ATOM else self
        return replace(plain.then(f".astype({kind})"), kind=kind)

    def aligned(self, axes: Sequence[Index]) -> Code:
        """The same array, ready to broadcast against one over `axes`."""
        code, own = self, tuple(axis for axis in axes if axis in self.axes)
        if own != self.axes:
            code = code.then(".T" if own == self.axes[::-1] else f".transpose{tuple(map(self.axes.index, own))}")
        subscripts = [":" if axis in own else "None" for axis in axes[axes.index(own[0]) :]] if own else []
        while subscripts[-1:] == [":"]:
            subscripts.pop()
        if subscripts[:2] == [":", ":"] and subscripts.count(":") == len(own) == subscripts.index("None"):
            subscripts[: len(own)] = ["..."]
        return replace(code.then(f"[{', '.join(subscripts)}]") if subscripts else code, axes=own)

    def spread(self, axes: Sequence[Index], chains: str = "chains") -> Code:
        """The same array, with every one of `axes` at its full length."""
        code = self.aligned(axes)
        if code.axes == tuple(axes) and not self.literal:
            return code
        shape = [chains if axis == CHAIN else str(axis.size) for axis in axes]
        dtype = ", float" if self.literal and self.kind != "bool" else ""
        text = f"jnp.full({as_tuple(shape)}, {code.text}{dtype})"
        return Code(text, tuple(axes), "float" if dtype else self.kind)


def as_tuple(items: Sequence[object]) -> str:
    return f"({', '.join(map(str, items))}{',' * (len(items) == 1)})"
