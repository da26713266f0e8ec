"""The reader for each kind of file, and JSON, PNG and tensor trains themselves."""

import json
import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from PIL import Image

from isaxc import limits
from isaxc.data import kinds
from isaxc.data.columns import Columns
from isaxc.data.declared import Array, Expected, are_labels, check_shape, listing, member_order, pick_name
from isaxc.data.files import damage, kind_of, locate, open_file, read_text
from isaxc.data.graph_files import read_dimacs_graph, read_matrix_market
from isaxc.data.kinds import DataFile
from isaxc.data.parquet import read_parquet
from isaxc.data.sequences import read_fasta
from isaxc.data.stored import StoredArray, list_npz, open_npy, open_npz
from isaxc.data.tables import read_table
from isaxc.data.values import as_array
from isaxc.data.wells import read_las
from isaxc.data.workbooks import DELIMITER, read_sheet
from isaxc.diagnostics import ModelError
from isaxc.format_number import require_known

Train = tuple[NDArray[np.float64], ...]


def read_array(reference: str, folder: Path, expected: Expected) -> Array:
    """Read "file", "file:name" or "file:0,1"."""
    path, pick = locate(reference, folder)
    if stored := stored_array(path, pick):
        return as_array(stored, expected, stored.source)
    value: object
    match kind_of(path):
        case "npy":
            stored = open_npy(path)
            if pick and stored.ndim == 2 and stored.shape[0]:  # tried first on no rows
                width = _pick(np.empty((0, stored.shape[1])), pick, path.name).shape[1:]
                check_shape((stored.shape[0], *width), expected, f"{path.name}:{pick}")
            value = stored.values
        case "json":
            value = read_json(path)
            if pick is None and isinstance(value, dict) and not _are_members(list(value), expected):
                pick = _only(list(value), path)
        case "png":
            if pick:
                raise ModelError(f"{path.name} is an image, so it has no column `{pick}`")
            value = _read_png(path, expected)
        case _:
            return _read_by_content(DataFile(path), pick, expected)
    if pick is None:
        return as_array(value, expected, path.name)
    return as_array(_pick(value, pick, path.name), expected, f"{path.name}:{pick}")


def _read_by_content(file: DataFile, pick: str | None, expected: Expected) -> Array:
    path = file.path
    match file.kind:
        case kinds.FASTA:
            return read_fasta(file.text, path.name, pick, expected)
        case kinds.MATRIX_MARKET | kinds.DIMACS if pick:
            hint = f"remove `:{pick}`; the declaration says whether its edges, its weights or its matrix are meant"
            raise ModelError(f"{path.name} is {file.kind.name}, so it has no column `{pick}`", None, hint)
        case kinds.MATRIX_MARKET:
            return read_matrix_market(file.text, path, expected)
        case kinds.DIMACS:
            return read_dimacs_graph(file.text, path.name, expected)
    return with_table(
        file,
        pick,
        lambda columns, pick: columns.array(pick, expected),
        lambda text, name, pick, delimiter: read_table(text, name, pick, expected, delimiter),
    )


def with_table[Read](
    file: DataFile,
    pick: str | None,
    of_columns: Callable[[Columns, str | None], Read],
    of_text: Callable[[str, str, str | None, str | None], Read],
) -> Read:
    """Some formats name their columns. The others give their text, its name, the rest of the pick and any delimiter."""
    match file.kind:
        case kinds.PARQUET:
            return of_columns(read_parquet(file.path), pick)
        case kinds.LAS:
            return of_columns(read_las(file.text, file.path), pick)
        case kinds.WORKBOOK:
            return of_text(*read_sheet(file.path, pick), DELIMITER)
    with file.naming_its_format():
        return of_text(file.text, file.path.name, pick, None)


def stored_array(path: Path, pick: str | None) -> StoredArray | None:
    """The array that a file and its pick name, if a header gives its shape."""
    if kind_of(path) == "npz":
        names = list_npz(path)
        name = _only(names, path) if pick is None else names[pick_name(pick, names, "array", path.name)]
        return open_npz(path, name)[name]
    return open_npy(path) if kind_of(path) == "npy" and pick is None else None


def read_bundle(path: Path) -> dict[str, object]:
    """Every named value in an .npz or JSON file."""
    if kind_of(path) == "npz":
        return {name: stored if stored.ndim else stored.values for name, stored in open_npz(path).items()}
    if kind_of(path) == "json" and isinstance(value := read_json(path), dict):
        return value
    hint = 'use an .npz file, or a JSON object such as {"n": 3, "y": [1, 2, 3]}'
    raise ModelError(f"{path.name} does not hold named values", None, hint)


def _are_members(keys: list[str], expected: Expected) -> bool:
    return are_labels(keys, expected.labels_of(0)) or bool(member_order(keys, 0, expected))


def _only(names: list[str], path: Path) -> str:
    if not names:
        raise ModelError(f"{path.name} is empty")
    if len(names) > 1:
        raise ModelError(f"{path.name} holds {listing(names)}", None, f'pick one, as in "{path.name}:{names[0]}"')
    return names[0]


def _pick(value: Any, pick: str, source: str) -> Any:
    """A key of an object, or columns of an array or of a list of rows or records."""
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.names:
        value = {name: value[name] for name in value.dtype.names}
    words = [word.strip() for word in pick.split(",")]
    if isinstance(value, dict):
        keys = list(value)
        if pick in value or len(words) == 1:
            return value[keys[pick_name(pick, keys, "key", source)]]
        columns = [value[keys[pick_name(word, keys, "key", source)]] for word in words]
        if not all(isinstance(c, list | np.ndarray) and len(c) == len(columns[0]) for c in columns):
            raise ModelError(f"{listing(words)} in {source} are not lists of one length")
        return list(zip(*columns, strict=True))
    if isinstance(value, list) and value and all(isinstance(record, dict) for record in value):
        keys = list({key: None for record in value for key in record})
        wanted = [keys[pick_name(word, keys, "key", source)] for word in ([pick] if pick in keys else words)]
        return _pick({key: [record.get(key) for record in value] for key in wanted}, pick, source)
    table = np.array(value, dtype=object) if isinstance(value, list) else np.asarray(value)
    if table.ndim != 2:
        raise ModelError(f"{source} is not a table of equal rows, so it has no column `{pick}`")
    numbers = list(map(str, range(np.size(table, 1))))
    places = [pick_name(word, numbers, "column", source) for word in words]
    return table[:, places if len(places) > 1 else places[0]]


def read_json(path: Path) -> object:
    def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(unique := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise ModelError(f"{path.name} has the key `{key}` twice in one object")
        return unique

    text = read_text(path, limits.JSON_BYTES)
    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        place = f"{path.name}, line {error.lineno}, column {error.colno}"
        raise ModelError(f"{place}: this is not valid JSON", None, error.msg) from None
    except RecursionError:
        raise ModelError(f"{path.name} is nested more than {limits.FILE_AXES} deep") from None
    except ValueError:
        raise ModelError(f"{path.name} has an integer of thousands of digits") from None


def _read_png(path: Path, expected: Expected) -> NDArray[np.float64]:
    with open_file(path, limits.BINARY_BYTES) as file, damage(path, "a PNG image"), warnings.catch_warnings():
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        too_large = ModelError(f"{path.name} is over the limit of {limits.PIXELS:,} pixels")
        try:
            image: Any = Image.open(file, formats=["PNG"])
        except Image.DecompressionBombWarning, Image.DecompressionBombError:
            raise too_large from None
        if image.width * image.height > limits.PIXELS:
            raise too_large
        colour = len(expected.shape or ()) == 3
        check_shape((image.height, image.width, 3)[: 2 + colour], expected, path.name)
        if ";16" in str(image.tile[0].args):
            with Image.open(path) as twin:
                levels = _deep_levels(image, twin)
            if colour or levels.shape[2] == 1:
                return np.repeat(levels, 3 // levels.shape[2], axis=2) if colour else levels[..., 0]
            return np.asarray(levels @ [299, 587, 114] / 1000)  # as Pillow weighs 8-bit colours
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return np.asarray(image.convert("RGB" if colour else "L"), dtype=np.float64) / 255


def _deep_levels(image: Any, twin: Any) -> NDArray[np.float64]:
    """[row, column, grey or RGB] of a 16-bit PNG. Pillow keeps each colour's high byte, so the twin reads the low."""
    (tile,) = image.tile
    if tile.args.startswith("RGB"):
        twin.tile = [tile._replace(args=tile.args.replace(";16B", ";16L"))]
        levels = np.asarray(image) * 256.0 + np.asarray(twin)
    elif tile.args.startswith("LA"):
        twin.tile = [tile._replace(args="RGBA")]  # the four bytes as they stand
        levels = np.asarray(twin).view(">u2").astype(float)
    else:
        levels = np.asarray(image, float)[..., None]
    if levels.shape[2] % 2 == 0:
        levels, opacity = levels[..., :-1], levels[..., -1:] / 65535
    else:
        opacity = (levels != image.info.get("transparency", -1)).any(axis=2, keepdims=True)
    return np.asarray(levels / 65535 * opacity + (1 - opacity))


def read_train(reference: str | Path, folder: Path) -> Train:
    path, pick = locate(str(reference), folder)
    if pick:
        raise ModelError(f"a train takes all the cores of {path.name}", None, f"remove `:{pick}`")
    named = read_bundle(path)
    if isinstance(number := named.get("format"), np.ndarray) and number.dtype.kind == "i":
        require_known(int(number), path)
    return _checked(_in_order(named, path.name), path.name)


def as_train(value: object) -> Train:
    cores: Any = getattr(value, "cores", value)
    if isinstance(cores, Mapping):
        cores = _in_order(cores, "the train")
    if isinstance(cores, str | bytes) or not (isinstance(cores, Sequence) or getattr(cores, "shape", None)):
        raise ModelError(f"a train is a sequence of cores, or an object with `.cores`, not a {type(value).__name__}")
    return _checked(list(cores), "the train")


def _in_order(named: Mapping[str, object], source: str) -> list[object]:
    count = sum(bool(re.fullmatch(r"core\d+", str(name))) for name in named)
    names = [f"core{number}" for number in range(max(count, 1))]
    for name in names:
        if name not in named:
            hint = f"cores are named core0, core1, ...; it has {listing(list(map(str, named))) or 'nothing'}"
            raise ModelError(f"{source} has no `{name}`", None, hint)
    return [named[name] for name in names]


def _checked(given: Sequence[object], source: str) -> Train:
    if not given:
        raise ModelError(f"{source} has no cores")
    cores: list[NDArray[np.float64]] = []
    for number, value in enumerate(given):
        name = f"core{number} of {source}"
        core = as_array(value, Expected("tt", None), name).values
        if core.ndim != 3 or not core.size:
            hint = "each core is shaped (r, n, r'), the first and last too"
            raise ModelError(f"{name} has shape {list(core.shape)}", None, hint)
        if core.shape[0] != (rank := cores[-1].shape[2] if cores else 1):
            reason = f"core{number - 1} ends with rank {rank}" if cores else "a train starts with rank 1"
            raise ModelError(f"{name} has shape {list(core.shape)}, but {reason}")
        if not (finite := np.isfinite(core)).all():
            raise ModelError(f"entry {np.argwhere(~finite)[0].tolist()} of {name} is not a finite number")
        cores.append(core)
    if cores[-1].shape[2] != 1:
        shape = list(cores[-1].shape)
        raise ModelError(f"core{len(cores) - 1} of {source} has shape {shape}, but a train ends with rank 1")
    return tuple(cores)
