"""Nested lists and dictionaries of arrays as the members of one `.npz`, with no pickle."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np


def as_arrays(tree: Any) -> dict[str, Any]:
    arrays: dict[str, Any] = {}

    def stored(array: Any) -> dict[str, str]:
        arrays[name := f"array{len(arrays)}"] = array
        return {"stored as": name}

    return {"contents": np.frombuffer(json.dumps(tree, default=stored).encode(), np.uint8), **arrays}


def from_arrays(arrays: Mapping[str, Any]) -> Any:
    def restored(part: dict[str, Any]) -> Any:
        return arrays[part["stored as"]][()] if "stored as" in part else part

    return json.loads(arrays["contents"].tobytes(), object_hook=restored)
