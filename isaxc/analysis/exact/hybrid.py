"""The plan that contracts given trains with the rest of a model, along an order that all of them follow."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isaxc.analysis.exact import TooLarge, orders
from isaxc.analysis.exact.given import Product
from isaxc.analysis.exact.network import ContractionPlan, Network
from isaxc.analysis.exact.trains import DiagramPlan, abridged
from isaxc.analysis.exact.wiring import Wiring
from isaxc.analysis.rows import packed

SECONDS_PER_SITE = 8e-4
SECONDS_PER_NUMBER = 60e-9
SECONDS_PER_PRODUCT = 0.5e-9


@dataclass(frozen=True)
class HybridPlan(ContractionPlan):
    kernel = "Hybrid"
    diagram: DiagramPlan
    product: Product

    @cached_property
    def _messages(self) -> NDArray[np.float64]:
        """The numbers in the message at each bond."""
        return self.diagram.cores.states * self.product.ranks ** (1 + self.product.born)

    @property
    def seconds(self) -> float:
        values, ranks = self.diagram.network.numbering.widest, self.product.ranks
        each = SECONDS_PER_NUMBER + ranks * SECONDS_PER_PRODUCT
        return float(values * (self._messages * each).sum()) + len(self.diagram.order) * SECONDS_PER_SITE

    @property
    def numbers(self) -> float:
        values, states, ranks = self.diagram.network.numbering.widest, self.diagram.cores.states, self.product.ranks
        step = 6 * values * (states * ranks**2).max()
        return self.diagram.numbers + float(self._messages.sum() + values * (3 * ranks**2 + 6 * states).sum() + step)

    @cached_property
    def arrays(self) -> dict[str, NDArray[Any]]:
        cores: list[Any] = self.product.cores(self.diagram.network.numbering.sizes[self.diagram.order].tolist())
        return self.diagram.arrays | packed("train.steps", cores, float) | {"train.born": np.array(self.product.born)}

    def describe(self) -> Iterator[tuple[str, list[str]]]:
        yield from self.diagram.describe()
        names = " and ".join(dict.fromkeys(given.train.name for given in self.product.trains))
        form = "in Born form" if self.product.born else "as given"
        yield "train", [f"{names} {form}, with ranks {abridged(self.product.ranks.astype(int))}"]

    def bond_sizes(self, label: str) -> dict[str, NDArray[Any]]:
        return self.diagram.bond_sizes(label) | {"the given train": self.product.ranks}


def train_wiring(network: Network) -> tuple[Wiring, Product]:
    wirings = (Wiring(network, order) for order in orders.axis_orders(network.numbering))
    options = [(wiring, Product(network.given, wiring.step_of)) for wiring in wirings]
    if not (options := [option for option in options if option[1].follows_order]):
        raise TooLarge("its trains read their sites in different orders")
    return min(
        options, key=lambda option: float(np.exp2(np.minimum(option[0].bond_bits(), 200)) @ option[1].ranks[:-1] ** 2)
    )
