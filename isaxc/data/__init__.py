"""Arrays from files and from Python values, checked against their declarations."""

from isaxc.data.declared import Array, Expected
from isaxc.data.files import read_text
from isaxc.data.graphs import read_graph
from isaxc.data.values import as_array
lazy from isaxc.data.formats import as_train, read_array, read_bundle, read_train

__all__ = [
    "Array", "Expected", "as_array", "as_train", "read_array", "read_bundle", "read_graph", "read_text", "read_train",
]  # fmt: skip
